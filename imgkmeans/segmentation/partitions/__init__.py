"""Cutting an image into connected parts: superpixels and regions. Start at `api`."""
