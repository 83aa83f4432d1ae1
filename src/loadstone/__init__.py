"""Probabilistic PCA and factor analysis in PyMC, checked against the closed form."""

import lazy_loader

# Names load on first use, so that the closed forms and the command's help need no PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
