"""Ways to tell a subject from its background, one for each kind of scene."""
