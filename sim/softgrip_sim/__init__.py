"""Simulated fruit, scenes and grippers. Nothing here asks a softgrip model for the truth."""
