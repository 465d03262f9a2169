"""Change of variables: a model of f(y) is a model of y once its density is scaled by |f′(y)|."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bayeszoo.inference.core.model import AnyModel
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.errors import InputError

type Transform = Callable[[np.ndarray], np.ndarray]

VALUE_TOLERANCE = 1e-6  # relative to the largest value, which allows for float32 data
RELATIVE_STEPS = (1e-2, 1e-5, 1e-8)  # smaller steps are needed near the edge of f's domain


def compute_log_jacobians(
    models: Mapping[str, AnyModel], transforms: Mapping[str, Transform]
) -> dict[str, float]:
    """Return Σ log |f′(y)| for each f in `transforms`, after checking that its model sees f(y)."""
    if not isinstance(transforms, Mapping) or not all(
        name in models and callable(transform) for name, transform in transforms.items()
    ):
        raise InputError(
            f"transforms must be a dict from some of {list(models)} to functions such as np.log"
        )
    untransformed_names = [name for name in models if name not in transforms]
    if not untransformed_names:
        raise InputError(
            "every model is transformed. Leave one out of transforms, and give the others as "
            "functions of what that one observes"
        )
    reference = untransformed_names[0]
    log_jacobians = {}
    for name, transform in transforms.items():
        try:
            with np.errstate(all="ignore"):
                log_jacobians[name] = _compute_log_jacobian(
                    transform, models[reference].get_observations(), models[name].get_observations()
                )
        except InputError as error:
            raise InputError(f"the transform from {reference!r} to {name!r} {error}") from None
    return log_jacobians


def apply_jacobian(evidence: Evidence, log_jacobian: float | None) -> Evidence:
    """Return `evidence` with `log_jacobian`, replacing any from an earlier comparison."""
    if log_jacobian == evidence.log_jacobian:
        return evidence
    increment = (log_jacobian or 0.0) - (evidence.log_jacobian or 0.0)
    return replace(
        evidence,
        log_evidence=evidence.log_evidence + increment,
        accuracy=evidence.accuracy + increment,
        log_jacobian=log_jacobian,
    )


def _compute_log_jacobian(
    transform: Transform, original: Observations, transformed: Observations
) -> float:
    """Return the log Jacobian of `transform` at `original`.

    Raise InputError unless it is elementwise and monotonic, and maps `original` to `transformed`.
    """

    def apply_transform(values: ArrayLike) -> np.ndarray:
        return np.asarray(transform(np.array(values, float)), float)

    if original.discrete_count == original.size:
        raise InputError("has no Jacobian, as the data have probabilities and not a density")
    if not _is_close(apply_transform(original.values), transformed.values):
        raise InputError("does not give the values that the second observes, in their order")
    unique_values, counts = np.unique(original.values, return_counts=True)
    extremes = unique_values[[0, -1]]
    elementwise = np.concatenate([apply_transform(extreme[None]) for extreme in extremes])
    if not _is_close(elementwise, apply_transform(extremes)):
        raise InputError("must treat each value alone; write any mean or scale in it as a number")
    if transformed.discrete_count != original.discrete_count or not _is_close(
        np.sort(apply_transform(original.discrete_values)), transformed.discrete_values
    ):
        raise InputError("joins a probability to a density; censor the same rows in both")

    # A censored value has a probability mass, which is invariant under the transform.
    np.subtract.at(counts, np.searchsorted(unique_values, original.discrete_values), 1)
    derivatives = _compute_derivatives(apply_transform, unique_values[counts > 0])
    increments = np.r_[derivatives, np.diff(apply_transform(unique_values))]
    is_monotonic = np.all(increments >= 0) or np.all(increments <= 0)
    if not is_monotonic or not derivatives.all():
        raise InputError("must be smooth, and rise or fall throughout the range of the data")
    return float(counts[counts > 0] @ np.log(np.abs(derivatives)))


def _is_close(actual: np.ndarray, expected: ArrayLike) -> bool:
    """Return whether `actual` has the shape of `expected`, and is within `VALUE_TOLERANCE`."""
    tolerance = VALUE_TOLERANCE * np.abs(expected).max(initial=0)
    if np.shape(actual) != np.shape(expected):
        return False
    return np.allclose(actual, expected, rtol=0, atol=tolerance)


def _compute_derivatives(transform: Transform, points: np.ndarray) -> np.ndarray:
    """Differentiate `transform` at `points` by finite differences; NaN where that fails."""
    from scipy.differentiate import derivative

    derivatives = np.full(len(points), np.nan)
    for relative_step in RELATIVE_STEPS:
        is_pending = np.isnan(derivatives)
        if is_pending.any():
            steps = relative_step * np.where(points[is_pending] == 0, 1, np.abs(points[is_pending]))
            result = derivative(transform, points[is_pending], initial_step=steps)
            derivatives[is_pending] = np.where(result.success, result.df, np.nan)
    return derivatives
