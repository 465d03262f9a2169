"""Conjugate Gaussian mixtures: the problem, its exact posterior, a sampler and the evidence."""
