"""Label maps as polygons and curves. Start at `rings`."""
