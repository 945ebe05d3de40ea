"""The second look: a stronger network than the detector judges whether a fruit is sound."""
