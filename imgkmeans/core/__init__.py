"""K-means and its relatives on weighted points. Nothing here knows of images."""
