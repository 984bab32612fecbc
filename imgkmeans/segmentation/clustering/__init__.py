"""Finding classes without hints, by k-means on a summary of the pixels."""
