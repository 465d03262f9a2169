"""Draws as NumPy arrays, and their conversion to and from ArviZ's DataTree."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayeszoo.inference.errors import InputError

if TYPE_CHECKING:
    from xarray import DataTree

type Draws = dict[str, np.ndarray]
"""From a variable's name to an array whose leading axes index the draws."""
SAMPLE_DIMS = frozenset({"chain", "draw"})


def validate_variable_names(names: Iterable[str]) -> None:
    """Reject the variable names chain and draw, which xarray would take for coordinates."""
    if reserved := sorted(SAMPLE_DIMS.intersection(names)):
        raise InputError(
            f"the model has a variable named {' and one named '.join(map(repr, reserved))}, "
            f"but ArviZ keeps 'chain' and 'draw' for the axes of its draws; "
            f"rename it, as in '{reserved[0]}_'"
        )


class Layout(NamedTuple):
    """The shape of each variable in a draw, and PyMC's `dims` and `coords` where it has them."""

    shapes: Mapping[str, tuple[int, ...]]
    dims: Mapping[str, Sequence[str]] = {}
    coords: Mapping[str, Sequence[Any]] = {}

    def compute_scalars(self, draws: Draws) -> Draws:
        """Split each variable of `draws` into its entries, keyed by their ArviZ labels."""
        scalars = {}
        for name, shape in self.shapes.items():
            axes = [self.coords[dim] for dim in self.dims.get(name, [])] or list(map(range, shape))
            for index in np.ndindex(shape):
                label = ", ".join(str(axis[i]) for axis, i in zip(axes, index, strict=True))
                scalars[f"{name}[{label}]" if index else name] = draws[name][..., *index]
        return scalars

    def to_datatree(self, draws: Draws, observed: np.ndarray | None) -> DataTree:
        """Convert `draws`, and the `observed` values of y if given, to an ArviZ DataTree."""
        from arviz_base import from_dict

        validate_variable_names(draws)
        groups = {"posterior": draws}
        if observed is not None:
            groups["observed_data"] = {"y": observed}
        dims = {name: list(dims) for name, dims in self.dims.items()}
        # PyMC keeps labels in tuples, which xarray would take for (dims, data).
        coords = {
            dim: list(labels) if isinstance(labels, tuple) else labels
            for dim, labels in self.coords.items()
        }
        return from_dict(groups, dims=dims, coords=coords, check_conventions=False)

    def read_datatree(self, idata: Any) -> SamplerRun:
        """Extract this layout's variables and the divergence count from `idata`."""
        if "posterior" not in getattr(idata, "children", ()):
            raise InputError(
                f"expected a DataTree with a posterior group, such as fit.idata or the result of "
                f"pm.sample, not {type(idata).__name__}"
            )
        validate_variable_names(self.shapes)
        posterior = idata["posterior"]
        draws = {}
        for name, shape in self.shapes.items():
            if name not in posterior or not set(posterior[name].dims) >= SAMPLE_DIMS:
                raise InputError(f"the posterior has no variable {name!r} with dims chain and draw")
            values = posterior[name].transpose("chain", "draw", ...).to_numpy().astype(float)
            if values.shape[2:] != shape:
                raise InputError(f"a draw of {name!r} has shape {values.shape[2:]}, not {shape}")
            draws[name] = values
        has_divergences = "sample_stats" in idata.children and "diverging" in idata["sample_stats"]
        divergences = int(idata["sample_stats"]["diverging"].sum()) if has_divergences else 0
        return SamplerRun(draws, idata, divergences)


class Approximation(NamedTuple):
    """The ELBO is below the log evidence by the KL divergence from approximation to posterior."""

    method: str
    elbo: float
    elbo_error: float


class SamplerRun(NamedTuple):
    """Draws with leading axes (chain, draw), and the sampler's DataTree if it returned one."""

    draws: Draws
    idata: DataTree | None = None
    divergences: int = 0
    approximation: Approximation | None = None


def flatten_draws(draws: Draws, max_count: int | None = None) -> Draws:
    """Merge the chain and draw axes, and thin evenly to at most `max_count` draws."""
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    count = max(map(len, flat.values()), default=1)
    thinning = 1 if max_count is None else math.ceil(count / max_count)
    return {name: values[::thinning] for name, values in flat.items()}
