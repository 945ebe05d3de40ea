"""Decides each move of a pick from readings alone. Nothing here does I/O or reads a clock."""
