"""Response-surface tuning, and the jobs that run it and every other kind of training."""
