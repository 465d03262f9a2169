"""The Gaussian process prior over the latent function at the rows."""

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scales
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.families.gaussian_process.problem import Process
from bayeszoo.models.priors.base import FunctionPrior, build_layout

MAX_ROWS = 2500
"""Each factorization of the kernel matrix costs rows³."""


class GaussianProcessPrior(FunctionPrior):
    """f has covariance amplitude²·exp(−|x − x′|² / (2·lengthscale²)), plus a small nugget.

    Args:
        scales: The lengthscale, the amplitude and, for a regression, the noise sd, in that order.
    """

    def __init__(self, data: Points, scales: Scales) -> None:
        dims = {"f": ["row"], "f_rotated_": ["row"]}
        super().__init__(data, scales, build_layout(data, [*scales.learned, "f"], dims))
        self.process = Process(data.points)

    def get_scale_values(self, draws: Draws) -> list[np.ndarray]:
        """Return each of `scales`, learned or fixed, with one value per draw."""
        return self.scales.get_values(draws, draws["f"].shape[:-1])

    def sample_parameters(self, count: int, rng: np.random.Generator) -> Draws:
        draws = self.scales.sample_prior(count, rng)
        lengthscale, amplitude, *_ = self.scales.get_values(draws, (count,))
        white_noise = rng.standard_normal((count, len(self.data.raw)))
        return draws | {
            "f": amplitude[:, None] * self.process.unwhiten_draws(white_noise, lengthscale)
        }

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Add `f_rotated_`, the whitened f that is the free variable of `pm.gp.Latent`."""
        if "f_rotated_" in draws:
            return draws
        lengthscale, amplitude, *_ = self.get_scale_values(draws)
        whitened = self.process.whiten_draws(draws["f"], lengthscale) / amplitude[..., None]
        return draws | {"f_rotated_": whitened}

    def compute_latent(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        return draws["f"][..., rows]

    def get_noise_sd(self, draws: Draws) -> np.ndarray:
        *_, noise_sd = self.get_scale_values(draws)
        return noise_sd


def compute_default_lengthscale(dimension: int) -> float:
    """Compute half the root-mean-square distance between two standardized rows."""
    return (dimension / 2) ** 0.5
