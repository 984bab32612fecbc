"""Giving each pixel its nearest entry of a palette. Start at `mapping`."""
