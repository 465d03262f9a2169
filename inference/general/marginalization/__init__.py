"""Marginalization of latent effects that enter the log density through a linear predictor."""
