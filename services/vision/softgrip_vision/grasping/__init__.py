"""Where the fingers can reach a fruit without touching anything else."""
