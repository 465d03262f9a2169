"""A network with one hidden layer of erf units: its prior, and its output."""

from typing import NamedTuple

import numpy as np
from scipy.special import erf

from bayeszoo.inference.core.draws import Draws

WEIGHT_NAMES = ("hidden_weights", "hidden_biases", "output_weights", "output_bias")


class Layer(NamedTuple):
    """The prior of a layer of `width` units on `dimension` features (Neal 1996).

    Hidden weights have sd `steepness` / √`dimension`, and output weights `amplitude` / √`width`.
    """

    dimension: int
    width: int
    steepness: float
    amplitude: float

    @property
    def input_sds(self) -> np.ndarray:
        """The prior sd of a unit's weight for each feature, followed by that of its bias."""
        return self.steepness * np.append(np.full(self.dimension, self.dimension**-0.5), 1)

    @property
    def output_sds(self) -> np.ndarray:
        """The prior sd of each unit's output weight, followed by that of the output bias."""
        return np.append(np.full(self.width, self.amplitude / np.sqrt(self.width)), 1)

    def build_inputs(self, points: np.ndarray) -> np.ndarray:
        """Append a column of ones to `points`, and multiply the columns by `input_sds`."""
        return np.column_stack([points, np.ones(len(points))]) * self.input_sds

    def compute_limit_covariance(self, points: np.ndarray) -> np.ndarray:
        """Return the prior covariance of f at `points`: the arcsine kernel (Williams 1997).

        It is the same at every width, and so is that of the limiting Gaussian process.
        """
        inputs = self.build_inputs(points)
        inputs /= np.sqrt(0.5 + np.sum(inputs**2, axis=1, keepdims=True))
        return 1 + self.amplitude**2 * 2 / np.pi * np.arcsin(inputs @ inputs.T)

    def convert_to_draws(self, standard_hidden: np.ndarray, standard_outputs: np.ndarray) -> Draws:
        """Scale standard normal weights by the prior sds, and split them into named variables.

        Args:
            standard_hidden: Shape (count, dimension + 1, width), with the biases last.
            standard_outputs: Shape (count, width + 1), with the bias last.
        """
        hidden = standard_hidden * self.input_sds[:, None]
        outputs = standard_outputs * self.output_sds
        return {
            "hidden_weights": hidden[:, :-1],
            "hidden_biases": hidden[:, -1],
            "output_weights": outputs[:, :-1],
            "output_bias": outputs[:, -1],
        }

    def compute_latent(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        """Return f for each of the `draws`, with the scaled `points` on the last axis."""
        f = np.repeat(draws["output_bias"][..., None], len(points), axis=-1)
        for unit in range(self.width):  # one unit at a time bounds the memory
            weights = draws["hidden_weights"][..., unit]
            preactivations = weights @ points.T + draws["hidden_biases"][..., unit, None]
            f += draws["output_weights"][..., unit, None] * erf(preactivations)
        return f
