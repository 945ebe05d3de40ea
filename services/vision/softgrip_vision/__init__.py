"""Where each fruit is, how ripe, and how many millimetres."""
