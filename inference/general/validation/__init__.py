"""Checks that the log density of a PyMC model defines a valid, computable evidence."""
