"""Regression, ANOVA and mixed models with default priors. Run this file for a factorial design."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self
from zlib import crc32

import numpy as np

from bayeszoo.inference.core.draws import Draws, Layout
from bayeszoo.inference.data.formula import parse_formula
from bayeszoo.inference.data.formula_columns import Column, get_column_names, read_columns
from bayeszoo.inference.families.anova.design import Cells, Design
from bayeszoo.inference.families.anova.exact.linear import ExactEffects
from bayeszoo.inference.families.anova.problem import Scales, Submodel
from bayeszoo.inference.families.anova.reference_priors import REFERENCE_PRIOR_DESCRIPTION
from bayeszoo.inference.families.anova.sampler import iterate_submodel_chain
from bayeszoo.inference.utils.arguments import validate_integer
from bayeszoo.models.default_test_model import DefaultTestModel, validate_prior_scale
from bayeszoo.models.examples import simulate_factorial_table

DEFAULT_SCALES = Scales()


class LinearEffects(DefaultTestModel[ExactEffects]):
    """The linear model of a formula, with the default priors of Rouder et al. (2012).

    Each term's effects, in units of the noise's sd σ, are Gaussian with a variance g of their own,
    and so jointly Cauchy. A fixed factor's effects sum to zero. The slopes share one g, in Zellner
    and Siow's prior (Liang et al. 2008). The priors on σ and on the intercept are nearly flat, so
    the evidence means something only beside that of another default model of the same data.
    `bz.all_subsets` makes that comparison.

    Args:
        formula: Such as "y ~ a * b + x + (1|id)". Text is a factor, and so is C(column).
        table: A data frame, or a dict of columns.
        fixed_scale, random_scale, covariate_scale: The Cauchy scale of each kind of term.
        seed: For the integral over several g, whose standard error is about 0.05%.

    >>> table = {"y": [2.1, 3.9, 6.2, 7.8, 10.1, 12.0], "x": [1, 2, 3, 4, 5, 6]}
    >>> round(bz.LinearEffects("y ~ x", table).exact().moments["effect[x]"].mean, 2)
    1.99
    """

    title = "Linear effects"
    zoo_name = "LinearEffects"

    def __init__(
        self,
        formula: str,
        table: Any,
        *,
        fixed_scale: float = DEFAULT_SCALES.fixed,
        random_scale: float = DEFAULT_SCALES.random,
        covariate_scale: float = DEFAULT_SCALES.covariate,
        seed: int = 0,
    ) -> None:
        scales = Scales(
            validate_prior_scale("fixed_scale", fixed_scale),
            validate_prior_scale("random_scale", random_scale),
            validate_prior_scale("covariate_scale", covariate_scale),
        )
        parsed_formula = parse_formula(formula, get_column_names(table))
        design = Design(parsed_formula, read_columns(parsed_formula, table))
        terms = [term.name for term in parsed_formula.fixed]
        self._initialize_from_design(design, terms, scales, validate_integer("seed", seed))

    @classmethod
    def from_design(cls, design: Design, terms: Sequence[str], scales: Scales, seed: int) -> Self:
        """Create a model of the fixed `terms` that shares the sufficient statistics of `design`."""
        model = cls.__new__(cls)
        model._initialize_from_design(design, terms, scales, seed)
        return model

    def _initialize_from_design(
        self, design: Design, terms: Sequence[str], scales: Scales, seed: int
    ) -> None:
        super().__init__(design.y, design.reference_prior)
        self.design = design
        self.terms = list(terms)
        self.scales = scales
        self.seed = seed
        self.effects = Submodel(design, terms, scales)

    def build(self) -> None:
        import pymc as pm

        effects = self.effects
        design = self.design
        coords = {dim: labels for dim, labels in self.layout.coords.items() if labels}
        pm.modelcontext(None).add_coords(coords)

        mean, sigma = self.reference_prior.build_variables()
        if len(effects.sizes):
            g = pm.InverseGamma("g", 0.5, effects.prior_scales**2 / 2, dims="term")
            theta = pm.Normal(
                "theta", 0, pm.math.sqrt(g)[effects.ratio_indices], shape=len(effects.ratio_indices)
            )
            if self.terms:
                effect_matrix = effects.fixed_effects.matrix
                pm.Deterministic("effect", sigma * (effect_matrix @ theta), dims="level")
            for name in effects.factors:
                coding = design.codings[name]
                group, cell, weight = design.cells[name]
                term_theta = theta[
                    effects.get_coefficient_indices(name).reshape(coding.group_count, -1)
                ]
                mean += sigma * (term_theta @ coding.contrasts.T)[group, cell] * np.array(weight)
            if effects.slopes:
                covariates = effects.build_whitened_slopes(design.cells, self.n)
                mean += sigma * (covariates @ theta[-effects.sizes[-1] :])
        pm.Normal("y", mean, sigma, observed=self.response)

    @classmethod
    def example(cls) -> Self:
        return cls("time ~ size * colour + (1|person)", simulate_factorial_table())

    def solve(self) -> ExactEffects:
        # The seed depends on the terms, so that the errors of compared models are independent.
        return ExactEffects(self, self.effects, [self.seed, crc32(self.name.encode())])

    def iterate_gibbs_chain(self, rng: np.random.Generator) -> Iterator[Draws]:
        return iterate_submodel_chain(self.effects, rng)

    @property
    def name(self) -> str:
        """The fixed terms, in formula notation."""
        return " + ".join(self.terms) or "1"

    @property
    def effect_labels(self) -> list[str]:
        """The label of each level of a fixed factor, and of each slope."""
        return self.effects.fixed_effects.labels

    @cached_property
    def layout(self) -> Layout:
        effects = self.effects
        shapes: dict[str, tuple[int, ...]] = {"intercept": (), "log_sigma": ()}
        if len(effects.sizes):
            shapes |= {"g": effects.sizes.shape, "theta": effects.ratio_indices.shape}
        coords = {"term": effects.ratio_names, "level": self.effect_labels}
        return Layout(shapes, {"g": ["term"], "effect": ["level"]}, coords)

    def _compute_fixed_effects(self, draws: Draws) -> np.ndarray:
        """Compute the effects in the response's units, with `effect_labels` on the last axis."""
        effect_matrix = self.effects.fixed_effects.matrix
        return np.exp(draws["log_sigma"])[..., None] * (draws["theta"] @ effect_matrix.T)

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        draws = super().add_derived_variables(draws, rng)
        return draws | {"effect": self._compute_fixed_effects(draws)} if self.terms else draws

    def compute_scalars(self, draws: Draws) -> Draws:
        """Compute the intercept, the fixed effects, log σ, and log g, since g has no mean."""
        scalars = {"intercept": draws["intercept"]}
        if self.terms:
            fixed_effects = self._compute_fixed_effects(draws)
            for index, label in enumerate(self.effect_labels):
                scalars[f"effect[{label}]"] = fixed_effects[..., index]
        scalars["log_sigma"] = draws["log_sigma"]
        for index, name in enumerate(self.effects.ratio_names):
            scalars[f"log g[{name}]"] = np.log(draws["g"][..., index])
        return scalars

    def compute_mean(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        row_cells = {
            name: Cells(*(field[rows] for field in cells))
            for name, cells in self.design.cells.items()
        }
        return self.effects.compute_linear_predictor(draws, row_cells, len(rows))

    def get_predictors(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        names = (name for term in self.design.formula.fixed for name in term.columns)
        return {name: self.design.columns[name].values[rows] for name in names}

    def predict(self, draws: Draws, X: Any = None) -> np.ndarray:
        """Compute the mean of y in each row of the table `X`, or of the data if `X` is None."""
        # The mean is linear in σ·theta, so one averaged draw with σ = 1 is enough.
        mean_draw = {"intercept": draws["intercept"].mean(keepdims=True), "log_sigma": np.zeros(1)}
        if "theta" in draws:
            sigma = np.exp(draws["log_sigma"][None])
            mean_draw["theta"] = sigma @ draws["theta"] / len(draws["theta"])
        cells, row_count = (
            (self.design.cells, self.n) if X is None else self.design.encode_new_rows(X)
        )
        return self.effects.compute_linear_predictor(mean_draw, cells, row_count)[0]

    def sample_prior(self, count: int, rng: np.random.Generator) -> Draws:
        g = self.effects.prior_scales**2 / rng.chisquare(1, (count, len(self.effects.sizes)))
        theta = rng.normal(0, np.sqrt(g[:, self.effects.ratio_indices]))
        draws = {"g": g, "theta": theta} | self.reference_prior.sample_variables(count, rng)
        return {name: draws[name] for name in self.layout.shapes}

    @cached_property
    def coefficients(self) -> dict[str, dict[str, float]]:
        """The intercept, each level's deviation from it, and each slope, in the data's units."""
        exact = self.exact()
        scalar_names = {"intercept": "intercept"}
        scalar_names |= {label: f"effect[{label}]" for label in self.effect_labels}
        summaries = {}
        for label, name in scalar_names.items():
            moments = exact.moments[name]
            low, high = exact.compute_interval(name)
            summaries[label] = {"mean": moments.mean, "sd": moments.sd, "low": low, "high": high}
        return summaries

    def describe_settings(self) -> dict[str, str]:
        effects = self.effects
        scales = self.scales
        right_side = " + ".join([self.name, *(f"({name})" for name in effects.random)])
        fixed_factors = [name for name in effects.factors if name in self.terms]
        terms_by_prior = {
            f"fixed factors, Cauchy scale {scales.fixed:.3g}": fixed_factors,
            f"covariates, Zellner-Siow scale {scales.covariate:.3g}": effects.slopes,
            f"random terms, Cauchy scale {scales.random:.3g}": effects.random,
        }
        return (
            {"rows": f"{self.n:,}", "formula": f"{self.design.formula.response} ~ {right_side}"}
            | {prior: ", ".join(names) for prior, names in terms_by_prior.items() if names}
            | {"the intercept and log σ": REFERENCE_PRIOR_DESCRIPTION}
        )

    def with_terms(self, terms: Sequence[str], scales: Scales | None = None) -> Self:
        """Return the model with only the fixed `terms`, and optionally other prior `scales`."""
        return self.from_design(self.design, terms, scales or self.scales, self.seed)

    def with_scaled_prior(self, factor: float) -> Self:
        scales = self.scales._replace(
            fixed=self.scales.fixed * factor, covariate=self.scales.covariate * factor
        )
        return self.with_terms(self.terms, scales)

    def with_observed(self, y: np.ndarray) -> Self:
        return self.from_state(self.get_state() | {"column_0": y})

    def get_state(self) -> dict[str, Any]:
        """Store the columns by position, with the response as `column_0`."""
        columns = self.design.columns
        arrays = {f"column_{index}": column.values for index, column in enumerate(columns.values())}
        return arrays | {
            "formula": self.design.formula.text,
            "levels": {name: column.levels for name, column in columns.items()},
            "terms": self.terms,
            "scales": [self.scales.fixed, self.scales.random, self.scales.covariate],
            "seed": self.seed,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        columns = {
            name: Column(state[f"column_{index}"], levels and tuple(levels))
            for index, (name, levels) in enumerate(state["levels"].items())
        }
        design = Design(parse_formula(state["formula"]), columns)
        return cls.from_design(design, state["terms"], Scales(*state["scales"]), state["seed"])


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(LinearEffects.example(), "linear_effects")
