"""Gradient-free estimators for low dimensions: adaptive importance sampling and SMC."""
