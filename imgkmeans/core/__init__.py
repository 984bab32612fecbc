"""Weighted points to clusters. Knows nothing of images."""
