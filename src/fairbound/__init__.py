"""Machine learning with a fairness guarantee: a certified model, or a clear account of why not."""

import lazy_loader

# The stub lists the names. They load on first use, so that a command starts without scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
