"""Pixels to weighted points, and the public builders of feature maps."""

import lazy_loader

# The names in __init__.pyi are imported on first use, since every task passes through here.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
