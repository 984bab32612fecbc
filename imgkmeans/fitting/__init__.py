"""Colour summaries to palette entries: k-means, and what a palette needs besides."""
