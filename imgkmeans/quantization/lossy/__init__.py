"""Rate-distortion optimization: the smallest file for a score, or the best picture for a size."""
