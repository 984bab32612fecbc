"""Plain operations on pixels. Knows nothing of files or clusters."""
