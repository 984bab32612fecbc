"""Keeping originals safe where a smaller file replaces them, or a copy stands in for them."""
