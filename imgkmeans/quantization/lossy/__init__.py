"""The smallest file at a given look: what errors show, indices that compress, and the search."""
