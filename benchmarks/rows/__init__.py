"""The parts of benchmarks/row.py."""
