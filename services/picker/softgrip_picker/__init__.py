"""Turns a frame into force plans, and plans into commands."""
