"""Designs, surfaces, the genetic algorithm and studies. Nothing here does I/O."""
