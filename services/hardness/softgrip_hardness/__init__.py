"""Rupture force from size, with a lower bound."""
