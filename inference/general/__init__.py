"""Evidence estimators for any PyMC model."""
