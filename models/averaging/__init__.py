"""Bayesian model averaging for `bz.AveragedClassifier`."""
