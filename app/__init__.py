"""PyMC models that carry their exact answers, and the Bayesian workflow around them.

Names load on first use, so that `import bayeszoo` and `bayeszoo --help` are instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
