"""From an image's colours to the entries of its palette. Start at `summary`, then `entries`."""
