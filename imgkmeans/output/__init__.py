"""Clusters to palettes, indices, masks, label maps and pictures."""
