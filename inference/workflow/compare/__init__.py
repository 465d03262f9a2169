"""Bayesian model comparison: the posterior over models of the same observations."""

from bayeszoo.inference.workflow.compare.bayes_factor import JEFFREYS_SCALE, BayesFactor
from bayeszoo.inference.workflow.compare.entry_point import compare
from bayeszoo.inference.workflow.compare.result import Comparison

__all__ = ["JEFFREYS_SCALE", "BayesFactor", "Comparison", "compare"]
