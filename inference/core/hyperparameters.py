"""Positive hyperparameters, each fixed or log-normal, and their standard normal coordinates."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.core.draws import Draws

MAX_COORDINATE = 30.0  # prior sds, where the density is e⁻⁴⁵⁰; clipping there prevents overflow


class Scale(NamedTuple):
    """A log-normal prior. `log_sd` is the sd of the logarithm, and 0 fixes the value."""

    median: float
    log_sd: float = 0.0

    def transform_coordinate(self, coordinate: Any) -> Any:
        """Map a standard normal `coordinate` to the hyperparameter's value."""
        clipped = np.asarray(coordinate).clip(-MAX_COORDINATE, MAX_COORDINATE)
        return self.median * np.exp(self.log_sd * clipped)

    def create_variable(self, name: str) -> Any:
        """Add the variable `name` to the PyMC model in context, or return the fixed value."""
        import pymc as pm

        if self.log_sd:
            return pm.LogNormal(name, np.log(self.median), self.log_sd)
        return np.float64(self.median)

    def __str__(self) -> str:
        if self.log_sd:
            return f"log-normal with median {self.median:.3g} and log sd {self.log_sd:g}"
        return f"{self.median:.4g}"


class Scales(dict[str, Scale]):
    """A model's positive hyperparameters, by name."""

    @property
    def learned(self) -> list[str]:
        """The names of the hyperparameters that are not fixed."""
        return [name for name, scale in self.items() if scale.log_sd]

    def transform_coordinates(self, coordinates: np.ndarray | Sequence[np.ndarray]) -> Draws:
        """Map one array of standard normal `coordinates` for each learned scale to its values."""
        pairs = zip(self.learned, coordinates, strict=True)
        return {name: self[name].transform_coordinate(values) for name, values in pairs}

    def sample_prior(self, count: int, rng: np.random.Generator) -> Draws:
        return self.transform_coordinates(rng.standard_normal((len(self.learned), count)))

    def get_values(self, draws: Mapping[str, Any], shape: tuple[int, ...] = ()) -> list[np.ndarray]:
        """Return every scale in order: a learned one from `draws`, a fixed one with `shape`."""
        return [
            draws[name] if scale.log_sd else np.full(shape, scale.median)
            for name, scale in self.items()
        ]

    def compute_log_scalars(self, draws: Draws) -> Draws:
        """Return the log of each learned scale, which is checked because its tails are light."""
        return {f"log {name}": np.log(draws[name]) for name in self.learned}

    def describe_settings(self) -> dict[str, str]:
        return {name: str(scale) for name, scale in self.items()}
