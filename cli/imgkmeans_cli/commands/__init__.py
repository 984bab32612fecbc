"""One module per command: its own options, and its job for one image."""
