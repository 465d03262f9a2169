"""Base classes for exact posteriors that are defined by their independent draws."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Moments
from bayeszoo.inference.core.model import AnyModel, Exact
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.numerics.batches import apply_in_batches
from bayeszoo.inference.utils.arguments import create_rng

REFERENCE_DRAWS = 20_000


class MonteCarloAccuracy(Exact):
    """The mean log likelihood has no closed form, so it is averaged over many exact draws."""

    @cached_property
    def reference(self) -> Draws:
        return self.draw(REFERENCE_DRAWS, create_rng(0))

    @cached_property
    def _log_likelihoods(self) -> np.ndarray:
        def sum_log_likelihood(index: np.ndarray) -> np.ndarray:
            draws = {name: values[index] for name, values in self.reference.items()}
            return self.model.compute_log_likelihood(draws, np.arange(self.model.n)).sum(axis=-1)

        return apply_in_batches(sum_log_likelihood, np.arange(REFERENCE_DRAWS), 1 + self.model.n)

    @property
    def accuracy(self) -> float:
        return float(self._log_likelihoods.mean())

    @property
    def accuracy_error(self) -> float:
        return float(self._log_likelihoods.std() / REFERENCE_DRAWS**0.5)


class ClosedForm(MonteCarloAccuracy):
    """An exact posterior under which the variables are independent scalars of known distribution.

    Return one from a model's `solve`. Predictions average over 20,000 evenly spaced quantiles.

    Args:
        log_evidence: The log probability of the data under the model.
        **distributions: A frozen SciPy distribution for each free variable, by its name.

    >>> exact = bz.ClosedForm(bz.Coin("1"), np.log(1 / 2), mu=stats.beta(2, 1))
    >>> round(exact.predict(), 4)
    0.6667
    """

    def __init__(self, model: AnyModel, log_evidence: float, **distributions: Any) -> None:
        if dict.fromkeys(distributions, ()) != (shapes := model.layout.shapes):
            raise InputError(f"ClosedForm needs a distribution for each scalar variable: {shapes}")
        self.model = model
        self.log_evidence = float(log_evidence)
        self.distributions = distributions

    @cached_property
    def moments(self) -> dict[str, Moments]:
        moments = {}
        for name, distribution in self.distributions.items():
            mean, variance, excess_kurtosis = map(float, distribution.stats("mvk"))
            moments[name] = Moments(mean, variance**0.5, (excess_kurtosis + 3) * variance**2)
        return moments

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: self.distributions[name].cdf(values) for name, values in points.items()}

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        return {
            name: distribution.rvs(count, random_state=rng)
            for name, distribution in self.distributions.items()
        }

    @cached_property
    def reference(self) -> Draws:
        rng = create_rng(0)
        levels = (np.arange(REFERENCE_DRAWS) + 0.5) / REFERENCE_DRAWS
        return {
            name: distribution.ppf(rng.permutation(levels))
            for name, distribution in self.distributions.items()
        }

    def predict(self, X: Any = None) -> Any:
        return self.model.predict(self.reference, X)
