"""Analyses of a fitted model: suspect labels, coefficients and clusters."""
