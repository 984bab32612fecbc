"""Palettes, and images as indices into them. Start at `api`."""
