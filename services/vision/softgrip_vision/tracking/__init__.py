"""One identity for each fruit, through the frames of a moving camera."""
