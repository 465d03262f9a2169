"""Gaussian process regression and classification: priors, exact posteriors and samplers."""
