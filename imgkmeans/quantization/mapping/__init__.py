"""Finding each pixel's nearest palette entry."""
