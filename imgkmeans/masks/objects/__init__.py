"""The main subject of a photo, and its soft edge. Start at `finding`."""
