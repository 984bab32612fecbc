"""Files to arrays and back. Knows nothing of clustering."""
