"""Logistic regression: its density, its standardizing coordinates and its quadrature."""
