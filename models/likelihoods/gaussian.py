"""The likelihood of the regressions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.models.likelihoods.base import Likelihood
from bayeszoo.models.priors.base import FunctionPrior


class GaussianLikelihood(Likelihood):
    """y is f plus Gaussian noise. f is in scaled units, and y and predictions are in the user's.

    Args:
        prior: Evaluates f at the rows of `data`, and the noise sd.
        predict_latent: From draws and scaled points to the mean and the variance of f over all the
            draws, with shape (2, points).
    """

    data: ResponsePoints

    def __init__(
        self,
        data: ResponsePoints,
        prior: FunctionPrior,
        predict_latent: Callable[[Draws, np.ndarray], np.ndarray],
    ) -> None:
        self.data = data
        self.prior = prior
        self.predict_latent = predict_latent

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        noise_sd = self.prior.get_noise_sd(draws)[..., None]
        residuals = (self.data.targets[rows] - self.prior.compute_latent(draws, rows)) / noise_sd
        return -(residuals**2) / 2 - np.log(noise_sd * self.data.y_scale * np.sqrt(2 * np.pi))

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        latent = self.prior.compute_latent(draws, rows)
        noise_sd = self.prior.get_noise_sd(draws)[..., None]
        return self.data.unscale_response(rng.normal(latent, noise_sd))

    def predict(self, draws: Draws, X: Any) -> np.ndarray:
        mean, _ = self.predict_latent(draws, self.data.scale_prediction_rows(X))
        return self.data.unscale_response(mean)

    def sample_predictive(
        self, draws: Draws, X: Any, count: int, rng: np.random.Generator, mean: bool
    ) -> np.ndarray:
        """Sample f at `X` for each of the `count` draws, and add the noise unless `mean`."""
        points = self.data.scale_prediction_rows(X)
        moments = [
            self.predict_latent({name: values[[index]] for name, values in draws.items()}, points)
            for index in range(count)
        ]
        means, variances = np.stack(moments, axis=1)
        noise_sd = 0 if mean else self.prior.get_noise_sd(draws)[..., None]
        return self.data.unscale_response(
            rng.normal(means, np.sqrt(variances.clip(0) + noise_sd**2))
        )

    def build_prediction_columns(
        self, draws: Draws, X: Any, mean: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Build `prediction`, and the `sd` of a new observation, which includes the noise."""
        _, latent_variance = self.predict_latent(draws, self.data.scale_features(X))
        variance = latent_variance + np.mean(self.prior.get_noise_sd(draws) ** 2)
        return {"prediction": mean, "sd": self.data.y_scale * np.sqrt(variance)}

    def describe_data(self) -> dict[str, str]:
        return {"response": self.data.response} | super().describe_data()
