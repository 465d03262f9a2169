"""The interfaces of a table model's prior."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws, Layout
from bayeszoo.inference.core.hyperparameters import Scale, Scales
from bayeszoo.inference.data.points import Points

NOISE_PRIOR = Scale(0.3, 1.25)
"""The log-normal prior on a regression's noise sd: its median in scaled units, and its log sd."""


class Prior(ABC):
    """The distribution of a model's parameters, implemented in NumPy."""

    layout: Layout
    """The variables of the PyMC graph, declared here so that a fit need not import PyMC."""

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        """The labels of the graph's dims."""
        return self.layout.coords

    @abstractmethod
    def sample_parameters(self, count: int, rng: np.random.Generator) -> Draws:
        """Draw `count` independent samples of the variables in `layout`."""

    @abstractmethod
    def describe_settings(self, standardized: bool) -> dict[str, str]:
        """Describe the prior, whose units depend on whether the data were `standardized`."""

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Return `draws` extended by the variables of the PyMC graph that `layout` omits."""
        return draws

    def compute_scalars(self, draws: Draws) -> Draws:
        """Compute the scalars that are checked and plotted: by default, every entry of a draw."""
        return self.layout.compute_scalars(draws)


class FunctionPrior(Prior):
    """A prior over a latent function f of the features, and over a regression's noise sd.

    The parameters and f are in scaled units. `scales` contains the positive hyperparameters.
    """

    def __init__(self, data: Points, scales: Scales, layout: Layout) -> None:
        self.data = data
        self.scales = scales
        self.layout = layout

    @abstractmethod
    def compute_latent(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        """Compute f for each draw, with `rows` on the last axis."""

    @abstractmethod
    def get_noise_sd(self, draws: Draws) -> np.ndarray:
        """Return the noise sd of each draw. It is defined only for a regression."""

    def compute_scalars(self, draws: Draws) -> Draws:
        """Compute the log of each learned scale, and f at the data's probe rows."""
        latent = np.moveaxis(self.compute_latent(draws, self.data.probe_rows), -1, 0)
        return self.scales.compute_log_scalars(draws) | dict(
            zip(self.data.probes, latent, strict=True)
        )

    def describe_settings(self, standardized: bool) -> dict[str, str]:
        units = "standardised units" if standardized else "own units"
        return {"priors in": units} | self.scales.describe_settings()


def build_layout(
    data: Points,
    variables: Sequence[str],
    dims: Mapping[str, Sequence[str]],
    extra_coords: Mapping[str, Sequence[Any]] | None = None,
) -> Layout:
    """Build the layout of `variables`. Those without `dims` are scalars.

    The dims "row" and "feature" are labelled from `data`, and any others by `extra_coords`.
    """
    coords = {"row": range(len(data.raw)), "feature": data.features, **(extra_coords or {})}
    shapes = {name: tuple(len(coords[dim]) for dim in dims.get(name, ())) for name in variables}
    return Layout(shapes, {"y": ["row"], **dims}, coords)


def describe_units(standardized: bool) -> str:
    """Name the units of the features in which a prior is stated."""
    return "standardised units" if standardized else "the features' own units"
