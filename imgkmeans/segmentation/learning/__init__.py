"""Learning classes from strokes, or from feature maps. Start at `training`."""
