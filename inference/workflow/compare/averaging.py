"""Bayesian model averaging: the mixture of the models' posteriors, weighted by probability."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeszoo.inference.core.draws import Draws, flatten_draws
from bayeszoo.inference.core.model import AnyModel
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import validate_real
from bayeszoo.inference.utils.progress import track_progress

if TYPE_CHECKING:
    import pandas as pd
    from xarray import DataArray, Dataset, DataTree

type FillValues = float | Mapping[str, float] | None
"""The value of a variable in a model that lacks it: one number for all, or a dict by name."""

MIN_AVERAGED_MODELS = 100  # the most probable models are averaged whatever their probability
MAX_OMITTED_PROBABILITY = 1e-4  # in total, over the remaining models that are not sampled
# Totals over all models.
PARAMETER_DRAW_COUNT = 100_000
PREDICTIVE_DRAW_COUNT = 4000


def select_probable_models(probabilities: Mapping[str, float]) -> dict[str, float]:
    """Sort `probabilities` in descending order, and drop zeros and the negligible tail."""
    names = sorted(probabilities, key=probabilities.__getitem__, reverse=True)
    tail_probabilities = np.cumsum([probabilities[name] for name in reversed(names)])[::-1]
    count = max(MIN_AVERAGED_MODELS, int((tail_probabilities > MAX_OMITTED_PROBABILITY).sum()))
    return {name: probabilities[name] for name in names[:count] if probabilities[name]}


def sample_mixture(
    evidences: Mapping[str, Evidence],
    probabilities: Mapping[str, float],
    count: int,
    var_names: Sequence[str] | None,
    absent: FillValues,
    rng: np.random.Generator,
) -> DataTree:
    """Return one shuffled chain of `count` draws, allocated to models by systematic resampling."""
    import xarray as xr

    weights = select_probable_models(probabilities)
    cumulative = np.cumsum([0, *weights.values()])
    counts = np.diff(np.floor(count * cumulative / cumulative[-1] + rng.random())).astype(int)
    # Read at least one draw of each model, so that the result has all of their variables.
    read_counts = dict(zip(weights, np.maximum(counts, 1).tolist(), strict=True))
    posteriors = dict(_thin_posteriors(evidences, read_counts, var_names, allow_repeats=True))
    variable_names = _validate_dimensions(posteriors)

    samples = [
        posterior.isel(draw=slice(model_count))
        for posterior, model_count in zip(posteriors.values(), counts, strict=True)
    ]
    mixture = xr.concat(samples, "draw", data_vars="all", join="outer")
    mixture = mixture.fillna(_resolve_fill_values(absent, var_names, variable_names))
    order = rng.permutation(count)
    mixture = mixture.isel(draw=order).assign_coords(draw=np.arange(count))
    model_names = np.repeat(list(weights), counts)[order]
    sample_stats = xr.Dataset({"model": ("draw", model_names)}, {"draw": mixture["draw"]})
    return xr.DataTree.from_dict(
        {
            "posterior": mixture.expand_dims(chain=[0]),
            "sample_stats": sample_stats.expand_dims(chain=[0]),
        }
    )


def compute_parameter_intervals(
    evidences: Mapping[str, Evidence],
    probabilities: Mapping[str, float],
    level: float,
    var_names: Sequence[str] | None,
    absent: FillValues,
) -> pd.DataFrame:
    """Summarize each scalar parameter's averaged posterior, with central intervals at `level`.

    Draws are weighted rather than resampled, so a variable of an improbable model has many draws.
    """
    import pandas as pd

    weights = select_probable_models(probabilities)
    counts = {
        name: int(PARAMETER_DRAW_COUNT * max(weight, 1 / len(weights))) + 1
        for name, weight in weights.items()
    }
    scalars: dict[tuple[str, str], dict[str, np.ndarray]] = {}
    for name, posterior in _thin_posteriors(evidences, counts, var_names, allow_repeats=False):
        for variable, array in posterior.items():
            for label, values in _iterate_scalars(str(variable), array):
                scalars.setdefault((str(variable), label), {})[name] = values

    fill_values = _resolve_fill_values(absent, var_names, {variable for variable, _ in scalars})
    rows = {}
    for (variable, label), draws_by_model in scalars.items():
        draws = list(draws_by_model.values())
        draw_weights = [
            np.full(len(values), weights[name] / len(values))
            for name, values in draws_by_model.items()
        ]
        if variable in fill_values:
            absent_weight = sum(weights[name] for name in weights if name not in draws_by_model)
            draws.append(np.array([fill_values[variable]]))
            draw_weights.append(np.array([absent_weight]))
        summary = _summarize_weighted_draws(
            np.concatenate(draws).astype(float), np.concatenate(draw_weights), level
        )
        rows[label] = {"included": sum(weights[name] for name in draws_by_model)} | summary
    return pd.DataFrame.from_dict(rows, "index")


def compute_predictive_intervals(
    models: Mapping[str, AnyModel],
    get_draws: Callable[[str], Draws],
    probabilities: Mapping[str, float],
    X: Any,
    level: float,
    of: str,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return averaged central intervals at `level` for each row of `X`.

    `of` is "observation" or "mean", and `get_draws` returns the draws of a model by its name.
    """
    import pandas as pd

    if of not in ("observation", "mean"):
        raise InputError(f"of must be 'observation' or 'mean', not {of!r}")
    weights = select_probable_models(probabilities)
    samples = []
    draw_weights = []
    for name, weight in track_progress(weights.items(), "Predicting", len(weights)):
        count = int(PREDICTIVE_DRAW_COUNT * weight) + 1
        draws = {
            variable: values[_compute_thinning_indices(len(values), count)]
            for variable, values in flatten_draws(get_draws(name)).items()
        }
        samples.append(models[name].sample_predictive(draws, X, count, rng, of == "mean"))
        draw_weights.append(np.full(count, weight / count))
    # A coin returns one prediction for all its rows.
    row_count = max(sample.shape[1] for sample in samples)
    samples = [np.broadcast_to(sample, (len(sample), row_count)) for sample in samples]
    summary = _summarize_weighted_draws(
        np.concatenate(samples), np.concatenate(draw_weights), level
    )
    return pd.DataFrame(summary).drop(columns="mean")  # `predict` estimates it more precisely


