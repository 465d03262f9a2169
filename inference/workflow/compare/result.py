"""The posterior over models whose evidences are known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from bayeszoo.inference.core.draws import Draws, flatten_draws
from bayeszoo.inference.core.model import AnyModel
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.inference.utils.arguments import create_rng, validate_integer, validate_positive
from bayeszoo.inference.utils.display import Displayed, TextTable
from bayeszoo.inference.workflow.compare import averaging, text_tables
from bayeszoo.inference.workflow.compare.bayes_factor import BayesFactor
from bayeszoo.inference.workflow.compare.methods import write_methods_paragraph
from bayeszoo.inference.workflow.compare.table import FactorRow, FactorTable
from bayeszoo.inference.workflow.loo import compute_loo
from bayeszoo.inference.workflow.user_model import UserModel

if TYPE_CHECKING:
    import pandas as pd
    from xarray import DataTree

MAX_DISPLAYED_MODELS = 20  # so that a table fits on one screen


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed):
    """The result of `bz.compare`: the posterior over models of the same observations.

    It has `probabilities`, `best`, `bayes_factor(a, b)`, `table(null)`, `methods()`, `evidences`,
    `predict(X)`, `averaged_draws()`, `intervals()`, `predict_intervals(X)` and `loo`.

    Construction and printing read only `evidences`, so `models` may be a lazy mapping.

    Args:
        prior: A positive weight for each name. By default all are equally likely.
        aligned: Whether the models list the observations in the same order, which LOO requires.
        null: The denominator of the Bayes factors in `table` and in printed output.
        factors_only: Whether the evidences share an arbitrary constant, so that none is displayed.
        prior_text: A description of all the models' priors, which `methods` uses instead of
            listing the models.
    """

    models: Mapping[str, AnyModel]
    evidences: Mapping[str, Evidence]
    prior: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    aligned: bool = True
    _: KW_ONLY
    null: str | None = None
    factors_only: bool = False
    prior_text: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "prior", normalize_prior(self.prior or None, list(self.evidences)))
        if self.null is not None:
            self._validate_name(self.null)

    def _validate_name(self, name: str) -> None:
        if name not in self.evidences:
            raise InputError(
                f"there is no model {name!r}; the most probable ones are {self.displayed_names}"
            )

    def _validate_common_scale(self, operation: str) -> None:
        """Raise InputError, naming `operation`, if any model observes transformed data."""
        for name, evidence in self.evidences.items():
            if evidence.log_jacobian is not None:
                raise InputError(
                    f"{operation} needs models on one scale, and {name!r} observes a transform of "
                    f"the data; predict_with(name) and draws(name) give each model on its own scale"
                )

    def _compute_posterior(self, log_evidences: Any) -> np.ndarray:
        """Apply Bayes' rule to `log_evidences`, whose last axis indexes the models."""
        with np.errstate(divide="ignore"):
            return softmax(np.log(list(self.prior.values())) + log_evidences, axis=-1)

    @cached_property
    def probabilities(self) -> dict[str, float]:
        """The posterior probability of each model."""
        log_evidences = [evidence.log_evidence for evidence in self.evidences.values()]
        posterior = self._compute_posterior(log_evidences)
        return dict(zip(self.evidences, posterior.tolist(), strict=True))

    @cached_property
    def probability_errors(self) -> dict[str, float]:
        """The standard errors of `probabilities`, by the delta method."""
        posterior = np.array(list(self.probabilities.values()))
        log_errors = np.array([evidence.error for evidence in self.evidences.values()])
        variances = (posterior * log_errors) ** 2
        other_variances = variances.sum() - variances
        errors = posterior * np.sqrt(((1 - posterior) * log_errors) ** 2 + other_variances)
        return dict(zip(self.evidences, errors.tolist(), strict=True))

    @cached_property
    def ranking(self) -> list[str]:
        """The model names, in descending order of posterior probability."""

        def compute_log_joint(name: str) -> float:
            return self.evidences[name].log_evidence + np.log(self.prior[name])

        return sorted(self.evidences, key=compute_log_joint, reverse=True)

    @property
    def displayed_names(self) -> list[str]:
        """The models that are printed and plotted: the most probable ones, and the null."""
        names = self.ranking[:MAX_DISPLAYED_MODELS]
        if self.null is not None and self.null not in names:
            names.append(self.null)
        return names

    @property
    def best(self) -> str:
        """The name of the most probable model."""
        return self.ranking[0]

    @property
    def reference(self) -> str:
        """The denominator of displayed Bayes factors: `null` if it is set, or else `best`."""
        return self.best if self.null is None else self.null

    def bayes_factor(self, name: str, against: str) -> BayesFactor:
        """Return the evidence of `name` divided by that of `against`."""
        self._validate_name(name)
        self._validate_name(against)
        numerator = self.evidences[name]
        denominator = self.evidences[against]
        error = float(np.hypot(numerator.error, denominator.error)) if name != against else 0.0
        return BayesFactor(numerator.log_evidence - denominator.log_evidence, error)

    def table(self, null: str | None = None, most: int | None = None) -> FactorTable:
        """Tabulate each model's Bayes factor over the null, the most probable first.

        Args:
            null: The name of the null model, unless the comparison has one.
            most: The maximum number of models to list, besides the null.

        Returns:
            A table with `to_markdown()`, `to_latex()`, `to_csv()`, `to_pandas()` and `save(path)`.
        """
        null = self.null if null is None else null
        if null is None:
            raise InputError(f"choose the null model, as in table(null={self.ranking[-1]!r})")
        self._validate_name(null)
        if self.evidences[null].log_evidence == -np.inf:
            raise InputError(f"the data are impossible under {null!r}; choose another null")
        model_count = len(self.evidences)
        max_rows = model_count if most is None else validate_integer("most", most, minimum=1)
        rows = [
            FactorRow(
                name,
                self.bayes_factor(name, null),
                self.prior[name],
                self.probabilities[name],
                self.probability_errors[name],
            )
            for rank, name in enumerate(self.ranking)
            if rank < max_rows or name == null
        ]
        return FactorTable(null, rows, model_count)

    def methods(self) -> str:
        """Return a methods paragraph with the priors, the estimators, the seed and the versions."""
        priors = self.prior_text or {name: self.models[name] for name in self.evidences}
        return write_methods_paragraph(
            priors, self.evidences, self.prior, self.seed, self.factors_only
        )

    def predict(self, X: Any = None, method: str = "average") -> Any:
        """Predict at `X` by model averaging, or with `method="select"` from the best model."""
        if method not in ("average", "select"):
            raise InputError(f"method must be 'average' or 'select', not {method!r}")
        self._validate_common_scale("A prediction")
        weights = self.probabilities if method == "average" else {self.best: 1.0}
        predictions = {name: self.predict_with(name, X) for name in weights if weights[name]}
        models = [self.models[name] for name in predictions]
        if (
            len({"graph" in vars(model) and model.graph.predicts_categories for model in models})
            > 1
        ):
            raise InputError(
                "some models predict a mean and others a probability for each category, so they "
                'cannot be averaged; use method="select"'
            )
        return sum(weights[name] * prediction for name, prediction in predictions.items())

    def averaged_draws(
        self,
        draws: int = 4000,
        *,
        var_names: Sequence[str] | None = None,
        absent: averaging.FillValues = None,
    ) -> DataTree:
        """Return one chain for ArviZ, with each model's draws in proportion to its probability.

        Variables are matched by name. Where a model lacks one it is NaN, or `absent`: a number, or
        a dict such as `{"slope": 0}`. `sample_stats["model"]` names each draw's model.
        """
        self._validate_common_scale("An average")
        count = validate_integer("draws", draws, minimum=1)
        return averaging.sample_mixture(
            self.evidences, self.probabilities, count, var_names, absent, create_rng(self.seed)
        )

    def intervals(
        self,
        level: float = 0.95,
        *,
        var_names: Sequence[str] | None = None,
        absent: averaging.FillValues = None,
    ) -> pd.DataFrame:
        """Return each parameter's `mean`, `median` and central interval from `low` to `high`.

        They are averaged over the models that have it, whose probability is `included`. With
        `absent`, as in `averaged_draws`, they are averaged over all the models.
        """
        self._validate_common_scale("An average")
        return averaging.compute_parameter_intervals(
            self.evidences, self.probabilities, level, var_names, absent
        )

    def predict_intervals(
        self, X: Any = None, level: float = 0.95, *, of: str = "observation"
    ) -> pd.DataFrame:
        """Return the averaged `median`, `low` and `high` of a new "observation", or of its "mean".

        There is a row for each value that `predict(X)` returns.
        """
        self._validate_common_scale("A prediction")
        return averaging.compute_predictive_intervals(
            self.models, self.draws, self.probabilities, X, level, of, create_rng(self.seed)
        )

    def predict_with(self, name: str, X: Any = None) -> Any:
        """Predict at `X` with the model `name`, from its exact posterior if it has one."""
        model = self.models[name]
        exact = model.find_exact()
        return exact.predict(X) if exact else model.predict(flatten_draws(self.draws(name)), X)

    def draws(self, name: str) -> Draws:
        """Return the posterior draws of the model `name`, with each mode weighted by its mass."""
        if name not in self._draw_cache:
            model = self.models[name]
            idata = self.evidences[name].draws() if model.layout.shapes else None
            if idata is not None and isinstance(model, UserModel):
                idata = model.to_graph_variables(idata)
            draws = {} if idata is None else model.layout.read_datatree(idata).draws
            self._draw_cache[name] = draws
        return self._draw_cache[name]

    @cached_property
    def _draw_cache(self) -> dict[str, Draws]:
        return {}

    def history(self, most: int = 10**6) -> pd.DataFrame:
        """Return the probabilities after 0, 1, ..., n observations, in up to `most` steps."""
        import pandas as pd

        self._validate_common_scale("A history")
        n = self.models[self.best].n
        counts = np.linspace(0, n, min(n, most) + 1).round().astype(int)
        log_evidences = np.column_stack(
            [self.models[name].exact().compute_log_evidence_path(counts) for name in self.evidences]
        )
        index = pd.Index(counts, name=self.models[self.best].rows_name)
        return pd.DataFrame(self._compute_posterior(log_evidences), index, list(self.evidences))

    @cached_property
    def loo(self) -> pd.DataFrame:
        """ArviZ's ranking by leave-one-out prediction, which is not the evidence.

        It covers `displayed_names`, except models whose likelihood is 0 or 1. Beyond 1,000 rows it
        scores a random subsample of 1,000.
        """
        from arviz_stats import compare as rank_by_loo

        self._validate_common_scale("LOO")
        if not self.aligned:
            raise InputError("LOO needs models that list the same observations in the same order")
        rows = subsample_rows(self.models[self.best].n)
        names = [name for name in self.displayed_names if not self.models[name].rules_out_data]
        if len(names) < 2:
            raise InputError("LOO cannot score a likelihood that is 0 or 1")
        scores = {name: compute_loo(self.models[name], self.draws(name), rows) for name in names}
        return rank_by_loo(scores, round_to="none")

    @property
    def headline(self) -> str:
        """The most probable model, and the Bayes factor between it and the second."""
        best, second = self.ranking[:2]
        percentage = 100 * self.probabilities[best]
        percentage_text = "over 99.9" if percentage > 99.9 else f"{percentage:.3g}"
        summary = f"“{best}” is the most probable model, at {percentage_text}%."
        factor = self.bayes_factor(best, second)
        if abs(factor.log) <= max(2 * factor.error, 1e-9):
            return f"{summary} The data do not tell it from “{second}” (Bayes factor {factor})."
        favoured, other = (best, second) if factor.log > 0 else (second, best)
        factor = self.bayes_factor(favoured, other)
        return (
            f"{summary} The data favour “{favoured}” over “{other}” by a Bayes factor of {factor}, "
            f"which is {factor.strength} on Jeffreys' scale."
        ).replace("a Bayes factor of infinite", "an infinite Bayes factor")

    @property
    def evidence_table(self) -> TextTable:
        """The probabilities and evidences of the displayed models."""
        evidences = {name: self.evidences[name] for name in self.displayed_names}
        table = text_tables.build_evidence_table(
            evidences, self.prior, self.probabilities, self.probability_errors, self.factors_only
        )
        return text_tables.append_omitted_count(table, len(self.evidences))

    @property
    def loo_table(self) -> TextTable:
        """The LOO scores, or the reason why they are unavailable."""
        try:
            scores = self.loo
        except InputError as error:
            return text_tables.build_loo_error_table(error)
        return text_tables.build_loo_table(scores, self.displayed_names, self.models[self.best].n)

    @property
    def tables(self) -> list[TextTable]:
        if self.null is None and not self.factors_only:
            return [self.evidence_table]
        (table,) = self.table(self.reference, MAX_DISPLAYED_MODELS).tables
        return [text_tables.append_omitted_count(table, len(self.evidences))]


def normalize_prior(prior: Mapping[str, float] | None, names: list[str]) -> dict[str, float]:
    """Validate the weights in `prior` and scale them to sum to 1. None is uniform over `names`."""
    prior = dict.fromkeys(names, 1) if prior is None else prior
    if not isinstance(prior, Mapping) or set(prior) != set(names):
        raise InputError(f"prior must be a dict with a weight for each of {names}, not {prior}")
    weights = {name: validate_positive(f"the prior of {name!r}", prior[name]) for name in names}
    total = sum(weights.values())
    return {name: weight / total for name, weight in weights.items()}
