"""Pixels to weighted points."""