def _compute_thinning_indices(total: int, count: int) -> np.ndarray:
    """Return `count` evenly spaced indices below `total`, which repeat if `count` is larger."""
    return np.arange(count) * total // count


def _thin_posteriors(
    evidences: Mapping[str, Evidence],
    counts: Mapping[str, int],
    var_names: Sequence[str] | None,
    allow_repeats: bool,
) -> Iterator[tuple[str, Dataset]]:
    """Yield each model's name and `counts[name]` of its draws, with the chains merged.

    Without `allow_repeats`, a model with fewer draws yields them all.
    """
    from xarray import DataArray

    if isinstance(var_names, str):
        raise InputError(f"var_names must be a list, such as [{var_names!r}]")
    for name, count in track_progress(counts.items(), "Drawing from the models", len(counts)):
        posterior = evidences[name].draws()["posterior"].to_dataset()
        chain_length = posterior.sizes["draw"]
        total = posterior.sizes["chain"] * chain_length
        indices = _compute_thinning_indices(total, count if allow_repeats else min(count, total))
        chain_indices, draw_indices = np.divmod(indices, chain_length)
        posterior = posterior.isel(
            chain=DataArray(chain_indices, dims="draw"), draw=DataArray(draw_indices, dims="draw")
        ).drop_vars("chain", errors="ignore")
        selected = [
            variable for variable in posterior if var_names is None or variable in var_names
        ]
        yield name, posterior[selected].assign_coords(draw=np.arange(len(indices)))


def _validate_dimensions(posteriors: Mapping[str, Dataset]) -> set[str]:
    """Return all variable names, or raise if one has different dims in two of `posteriors`."""
    dims: dict[Any, Any] = {}
    for name, posterior in posteriors.items():
        for variable, array in posterior.items():
            if dims.setdefault(variable, array.dims) != array.dims:
                raise InputError(
                    f"{variable!r} has the dims {dims[variable][1:]} in one model and "
                    f"{array.dims[1:]} in {name!r}; leave it out with var_names"
                )
    return set(dims)


def _resolve_fill_values(
    absent: FillValues, var_names: Sequence[str] | None, available_names: set[str]
) -> dict[str, float]:
    """Expand `absent` to a dict, and check its keys and `var_names` against `available_names`."""
    fill_values: Mapping[str, float]
    if absent is None:
        fill_values = {}
    elif isinstance(absent, Mapping):
        fill_values = absent
    else:
        fill_values = dict.fromkeys(available_names, absent)
    unknown_names = sorted({*fill_values, *(var_names or ())} - available_names)
    if unknown_names:
        raise InputError(
            f"no probable model gives draws of {unknown_names}; they have {sorted(available_names)}"
        )
    return {name: validate_real("absent", value) for name, value in fill_values.items()}


def _iterate_scalars(variable: str, array: DataArray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the label, such as "slope[x]", and the draws of each element of `array`."""
    array = array.transpose("draw", ...)
    values = array.to_numpy()
    coordinates = [array[dim].to_numpy() for dim in array.dims[1:]]
    for index in np.ndindex(values.shape[1:]):
        labels = (str(axis[position]) for axis, position in zip(coordinates, index, strict=True))
        yield f"{variable}[{', '.join(labels)}]" if index else variable, values[:, *index]


def _summarize_weighted_draws(
    values: np.ndarray, weights: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    """Return the mean, the median and the central interval of `values` along the first axis."""
    if not 0 < validate_real("level", level) < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, not {level}")
    probabilities = [0.5, (1 - level) / 2, (1 + level) / 2]
    median, low, high = np.quantile(
        values, probabilities, axis=0, weights=weights, method="inverted_cdf"
    )
    mean = np.average(values, axis=0, weights=weights)
    return {"mean": mean, "median": median, "low": low, "high": high}
