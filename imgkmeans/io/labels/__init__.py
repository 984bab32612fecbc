"""Label maps as files and pictures, and the strokes that users paint as hints."""
