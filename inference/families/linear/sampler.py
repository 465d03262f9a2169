"""Independence Metropolis on a linear model's g, with conjugate draws of σ and the weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.families.linear.problem import LOG_G_RANGE, DesignSvd, LinearPrior

DRAWS_PER_BLOCK = 400
UPDATES_PER_DRAW = 3
BIN_WIDTH = 0.25  # of the proposal's histogram, in log g
BIN_CENTRES = np.arange(*LOG_G_RANGE, BIN_WIDTH)


class ConditionalPosterior(NamedTuple):
    """The Normal-inverse-gamma posterior at each g, along the right singular vectors.

    Attributes:
        mean: The ridge estimate of the weights.
        precision: The weights' precision times σ².
        rate: The rate parameter of σ².
        log_likelihood: The marginal log likelihood of g, up to a constant.
    """

    mean: np.ndarray
    precision: np.ndarray
    rate: np.ndarray
    log_likelihood: np.ndarray


class LinearSampler:
    """A chain in the basis of `svd`, where the cost of a draw is independent of `row_count`."""

    def __init__(self, svd: DesignSvd, row_count: int, prior: LinearPrior) -> None:
        self.svd = svd
        self.prior = prior
        self.posterior_shape = prior.shape + row_count / 2

    def _compute_conditional(self, g: np.ndarray) -> ConditionalPosterior:
        singular_values = self.svd.singular_values
        targets = self.svd.projected_targets
        variances = self.prior.compute_relative_variances(g, len(targets))
        precision = singular_values**2 + 1 / variances
        mean = singular_values * targets / precision
        ridge_loss = np.sum((targets - singular_values * mean) ** 2 + mean**2 / variances, axis=-1)
        prior_rate = self.prior.compute_rate(g)
        rate = prior_rate + (self.svd.residual_sum_of_squares + ridge_loss) / 2
        log_likelihood = (
            self.prior.shape * np.log(prior_rate)
            - self.posterior_shape * np.log(rate)
            - np.log(precision * variances).sum(axis=-1) / 2
        )
        return ConditionalPosterior(mean, precision, rate, log_likelihood)

    def _compute_log_posterior(self, log_g: np.ndarray) -> np.ndarray:
        """Return the unnormalized marginal log posterior density of `log_g`."""
        log_likelihood = self._compute_conditional(np.exp(log_g)).log_likelihood
        return log_likelihood + self.prior.compute_log_density(log_g)

    def _iterate_g_blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield blocks of g. The proposal is a tempered histogram, so it covers every mode."""
        while self.prior.weight_scale:
            yield np.full(DRAWS_PER_BLOCK, self.prior.weight_scale**2)
        bin_probabilities = softmax(self._compute_log_posterior(BIN_CENTRES) / 2)
        shape = (DRAWS_PER_BLOCK, UPDATES_PER_DRAW)
        current_log_g = 0.0
        current_log_weight = -np.inf
        while True:
            bins = rng.choice(len(BIN_CENTRES), shape, p=bin_probabilities)
            proposals = BIN_CENTRES[bins] + BIN_WIDTH * rng.uniform(-0.5, 0.5, shape)
            log_weights = self._compute_log_posterior(proposals) - np.log(bin_probabilities[bins])
            negative_log_uniforms = rng.exponential(size=shape)
            states = np.empty(shape)
            for index in np.ndindex(shape):
                if log_weights[index] + negative_log_uniforms[index] > current_log_weight:
                    current_log_g = float(proposals[index])
                    current_log_weight = float(log_weights[index])
                states[index] = current_log_g
            yield np.exp(states[:, -1])

    def iterate_chain(self, rng: np.random.Generator) -> Iterator[Draws]:
        """Yield blocks of `DRAWS_PER_BLOCK` draws from one chain."""
        for g in self._iterate_g_blocks(rng):
            conditional = self._compute_conditional(g)
            gammas = rng.gamma(self.posterior_shape, size=DRAWS_PER_BLOCK)
            noise = np.sqrt(conditional.rate / gammas)
            weights = rng.normal(conditional.mean, noise[:, None] / np.sqrt(conditional.precision))
            yield self.prior.convert_to_draws(weights @ self.svd.right_vectors, noise, g)
