"""Reading and validation of the posterior draws that the caller supplies as `idata`."""

import numpy as np
import pymc as pm
from scipy.sparse import issparse
from xarray import DataTree

from bayeszoo.inference.core.draws import validate_variable_names
from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.general.space.coordinates import Space, Values
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.pymc_compat.private_api import find_constants, find_observations

HINT = "Pass the draws of this model, or leave idata out."
# Valid draws per chain. A shorter chain is discarded.
MIN_DRAWS = 100
# Draws per chain after thinning, and chains. More would not improve the fitted proposal.
MAX_DRAWS = 1000
MAX_CHAINS = 8
# The relative tolerance between the model's data and the data stored in `idata`.
DATA_TOLERANCE = 1e-6
# The largest accepted difference between the empirical CDFs of supplied and reference draws.
MAX_CDF_DIFFERENCE = 0.2


def get_model_data(model: pm.Model) -> dict[str, Values]:
    """Return the dense data arrays of `model`, by the `idata` group that `pm.sample` uses."""
    groups = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    return {
        group: {name: np.array(array) for name, array in arrays.items() if not issparse(array)}
        for group, arrays in groups.items()
        if arrays
    }


def validate_stored_data(data: dict[str, Values], idata: DataTree) -> None:
    """Raise EvidenceError if an array stored in `idata` differs from the one in `data`."""
    for group, arrays in data.items():
        for name, array in arrays.items():
            if group not in idata.children or name not in idata[group].data_vars:
                continue
            stored = idata[group][name].to_numpy().ravel()
            if array.size != stored.size or not np.allclose(
                array.ravel(), stored, rtol=DATA_TOLERANCE, atol=0, equal_nan=True
            ):
                raise EvidenceError(f"idata was drawn with other data for '{name}'. {HINT}")


def read_chains(space: Space, data: dict[str, Values], idata: DataTree) -> list[Values]:
    """Validate `idata` against `space` and `data`, and return each chain's thinned values."""
    if not isinstance(idata, DataTree) or "posterior" not in idata.children:
        raise InputError("idata must be the result of pm.sample: a DataTree with a posterior.")
    validate_variable_names(block.name for block in space.blocks)
    validate_stored_data(data, idata)
    posterior = idata["posterior"]
    arrays = {}
    for block in space.blocks:
        if block.name not in posterior.data_vars:
            raise EvidenceError(f"idata has no draws of '{block.name}'. {HINT}")
        variable = posterior[block.name]
        if not {"chain", "draw"} <= set(variable.dims):
            raise InputError(
                f"The draws of '{block.name}' need the dims chain and draw, got {variable.dims}."
            )
        array = variable.transpose("chain", "draw", ...).to_numpy()
        if array.shape[2:] != block.value.type.shape:
            raise EvidenceError(
                f"'{block.name}' has the shape {array.shape[2:]} in idata, and "
                f"{block.value.type.shape} in the model. {HINT}"
            )
        thinning = max(1, array.shape[1] // MAX_DRAWS)
        arrays[block.name] = array[:MAX_CHAINS, ::thinning]
    return [dict(zip(arrays, chain, strict=True)) for chain in zip(*arrays.values(), strict=True)]


def count_divergences(idata: DataTree) -> int:
    if "sample_stats" in idata.children and "diverging" in idata["sample_stats"].data_vars:
        return int(idata["sample_stats"]["diverging"].sum())
    return 0


def find_mismatched_variable(
    target: Target, chains: list[Values], reference_points: np.ndarray
) -> str | None:
    """Return the variable whose marginal in `chains` differs most from `reference_points`.

    Returns None if no empirical CDF differs by more than `MAX_CDF_DIFFERENCE`.
    """
    supplied_points = np.concatenate([target.encode_values(values) for values in chains])
    quantiles = np.quantile(reference_points, [0.1, 0.5, 0.9], axis=0)
    # Compare probabilities, since a quantile between two modes is unstable.
    supplied_cdf = (supplied_points[:, None] <= quantiles).mean(axis=0)
    reference_cdf = (reference_points[:, None] <= quantiles).mean(axis=0)
    differences = abs(supplied_cdf - reference_cdf).max(axis=0)
    if differences.max() > MAX_CDF_DIFFERENCE:
        return target.get_column_name(int(differences.argmax()))
    return None


def filter_chains(
    target: Target, chains: list[Values], idata: DataTree, notes: list[str]
) -> list[Values]:
    """Drop non-finite and zero-density draws from `chains`, then chains below `MIN_DRAWS`.

    Appends a message to `notes` for dropped draws, an empty result, and divergences in `idata`.
    """
    valid_chains = []
    dropped_count = 0
    for values in chains:
        draw_count = len(next(iter(values.values())))
        is_valid = np.ones(draw_count, dtype=bool)
        for draws in values.values():
            is_valid &= np.isfinite(draws).all(axis=tuple(range(1, draws.ndim)))
        if is_valid.any():
            points = target.encode_values({name: draws[is_valid] for name, draws in values.items()})
            in_support = target.evaluate_log_density(points) > -np.inf
            is_valid[is_valid] = np.isfinite(points).all(axis=1) & in_support
        dropped_count += draw_count - is_valid.sum()
        if is_valid.sum() >= MIN_DRAWS:
            valid_chains.append({name: draws[is_valid] for name, draws in values.items()})
    if dropped_count:
        notes.append(f"{dropped_count} given draws were NaN or impossible in this model: left out.")
    if not valid_chains:
        notes.append(f"No given chain has {MIN_DRAWS} usable draws, so the model was sampled anew.")
    if divergences := count_divergences(idata):
        notes.append(f"The given chains diverged {divergences} times. They served only as a start.")
    return valid_chains
