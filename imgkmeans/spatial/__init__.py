"""Algorithms on the pixel grid."""
