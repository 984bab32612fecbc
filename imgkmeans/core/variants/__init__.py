"""The algorithms that run only when asked for, and what some of them share. See `core.registry`."""
