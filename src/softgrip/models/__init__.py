"""Models and datasets: how they are stored, trained on, exported and loaded."""
