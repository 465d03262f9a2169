"""A mixture's density and responsibilities given draws of its parameters, in scaled units.

A component's log density is linear in a point's sufficient statistics, so the functions take
`statistics`, of shape (points, statistics), in place of the points.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.families.mixture.components import get_lower_indices
from bayeszoo.inference.utils.progress import FEWER_ROWS_HINT, track_progress

MAX_BATCH_ELEMENTS = 10**6
"""Array elements in one batch of draws, which bounds the memory."""
MIN_LOG_RATIO = -100
"""Arguments of exp are clipped here, in nats, because floating-point underflow is slow."""
PARAMETER_NAMES = ("weights", "mean", "variance", "precision", "chance")


class Softmax(NamedTuple):
    """The responsibilities, of shape (..., components, points), and their normalizing constant.

    The constant is exp(`log_scale`) × `scaled_sum`, of shape (..., points).
    """

    responsibilities: np.ndarray
    log_scale: np.ndarray
    scaled_sum: np.ndarray

    @property
    def log_sum(self) -> np.ndarray:
        return self.log_scale + np.log(self.scaled_sum)


def compute_log_density(draws: Draws, statistics: np.ndarray) -> np.ndarray:
    """The log density of the mixture under each draw, with the points on the last axis."""
    log_densities = [batch.log_sum for batch in _evaluate_batches(draws, statistics)]
    return np.concatenate(log_densities).reshape(*draws["weights"].shape[:-1], len(statistics))


def compute_mean_density(draws: Draws, statistics: np.ndarray, log_volume: float) -> np.ndarray:
    """The density averaged over `draws`. `log_volume` is the log Jacobian of the data's scaling."""
    total = np.zeros(len(statistics))
    for batch in _evaluate_batches(draws, statistics):
        total += np.sum(batch.scaled_sum * np.exp(batch.log_scale - log_volume), axis=0)
    return total / draws["weights"][..., 0].size


def compute_column_density(draws: Draws, column: int, values: np.ndarray) -> np.ndarray:
    """The marginal density of `column` under each draw, with `values` on the last axis."""
    continuous_count = draws["mean"].shape[-1] if "mean" in draws else 0
    if column < continuous_count:
        parameters = {name: draws[name][..., column, None] for name in ("mean", "variance")}
        statistics = np.vander(values, 3, increasing=True)
    else:
        parameters = {"chance": draws["chance"][..., column - continuous_count, None]}
        statistics = np.vander(values, 2, increasing=True)
    return np.exp(compute_log_density({"weights": draws["weights"]} | parameters, statistics))


def iterate_responsibilities(draws: Draws, statistics: np.ndarray) -> Iterator[np.ndarray]:
    """P(component | point, draw), in batches of shape (draws, points, components)."""
    return (batch.responsibilities.mT for batch in _evaluate_batches(draws, statistics))


def reduce_responsibilities(
    reduce: Callable[[np.ndarray], np.ndarray], draws: Draws, statistics: np.ndarray
) -> np.ndarray:
    """Apply `reduce` to each batch of responsibilities, and restore the leading axes of `draws`."""
    batches = iterate_responsibilities(draws, statistics)
    results = np.concatenate([reduce(batch) for batch in batches])
    return results.reshape((*draws["weights"].shape[:-1], *results.shape[1:]))


def sample_categorical(probabilities: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """An index into the last axis of `probabilities` for each of `uniforms`, by inverse cdf."""
    return (probabilities.cumsum(axis=-1)[..., :-1] < uniforms[..., None]).sum(axis=-1)


def pack_coefficients(
    intercepts: np.ndarray, quadratic_forms: np.ndarray, log_odds: np.ndarray
) -> np.ndarray:
    """The coefficients of the sufficient statistics in the following function of a point.

    intercepts − (1, x)ᵀ quadratic_forms (1, x) / 2 + log_odds · binary values
    """
    rows, columns = get_lower_indices(quadratic_forms.shape[-1] - 1)
    quadratic = quadratic_forms[..., rows + 1, columns + 1] * np.where(rows == columns, -0.5, -1)
    linear = -quadratic_forms[..., 1:, 0]
    constant = intercepts - quadratic_forms[..., 0, 0] / 2
    return np.concatenate([constant[..., None], linear, quadratic, log_odds], axis=-1)


def compute_softmax(log_weights: np.ndarray) -> Softmax:
    """Normalize `log_weights`, of shape (..., components, points), over components, in place."""
    log_scale = log_weights.max(axis=-2)
    log_weights -= log_scale[..., None, :]
    np.maximum(log_weights, MIN_LOG_RATIO, out=log_weights)
    responsibilities = np.exp(log_weights, out=log_weights)
    scaled_sum = responsibilities.sum(axis=-2)
    responsibilities *= 1 / scaled_sum[..., None, :]
    return Softmax(responsibilities, log_scale, scaled_sum)


def _evaluate_batches(draws: Draws, statistics: np.ndarray) -> Iterator[Softmax]:
    """Yield the responsibilities and the density for successive batches of flattened `draws`."""
    *leading_shape, component_count = draws["weights"].shape
    flat_draws = {
        name: draws[name].reshape(-1, *draws[name].shape[len(leading_shape) :])
        for name in PARAMETER_NAMES
        if name in draws
    }
    batch_size = 1 + MAX_BATCH_ELEMENTS // (component_count * sum(statistics.shape))
    starts = range(0, len(flat_draws["weights"]), batch_size)
    for start in track_progress(starts, "Evaluating the model", len(starts), FEWER_ROWS_HINT):
        batch = {name: values[start : start + batch_size] for name, values in flat_draws.items()}
        yield compute_softmax(_compute_coefficients(batch) @ statistics.T)


def _compute_coefficients(draws: Draws) -> np.ndarray:
    """The coefficients of the statistics in log(weight × density), for each draw and component."""
    empty = np.zeros((*draws["weights"].shape, 0))
    mean = draws.get("mean", empty)
    variance = draws.get("variance", empty)
    probability = draws.get("chance", empty)
    if "precision" in draws:
        precision = draws["precision"]
        log_determinant = np.linalg.slogdet(precision).logabsdet
    else:
        precision = np.eye(mean.shape[-1]) / variance[..., None]
        log_determinant = -np.log(variance).sum(axis=-1)
    quadratic_forms = np.pad(precision, [(0, 0), (0, 0), (1, 0), (1, 0)])
    quadratic_forms[..., 1:, 0] = -np.einsum("...ij,...j->...i", precision, mean)
    quadratic_forms[..., 0, 0] = -np.sum(quadratic_forms[..., 1:, 0] * mean, axis=-1)
    intercepts = np.log(np.maximum(draws["weights"], 1e-300)) + np.log1p(-probability).sum(axis=-1)
    intercepts += (log_determinant - mean.shape[-1] * np.log(2 * np.pi)) / 2
    return pack_coefficients(intercepts, quadratic_forms, np.log(probability / (1 - probability)))
