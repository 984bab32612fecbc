"""Any task over many images."""
