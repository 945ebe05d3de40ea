"""What `softgrip track` does: frames from files, through the tracker, to a count and a video."""
