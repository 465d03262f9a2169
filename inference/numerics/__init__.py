"""Numerical routines that do not depend on a model."""
