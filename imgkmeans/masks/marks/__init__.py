"""Many small marks on an uneven background. Start at `ink` for pages, or at `cells`."""
