"""Error message text that explains why a model's density is zero or undefined at a point."""

import numpy as np

from bayeszoo.inference.general.space.density import Density
from bayeszoo.inference.general.validation.rounding import perturb_log_arguments
from bayeszoo.inference.pymc_compat.graphs import build_interpreter
from bayeszoo.inference.pymc_compat.private_api import ParameterValueError


def explain_invalid_density(
    density: Density, point: np.ndarray, noncentring: np.ndarray, term_mask: np.ndarray
) -> str:
    """Describe the first term selected by `term_mask` that is not finite at `point`."""
    indices = np.flatnonzero(term_mask).tolist()
    for index in indices:
        if description := _diagnose_term(density, index, point, noncentring):
            return f"'{density.sources[index].name}' {description}"
    return f"'{density.sources[indices[0]].name}' is NaN or infinite"


def _diagnose_term(
    density: Density, index: int, point: np.ndarray, noncentring: np.ndarray
) -> str | None:
    """Describe why term `index` of `density` is not finite at `point`, or return None if it is."""
    term = density.graphs[index]
    try:
        outputs = [term, perturb_log_arguments(term)]
        evaluate_term = build_interpreter(density.inputs, outputs, strict=True)
        value, perturbed_value = evaluate_term(point, noncentring)
    except Exception as error:  # a user-defined Op may raise any exception
        message, _, _ = str(error).strip().partition("\n")
        if isinstance(error, ParameterValueError):
            return f"has parameters that break its condition ({message})"
        return f"raises {type(error).__name__} ({message})"
    if value == -np.inf and np.isfinite(perturbed_value):
        return "has a probability that is 0, or that rounds to 0"
    if value == -np.inf:
        return "has a value outside its support"
    if np.isfinite(value):
        return None
    return "is NaN" if np.isnan(value) else "is +inf"
