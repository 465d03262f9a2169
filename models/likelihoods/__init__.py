"""The likelihoods of the table models in NumPy: evaluation, simulation and prediction."""
