"""Gibbs samplers for the default tests, with each Cauchy prior as a normal of random variance g."""

from collections.abc import Iterator

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.families.anova.contrast import Contrast
from bayeszoo.inference.families.anova.problem import Submodel

BLOCK_SIZE = 200  # draws per yielded block


def iterate_submodel_chain(submodel: Submodel, rng: np.random.Generator) -> Iterator[Draws]:
    """Yield blocks of draws that alternate (intercept, σ, θ) given g with g given θ."""
    ratio_count = len(submodel.sizes)
    g = submodel.prior_scales**2 * np.exp(rng.normal(2, 2, ratio_count))  # an overdispersed start
    while True:
        block = []
        for chi_squares in rng.chisquare(submodel.sizes + 1, (BLOCK_SIZE, ratio_count)):
            draw = submodel.sample_conditional(np.log(g)[None], rng)
            block.append(draw)
            theta_squares = np.bincount(submodel.ratio_indices, draw["theta"][0] ** 2, ratio_count)
            g = (submodel.prior_scales**2 + theta_squares) / chi_squares
        yield {name: np.concatenate([draw[name] for draw in block]) for name in block[0]}


def iterate_contrast_chain(
    contrast: Contrast, scale: float, alternative: str, rng: np.random.Generator
) -> Iterator[Draws]:
    """Yield blocks of t-test draws, updating the shift σδ, g and σ in sequence.

    `scale` is that of the Cauchy prior on δ, and 0 selects the null model.
    """
    sign = -1 if alternative == "less" else 1
    effective_size = contrast.effective_size
    degrees_of_freedom = contrast.degrees_of_freedom + (1 if scale else 0)
    sigma = contrast.reference_prior.scale * np.exp(rng.normal())
    g = scale**2
    shift = 0.0
    while True:
        shifts = np.zeros(BLOCK_SIZE)
        sigmas = np.empty(BLOCK_SIZE)
        for step in range(BLOCK_SIZE):
            if scale:
                precision = effective_size + 1 / g
                sd = sigma / precision**0.5
                mean = sign * contrast.estimate * effective_size / precision
                # Invert the truncated normal's CDF in log space, which is accurate in the tail.
                log_mass = 0.0 if alternative == "two-sided" else log_ndtr(mean / sd)
                shift = sign * (mean - sd * ndtri_exp(log_mass - rng.exponential()))
                g = (scale**2 + (shift / sigma) ** 2) / rng.chisquare(2)
            squares = contrast.residual_squares + effective_size * (contrast.estimate - shift) ** 2
            if scale:
                squares += shift**2 / g
            sigma = (squares / rng.chisquare(degrees_of_freedom)) ** 0.5
            shifts[step] = shift
            sigmas[step] = sigma
        draws = {"delta": shifts / sigmas, "log_sigma": np.log(sigmas)}
        yield draws | contrast.compute_intercept_draws(sigmas, rng.standard_normal(BLOCK_SIZE))
