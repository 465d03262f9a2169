"""ArviZ's leave-one-out cross-validation, on a bounded number of rows and draws."""

import math
from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.suppression import suppress_warnings

MAX_DRAWS = 2000
MIN_DISTINCT_VALUES = 10  # of a row's likelihood, for a Pareto tail to be fitted


def compute_loo(model: Model, draws: Draws, rows: np.ndarray) -> Any:
    """ArviZ's ELPDData for the given rows, from draws with leading axes (chain, draw)."""
    import xarray as xr
    from arviz_stats import loo

    if model.rules_out_data:
        raise InputError(
            "the likelihood is 0 or 1, so posterior draws cannot be reweighted to leave a row out"
        )
    if len(rows) < 2:
        raise InputError("there are fewer than two observations")
    size = max((values.shape[0] * values.shape[1] for values in draws.values()), default=1)
    thinned = {name: values[:, :: math.ceil(size / MAX_DRAWS)] for name, values in draws.items()}
    log_likelihood = model.compute_log_likelihood(thinned, rows)
    if not draws:
        log_likelihood = np.broadcast_to(log_likelihood, (1, 100, len(rows)))
    pointwise = xr.DataArray(
        log_likelihood, dims=["chain", "draw", "row"], coords={"row": rows}, name="y"
    )
    tree = xr.DataTree.from_dict({"log_likelihood": pointwise.to_dataset()})
    sorted_values = np.sort(log_likelihood.reshape(-1, len(rows)), axis=0)
    log_weights = -pointwise - np.logaddexp.reduce(-sorted_values, axis=0)
    pareto_k = xr.zeros_like(pointwise[0, 0].reset_coords(drop=True))
    # A likelihood with few values, or with a floor, has bounded weights and no tail to smooth.
    tail_size = int(min(len(sorted_values) / 5, 3 * np.sqrt(len(sorted_values))))
    has_tail = np.count_nonzero(np.diff(sorted_values, axis=0), axis=0) >= MIN_DISTINCT_VALUES
    has_tail &= sorted_values[0] < sorted_values[max(tail_size - 1, 0)]
    with suppress_warnings():  # the result carries its own warning flag
        if has_tail.any():
            smoothed, shapes = pointwise[..., has_tail].azstats.psislw(
                r_eff=1, dim=["chain", "draw"]
            )
            log_weights[..., has_tail] = smoothed.transpose(*log_weights.dims)
            pareto_k[has_tail] = shapes
        return loo(tree, pointwise=True, reff=1.0, log_weights=log_weights, pareto_k=pareto_k)
