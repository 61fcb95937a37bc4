"""Simulate multi-species TASEP, and tell which species each particle is."""

import lazy_loader

# The public names are listed in __init__.pyi. Each loads on first use, which keeps start-up quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
