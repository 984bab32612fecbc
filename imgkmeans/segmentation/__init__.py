"""Label maps: pixel classes, superpixels and regions. Start at `api`."""
