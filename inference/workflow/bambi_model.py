"""The adapter from a Bambi model to the `Model` interface."""

from collections.abc import Callable
from functools import partial
from typing import Any

import bambi as bmb
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from bambi.utils import get_aliased_name
from pytensor.graph import ancestors

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.pymc_compat.graphs import build_batch_interpreter
from bayeszoo.inference.utils.suppression import suppress_warnings
from bayeszoo.inference.workflow.bambi_priors import list_term_priors
from bayeszoo.inference.workflow.user_model import UserModel

type PredictorMeans = dict[str, dict[str, xr.DataArray]]
"""For each intercept, the means that Bambi subtracts from the columns of each term."""
MEAN_PARAMETERIZED_FAMILIES = (
    "gaussian",
    "t",
    "laplace",
    "bernoulli",
    "poisson",
    "negativebinomial",
    "gamma",
    "beta",
    "wald",
)
"""The families whose first parameter is their mean."""
BOUNDED_RESPONSE_KINDS = ("censored", "constrained", "truncated")
"""The kinds of response whose mean is not their family's."""


class BambiModel(UserModel):
    packages = ("Bambi",)

    def __init__(self, model: bmb.Model) -> None:
        with suppress_warnings():
            if not model.built:
                model.build()
            graph = model.backend.model.copy()
        # Like Bambi, store no value for each row in each draw.
        dims = graph.named_vars_to_dims
        parts = model.conditional_parameters
        per_row_names = {part.alias or name for name, part in parts.items()}
        graph.deterministics = [
            variable for variable in graph.deterministics if variable.name not in per_row_names
        ]
        super().__init__(graph)
        self.bambi: bmb.Model | None = model
        self.title = "; ".join(model.formula.get_all_formulas())
        self.term_priors = list_term_priors(model)
        if automatic := [name for name, prior in self.term_priors.items() if prior.hint]:
            self.notes = (f"Bambi chose the priors of {', '.join(automatic)}.",)
        # A parameter with no formula has its prior on itself, whatever link the family lists.
        links = ", ".join(f"{model.family.link[name].name} link for {name}" for name in parts)
        self.family = f"{model.family.name} family, {links}"
        self.predictor_means: PredictorMeans = {
            get_aliased_name(part.intercept_term): {
                (name := get_aliased_name(term)): xr.DataArray(
                    np.squeeze(term.data.mean(axis=0)).reshape([-1] * len(term.coords)),
                    dims=dims.get(name, ())[: len(term.coords)],
                )
                for term in part.common_terms.values()
            }
            for part in parts.values()
            if part.intercept_term and part.common_terms and model.center_predictors
        }

    @property
    def specification(self) -> str:
        centred = ""
        if self.predictor_means:
            centred = ", the intercept's prior applying at the predictors' means"
        return f"{self.title} ({self.family}{centred}), with {super().specification}"

    def get_quantities(self) -> dict[str, Any]:
        quantities = super().get_quantities()
        for intercept, terms in self.predictor_means.items():
            for name, means in terms.items():
                quantities[intercept] -= pt.tensordot(
                    means.to_numpy(), quantities[name], means.ndim
                )
        return quantities

    def to_graph_variables(self, idata: Any) -> Any:
        """Bambi un-centres its intercepts, drops the standardised effects and reorders dims."""
        if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
            raise InputError("idata must be the result of the Bambi model's fit()")
        graph = self.pymc
        posterior = idata["posterior"].to_dataset()
        try:
            posterior = _shift_intercepts(posterior, self.predictor_means, 1)
            for rv in graph.free_RVs:
                effect = rv.name.removesuffix("_offset")
                if rv.name not in posterior and effect != rv.name:
                    others = [
                        other
                        for other in graph.unobserved_RVs
                        if other.name not in (rv.name, effect)
                    ]
                    dependencies = set(ancestors([graph[effect]], blockers=others))
                    (scale,) = (other.name for other in others if other in dependencies)
                    posterior[rv.name] = posterior[effect] / posterior[scale]
            for name in set(posterior.data_vars) & set(graph.named_vars_to_dims):
                order = graph.named_vars_to_dims[name]
                posterior[name] = posterior[name].transpose("chain", "draw", *order)
        except (KeyError, ValueError) as error:
            raise InputError(f"idata is not from the model {self.title}: {error}") from None
        return _replace_posterior(idata, posterior)

    def wrap_draws(self, draws: Callable[[], xr.DataTree]) -> Callable[[], xr.DataTree]:
        return partial(_sample_uncentred_posterior, draws, self.predictor_means)

    def predict(self, draws: Draws, X: Any = None) -> Any:
        if X is None:
            return super().predict(draws)
        return self._predict_new_rows(draws, X, np.random.default_rng(0), mean=True).mean(axis=0)

    def sample_predictive(
        self, draws: Draws, X: Any, count: int, rng: np.random.Generator, mean: bool
    ) -> np.ndarray:
        if X is None:
            return self.graph.sample_predictive(draws, X, count, rng, mean)
        return self._predict_new_rows(draws, X, rng, mean)

    def _predict_new_rows(
        self, draws: Draws, X: Any, rng: np.random.Generator, mean: bool
    ) -> np.ndarray:
        """Return the mean, or a simulated response, for each draw and each row of `X`."""
        if not isinstance(X, pd.DataFrame):
            raise InputError("for a Bambi model, X must be a data frame of new rows")
        if self.bambi is None:
            raise InputError("a pickled Bambi model cannot read new rows; use its own predict")
        family = self.bambi.family
        bounded_kinds = [
            kind
            for kind in BOUNDED_RESPONSE_KINDS
            if getattr(self.bambi.response_term, f"is_{kind}")
        ]
        if bounded_kinds or family.name not in MEAN_PARAMETERIZED_FAMILIES:
            raise InputError(
                f"new rows are predicted for a plain response of the families "
                f"{', '.join(MEAN_PARAMETERIZED_FAMILIES)}; "
                f"for a {' '.join([*bounded_kinds, family.name])} one, pass "
                f"evidences[name].draws() to the Bambi model's predict"
            )
        named = self.get_quantities()
        free = self.graph.snapshot.placeholders
        evaluate_quantities = build_batch_interpreter(
            list(free.values()), self.graph.snapshot.bind_free_variables(list(named.values()))
        )
        values = evaluate_quantities(*(draws[rv.name] for rv in free))
        idata = self.layout.to_datatree(
            {name: value[None] for name, value in zip(named, values, strict=True)}, None
        )
        try:
            with suppress_warnings():
                self.bambi.predict(
                    idata, "response_params" if mean else "response", X, random_seed=rng
                )
        except (KeyError, ValueError) as error:
            raise InputError(f"Bambi cannot predict these rows: {error}") from error
        if mean:
            parent = self.bambi.conditional_parameters[family.likelihood.parent]
            return idata["posterior"][parent.alias or parent.name].to_numpy()[0]
        (response,) = idata["posterior_predictive"].data_vars.values()
        return response.to_numpy()[0]

    def __getstate__(self) -> dict[str, Any]:
        """Drop the Bambi model, whose formula references its caller's entire namespace."""
        return vars(self) | {"bambi": None}


def _shift_intercepts(
    posterior: xr.Dataset, predictor_means: PredictorMeans, sign: int
) -> xr.Dataset:
    """Move each intercept to the predictors' means (`sign` 1), or back to the origin (−1)."""
    for intercept, terms in predictor_means.items():
        shift = sum((posterior[name] * means).sum(means.dims) for name, means in terms.items())
        posterior = posterior.assign({intercept: posterior[intercept] + sign * shift})
    return posterior


def _sample_uncentred_posterior(
    draws: Callable[[], xr.DataTree], predictor_means: PredictorMeans
) -> xr.DataTree:
    idata = draws()
    return _replace_posterior(
        idata, _shift_intercepts(idata["posterior"].to_dataset(), predictor_means, -1)
    )


def _replace_posterior(idata: xr.DataTree, posterior: xr.Dataset) -> xr.DataTree:
    groups = {name: group.to_dataset() for name, group in idata.children.items()}
    return xr.DataTree.from_dict(groups | {"posterior": posterior})
