"""Choosing the centres that k-means starts from."""
