"""The posterior mean, its mode and the maximum of the likelihood, and what each predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import flatten_draws
from bayeszoo.inference.core.results import PointEstimate
from bayeszoo.inference.utils.arguments import create_rng
from bayeszoo.inference.utils.display import Displayed, TextTable
from bayeszoo.inference.workflow.fit import Fit, as_fit


@dataclass(frozen=True, repr=False, eq=False)
class PointEstimates(Displayed):
    """The posterior mean, the MAP estimate and the maximum-likelihood estimate of a `fit`."""

    fit: Fit
    bayes: PointEstimate
    map: PointEstimate
    ml: PointEstimate

    @property
    def _estimates(self) -> dict[str, PointEstimate]:
        return {"bayes": self.bayes, "map": self.map, "ml": self.ml}

    def predict(self, X: Any = None) -> dict[str, Any]:
        """Each estimate's plug-in prediction, and under "full" the average over the posterior."""
        model = self.fit.model
        return {"full": self.fit.best.predict(X)} | {
            name: model.predict(
                {variable: value[None] for variable, value in estimate.values.items()}, X
            )
            for name, estimate in self._estimates.items()
        }

    @property
    def headline(self) -> str:
        notes = [
            f"{name.upper()} is {estimate.note}."
            for name, estimate in self._estimates.items()
            if estimate.note
        ]
        return " ".join([f"Point estimates for {self.fit.model.title}.", *notes])

    @property
    def tables(self) -> list[TextTable]:
        columns = [
            self.fit.model.compute_scalars(estimate.values) for estimate in self._estimates.values()
        ]
        rows = [[name, *(f"{column[name]:.5g}" for column in columns)] for name in columns[0]]
        return [TextTable(["variable", "Bayes", "MAP", "ML"], rows)]


def point_estimates(subject: Any, seed: int | None = 0) -> PointEstimates:
    """The posterior mean (Bayes), the posterior mode (MAP) and the maximum-likelihood estimate.

    Args:
        subject: A fit, or a model, which is then fitted with `seed`.

    Returns:
        `bayes`, `map` and `ml`, each with `values` and a `note`; `predict(X)` plugs each in.

    >>> bz.point_estimates(bz.Coin("111")).ml.note
    'on the boundary'
    """
    fit = as_fit(subject, seed)
    model = fit.model
    draws = flatten_draws(fit.draws)
    means = {name: np.array(draws[name].mean(axis=0)) for name in model.layout.shapes}
    if exact := model.find_exact():
        # The layout's scalars are views of `means`. A model's own scalars may be derived copies.
        for name, view in model.layout.compute_scalars(means).items():
            if name in exact.moments:
                view[...] = exact.moments[name].mean
    if not (modes := model.find_modes(draws)):
        from bayeszoo.inference.workflow.optimum import find_modes

        modes = find_modes(model.graph.snapshot, model.add_derived_variables(draws, create_rng(0)))
    return PointEstimates(fit, PointEstimate(means), *modes)
