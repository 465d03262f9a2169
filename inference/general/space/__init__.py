"""The unconstrained parameter space of a PyMC model, and its log density on that space."""
