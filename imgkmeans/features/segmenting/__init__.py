"""Pixels as `segment` sees them: points of colour, position and texture."""
