"""The base class of the default tests' exact posteriors, whose predictions are linear."""

from abc import abstractmethod
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation
from bayeszoo.inference.core.model import Exact


class ExactLinearPosterior(Exact):
    """An exact posterior whose predictive mean is the prediction at the mean effects."""

    model: Any

    @property
    @abstractmethod
    def mean_draw(self) -> Draws:
        """One draw with σ = 1, in which the intercept and each effect has its posterior mean."""

    def predict(self, X: Any = None) -> Any:
        """Return the posterior mean of y at `X`, by default at the training rows."""
        return self.model.predict(self.mean_draw, X)

    def build_predictive_expectations(self) -> list[Expectation]:
        """Return the expectations of the linear predictor in the first and the last row."""
        rows = np.array([0, self.model.n - 1])
        compute_predictor = partial(self.model.compute_mean, rows=rows)
        means = compute_predictor(self.mean_draw)[0]
        sds = compute_predictor(self.thin_draws()).std(axis=0)
        return [
            Expectation(
                f"mean of row {row}",
                "prediction",
                itemgetter((..., index)),
                means[index],
                sds[index],
                compute_predictor,
            )
            for index, row in enumerate(rows)
        ]

    @cached_property
    def expectations(self) -> list[Expectation]:
        """The expectations with a finite sd. Under six rows, Student's t has no fourth moment."""
        return [expectation for expectation in super().expectations if np.isfinite(expectation.sd)]
