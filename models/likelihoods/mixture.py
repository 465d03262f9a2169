"""The likelihood of a Gaussian mixture, with the assignments marginalized."""

from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.families.mixture.components import compute_statistics
from bayeszoo.inference.families.mixture.density import (
    compute_log_density,
    compute_mean_density,
    sample_categorical,
)
from bayeszoo.inference.families.mixture.problem import Mixture
from bayeszoo.models.likelihoods.base import Likelihood


class MixtureLikelihood(Likelihood):
    """Each row comes from one component: a Gaussian, and a Bernoulli for each binary column."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.data = mixture.data

    def get_observations(self) -> Observations:
        """Return the entries of the table, of which those in binary columns are discrete."""
        discrete_values = np.sort(self.data.raw[:, self.mixture.columns.binary], axis=None)
        values = self.data.observed.ravel()
        return Observations(values, len(discrete_values), discrete_values=discrete_values)

    def get_predictors(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return no predictors, because the features are the observations."""
        return {}

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        return compute_log_density(draws, self.mixture.statistics[rows]) - self.mixture.log_volume

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        columns = self.mixture.columns
        weights = draws["weights"]
        uniforms = rng.random((*weights.shape[:-1], len(rows)))
        assignments = sample_categorical(weights[..., None, :], uniforms)[..., None]
        values = np.empty((*uniforms.shape, self.data.dimension))
        if columns.continuous:
            values[..., columns.continuous] = self._simulate_continuous(draws, assignments, rng)
        if columns.binary:
            probabilities = np.take_along_axis(draws["chance"], assignments, -2)
            low, high = np.transpose([columns.levels[index] for index in columns.binary])
            is_high = rng.random(probabilities.shape) < probabilities
            values[..., columns.binary] = np.where(is_high, high, low)
        return values[..., 0] if self.data.dimension == 1 else values

    def _simulate_continuous(
        self, draws: Draws, assignments: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Simulate the unscaled continuous columns, for `assignments` of shape (..., rows, 1)."""
        columns = self.mixture.columns.continuous
        noise = rng.standard_normal((*assignments.shape[:-1], len(columns)))
        if self.mixture.prior.correlated:
            covariance_factors = np.linalg.inv(np.linalg.cholesky(draws["precision"]))
            for component in np.unique(assignments):
                correlated_noise = noise @ covariance_factors[..., component, :, :]
                noise = np.where(assignments == component, correlated_noise, noise)
        else:
            noise *= np.take_along_axis(draws["variance"], assignments, -2) ** 0.5
        scaled_values = np.take_along_axis(draws["mean"], assignments, -2) + noise
        return self.data.centre[columns] + self.data.scale[columns] * scaled_values

    def predict(self, draws: Draws, X: Any) -> np.ndarray:
        """Compute the predictive density at each row of `X`, in the data's units."""
        no_rounding = np.zeros_like(self.mixture.rounding)
        statistics = compute_statistics(self.mixture.encode_rows(X), no_rounding)
        return compute_mean_density(draws, statistics, self.mixture.log_volume)

    def build_prediction_columns(
        self, draws: Draws, X: Any, mean: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {"density": mean}
