"""The base class of the models behind the default Bayes factor tests."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws, SamplerRun
from bayeszoo.inference.core.model import Exact, Model
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.families.anova.reference_priors import ReferencePrior
from bayeszoo.inference.sampling.chains import DEFAULT_TUNE, sample_independent_chains
from bayeszoo.inference.utils.arguments import validate_range
from bayeszoo.inference.utils.display import TextTable, count_significant_digits, format_significant

# The range of a Cauchy prior's scale, in units of the noise sd.
MIN_PRIOR_SCALE = 1e-3
MAX_PRIOR_SCALE = 1e3


class DefaultTestModel[Solution: Exact](Model[Solution]):
    """A response with Gaussian noise.

    Args:
        response: The observed values.
        reference_prior: The proper approximation to Jeffreys' prior on the intercept and log σ.
    """

    tune = DEFAULT_TUNE

    def __init__(self, response: np.ndarray, reference_prior: ReferencePrior) -> None:
        self.response = response
        self.reference_prior = reference_prior
        self.n = len(response)

    @abstractmethod
    def with_scaled_prior(self, factor: float) -> Self:
        """Return the same model, with each fixed effect's prior scale multiplied by `factor`."""

    @abstractmethod
    def compute_mean(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        """Compute the mean of y for each draw, with `rows` on the last axis."""

    @abstractmethod
    def iterate_gibbs_chain(self, rng: np.random.Generator) -> Iterator[Draws]:
        """Yield blocks of Gibbs draws, which may contain variables that are not in `layout`."""

    @property
    @abstractmethod
    def coefficients(self) -> dict[str, dict[str, float]]:
        """Each coefficient's posterior `mean` and `sd`, and 95% interval from `low` to `high`."""

    @property
    def effect_names(self) -> list[str]:
        """The names of the scalars that the null hypothesis fixes at 0."""
        return [name for name in self.exact().moments if name.startswith(("delta", "effect["))]

    def build_coefficient_table(self) -> TextTable:
        """Tabulate the posterior mean and the 95% interval of each coefficient."""
        rows = []
        for name, coefficient in self.coefficients.items():
            interval_width = coefficient["high"] - coefficient["low"]
            cells = [
                format_significant(value, count_significant_digits(value, interval_width))
                for value in (coefficient["mean"], coefficient["low"], coefficient["high"])
            ]
            rows.append([name, *cells])
        return TextTable(["term", "mean", "2.5%", "97.5%"], rows)

    def iterate_chain(self, rng: np.random.Generator, tune: int) -> Iterator[Draws]:
        """Yield blocks of Gibbs draws of the variables in `layout`."""
        blocks = self.iterate_gibbs_chain(rng)
        return ({name: block[name] for name in self.layout.shapes} for block in blocks)

    def sample_chains(
        self, lengths: Iterable[int], chains: int, rng: np.random.Generator, tune: int, cores: int
    ) -> Iterator[SamplerRun]:
        return sample_independent_chains(
            self, self.iterate_chain, lengths, chains, rng, tune, cores
        )

    def observed(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self.response[slice(None) if rows is None else rows]

    def get_observations(self) -> Observations:
        return Observations(self.response, 0)

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        return draws | {"sigma": np.exp(draws["log_sigma"])}

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        log_sigma = draws["log_sigma"][..., None]
        residuals = (self.response[rows] - self.compute_mean(draws, rows)) / np.exp(log_sigma)
        return -(residuals**2 + np.log(2 * np.pi)) / 2 - log_sigma

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.normal(self.compute_mean(draws, rows), np.exp(draws["log_sigma"])[..., None])


def validate_prior_scale(name: str, value: Any) -> float:
    """Return the argument `name` as a float, or raise InputError if it is out of range."""
    return validate_range(name, value, MIN_PRIOR_SCALE, MAX_PRIOR_SCALE)
