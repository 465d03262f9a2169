"""The prior of a network with one hidden layer, whose weights are scaled by its width."""

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scales
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.network.problem import WEIGHT_NAMES, Layer
from bayeszoo.inference.numerics.batches import apply_in_batches
from bayeszoo.inference.utils.arguments import validate_integer
from bayeszoo.models.priors.base import FunctionPrior, build_layout
from bayeszoo.models.validation import validate_scale

# These bound the cost of one gradient evaluation.
MAX_ROWS = 2000
MAX_WIDTH = 256
MAX_WEIGHT_COUNT = 2000
MAX_ACTIVATION_COUNT = 32_000  # rows × width

MAX_PRIOR_SD = 100
"""The upper limit of `steepness` and `amplitude`, in scaled units."""


class NetworkPrior(FunctionPrior):
    """f(x) = output_bias + Σⱼ output_weightsⱼ·erf(x·hidden_weightsⱼ + hidden_biasesⱼ).

    Args:
        width, steepness, amplitude: As in `bz.NetworkRegression`.
        scales: The noise sd of a regression. It is empty for a classifier.
    """

    def __init__(
        self, data: Points, width: int, steepness: float, amplitude: float, scales: Scales
    ) -> None:
        self.width = _validate_width(width, data)
        self.steepness = validate_scale("steepness", steepness, MAX_PRIOR_SD)
        self.amplitude = validate_scale("amplitude", amplitude, MAX_PRIOR_SD)
        self.layer = Layer(data.dimension, self.width, self.steepness, self.amplitude)
        dims = {
            "hidden_weights": ["feature", "unit"],
            "hidden_biases": ["unit"],
            "output_weights": ["unit"],
        }
        layout = build_layout(
            data, [*WEIGHT_NAMES, *scales.learned], dims, {"unit": range(self.width)}
        )
        super().__init__(data, scales, layout)

    def sample_parameters(self, count: int, rng: np.random.Generator) -> Draws:
        hidden = rng.standard_normal((count, self.data.dimension + 1, self.width))
        outputs = rng.standard_normal((count, self.width + 1))
        return self.layer.convert_to_draws(hidden, outputs) | self.scales.sample_prior(count, rng)

    def compute_latent(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        return self.layer.compute_latent(draws, self.data.points[rows])

    def compute_latent_moments(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        """Compute the mean and variance of f over `draws` at scaled `points`: shape (2, points)."""

        def compute_batch_moments(batch: np.ndarray) -> np.ndarray:
            latent = self.layer.compute_latent(draws, batch)
            return np.array([latent.mean(axis=0), latent.var(axis=0)])

        return apply_in_batches(compute_batch_moments, points, len(draws["output_bias"]))

    def get_noise_sd(self, draws: Draws) -> np.ndarray:
        (noise_sd,) = self.scales.get_values(draws, draws["output_bias"].shape)
        return noise_sd

    def describe_settings(self, standardized: bool) -> dict[str, str]:
        return super().describe_settings(standardized) | {
            "width": f"{self.width:g}",
            "steepness": f"{self.steepness:g}",
            "amplitude": f"{self.amplitude:g}",
        }


def _validate_width(width: int, data: Points) -> int:
    """Return `width`, or raise InputError if the network would be too large for `data`."""
    width = validate_integer("width", width, minimum=1)
    max_width = min(
        MAX_WIDTH,
        MAX_WEIGHT_COUNT // (data.dimension + 2),
        MAX_ACTIVATION_COUNT // len(data.raw),
    )
    if width > max_width:
        raise InputError(
            f"width must be at most {max_width} here, not {width:,}: the limits are {MAX_WIDTH} "
            f"units, {MAX_WEIGHT_COUNT:,} weights, and {MAX_ACTIVATION_COUNT:,} for rows × width"
        )
    return width
