"""The base class of the models of a table: a data set, a prior and a likelihood."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws, Layout, SamplerRun
from bayeszoo.inference.core.model import Exact, Model
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.sampling.chains import DEFAULT_TUNE, sample_independent_chains
from bayeszoo.models.likelihoods.base import Likelihood
from bayeszoo.models.priors.base import Prior


class TableModel[Data: Points, Solution: Exact](Model[Solution]):
    """A model that delegates to NumPy implementations of its prior and its likelihood.

    The PyMC graph in `build` defines the model. `prior` and `likelihood` compute the same
    quantities without importing PyMC, and a test ties them to the graph's density.

    Args:
        data: The validated and scaled rows.
        prior: The distribution of the parameters.
        likelihood: The distribution of the observations given the parameters.
        standardize: Whether `data` was standardized, for descriptions and for saving.
    """

    tune = DEFAULT_TUNE

    def __init__(self, data: Data, prior: Prior, likelihood: Likelihood, standardize: bool) -> None:
        self.data = data
        self.prior = prior
        self.likelihood = likelihood
        self.standardize = bool(standardize)
        self.n = len(data.raw)
        self.features = data.features
        self.coords = prior.coords

    @classmethod
    @abstractmethod
    def example(cls) -> Self:
        """Create a small instance, for the model's script, the contract test and the audit."""

    @property
    @abstractmethod
    def options(self) -> dict[str, Any]:
        """The constructor's arguments other than the data. The keys are part of the file format."""

    def get_state(self) -> dict[str, Any]:
        """Return the data and the options. The saved scaling makes predictions repeat exactly."""
        return self.data.get_state() | self.options

    def with_observed(self, y: np.ndarray) -> Self:
        return self.from_state(self.data.with_observed(y).get_state() | self.options)

    def describe_settings(self) -> dict[str, str]:
        return self.likelihood.describe_data() | self.prior.describe_settings(self.standardize)

    @cached_property
    def layout(self) -> Layout:
        return self.prior.layout

    def sample_prior(self, count: int, rng: np.random.Generator) -> Draws:
        return self.prior.sample_parameters(count, rng)

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        return self.prior.add_derived_variables(draws, rng)

    def compute_scalars(self, draws: Draws) -> Draws:
        return self.prior.compute_scalars(draws)

    def observed(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self.data.observed[slice(None) if rows is None else rows]

    def get_observations(self) -> Observations:
        return self.likelihood.get_observations()

    def get_predictors(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self.likelihood.get_predictors(rows)

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        return self.likelihood.compute_log_likelihood(draws, rows)

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self.likelihood.simulate_observations(draws, rows, rng)

    def predict(self, draws: Draws, X: Any = None) -> np.ndarray:
        return self.likelihood.predict(draws, X)

    def sample_predictive(
        self, draws: Draws, X: Any, count: int, rng: np.random.Generator, mean: bool
    ) -> np.ndarray:
        samples = self.likelihood.sample_predictive(draws, X, count, rng, mean)
        if samples is None:
            raise InputError(f"{self.title} gives no intervals for its predictions")
        return samples

    def build_prediction_columns(
        self, draws: Draws, X: Any, mean: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Build the columns of a predictions file for rows `X`, whose prediction is `mean`."""
        return self.likelihood.build_prediction_columns(draws, X, mean)

    def iterate_chain(self, rng: np.random.Generator, tune: int) -> Iterator[Draws]:
        """Yield one infinite chain in blocks. A model overrides this or `sample_chains`."""
        raise NotImplementedError

    def sample_chains(
        self, lengths: Iterable[int], chains: int, rng: np.random.Generator, tune: int, cores: int
    ) -> Iterator[SamplerRun]:
        return sample_independent_chains(
            self, self.iterate_chain, lengths, chains, rng, tune, cores
        )
