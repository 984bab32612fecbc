"""The algorithms that are imported only when asked for. `core.registry` lists them."""
