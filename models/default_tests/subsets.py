"""`bz.all_subsets`: every submodel of a formula, against the one with no fixed term."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeszoo.inference.data.formula import Term
from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.anova.problem import Scales
from bayeszoo.inference.workflow.compare.methods import join_phrases
from bayeszoo.inference.workflow.compare.table import FactorTable
from bayeszoo.models.default_tests.inclusion import Inclusion, compute_inclusion_factors
from bayeszoo.models.default_tests.result import DefaultTest
from bayeszoo.models.default_tests.slopes import describe_missing_slopes
from bayeszoo.models.linear_effects import LinearEffects

DEFAULT_SCALES = Scales()
MAX_REGRESSION_MODELS = 2**15  # each has one g, which takes a one-dimensional quadrature
MAX_FACTOR_MODELS = 2**11  # each may have several g, which take importance sampling


class AllSubsetsResult(DefaultTest):
    """The result of `bz.all_subsets`: a Comparison that also has `inclusion()`."""

    def inclusion(self, matched: bool = False) -> Inclusion:
        """Compute each term's Bayes factor: the models with it against those without it.

        Args:
            matched: Use only pairs of models that differ in the term alone. An interaction then
                has no influence on the Bayes factors of its main effects.

        Returns:
            A mapping from a term's name to its BayesFactor, with `to_markdown()`, `to_latex()`,
            `to_csv()`, `to_pandas()` and `save(path)`.
        """
        terms = self.models[self.null].design.formula.fixed
        contains = np.array(
            [[term.name in model.terms for term in terms] for model in self.models.values()]
        )
        return compute_inclusion_factors(self, terms, contains, matched)

    @property
    def term_tables(self) -> list[FactorTable]:
        """Inclusion factors across all models and, with an interaction, across matched models."""
        tables: list[FactorTable] = [self.inclusion()]
        if any(len(term.columns) > 1 for term in self.models[self.null].design.formula.fixed):
            tables.append(self.inclusion(matched=True))
        return tables

    @property
    def headline(self) -> str:
        return f"{super().headline} {self.models[self.null].design.column_description}"


def all_subsets(
    formula: str,
    table: Any,
    *,
    keep: Sequence[str] = (),
    fixed_scale: float = DEFAULT_SCALES.fixed,
    random_scale: float = DEFAULT_SCALES.random,
    covariate_scale: float = DEFAULT_SCALES.covariate,
    seed: int = 0,
) -> AllSubsetsResult:
    """Compute default Bayes factors for a regression, an ANOVA or a repeated-measures design.

    It compares every subset of the formula's fixed terms in which each interaction has its
    lower-order terms. Random terms are in every model. The limit is 32,768 models of covariates
    alone, and 2,048 with factors or random terms.

    Args:
        formula: Such as "y ~ a * b + x + (1|id)". Text is a factor, and so is C(column); numbers
            are a covariate. "y ~ ." takes every other column.
        table: A data frame, or a dict of columns.
        keep: Fixed terms to keep in every model, the null included.
        fixed_scale, random_scale, covariate_scale, seed: As in `bz.LinearEffects`.

    Returns:
        A Comparison, with `table()`, `inclusion()` and `methods()`. A model's name is its fixed
        terms, as in "a + b + a:b", and the one with none is "1".

    >>> table = {"y": [4, 5, 7, 6, 9, 11, 10, 12], "a": list("ppppqqqq"), "b": list("uvuvuvuv")}
    >>> result = bz.all_subsets("y ~ a * b", table)
    >>> result.best, round(result.inclusion(matched=True)["a"].value)
    ('a', 20)
    """
    full_model = LinearEffects(
        formula,
        table,
        fixed_scale=fixed_scale,
        random_scale=random_scale,
        covariate_scale=covariate_scale,
        seed=seed,
    )
    terms = full_model.design.formula.fixed
    max_models = MAX_FACTOR_MODELS if full_model.effects.factors else MAX_REGRESSION_MODELS
    subsets = _enumerate_subsets(terms, _resolve_required_terms(terms, keep), max_models)
    models = [
        full_model.with_terms([term.name for term in terms if term in subset]) for subset in subsets
    ]
    full_model.exact()  # fail early: if any submodel fits exactly, the full model does
    models[-1] = full_model
    null_model = models[0]
    notes = tuple(describe_missing_slopes(full_model.design))
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return AllSubsetsResult.from_models(
        {model.name: model for model in models},
        full_model.seed,
        null=null_model.name,
        title=f"Effects on {full_model.design.formula.response}",
        prior_text=_describe_priors(full_model, null_model.terms),
        notes=notes,
    )


def _resolve_required_terms(terms: Sequence[Term], keep: Sequence[str]) -> frozenset[Term]:
    """Return the `terms` named in `keep`, with the lower-order terms of any interaction."""
    terms_by_name = {term.name: term for term in terms}
    names = [keep] if isinstance(keep, str) else keep
    unknown_names = [name for name in names if name not in terms_by_name]
    if unknown_names:
        raise InputError(
            f"cannot keep {format_values(unknown_names)}: "
            f"the terms are {format_values(list(terms_by_name), 50)}"
        )
    required_terms = frozenset(
        term
        for term in terms
        if any(set(term.columns) <= set(terms_by_name[name].columns) for name in names)
    )
    if len(required_terms) == len(terms):
        raise InputError("the formula has no fixed term to test")
    return required_terms


def _enumerate_subsets(
    terms: Sequence[Term], required_terms: frozenset[Term], max_models: int
) -> list[frozenset[Term]]:
    """List the subsets of `terms` that contain `required_terms` and respect marginality.

    The null is first and the full model last. Raise InputError beyond `max_models` subsets.
    """
    subsets = [required_terms]
    optional_terms = [term for term in terms if term not in required_terms]
    for term in sorted(optional_terms, key=lambda term: len(term.columns)):
        lower_order_terms = {other for other in terms if set(other.columns) < set(term.columns)}
        subsets += [subset | {term} for subset in subsets if lower_order_terms <= subset]
        if len(subsets) > max_models:
            raise InputError(
                f"these {len(terms):,} terms make too many models: the limit is "
                f"{MAX_REGRESSION_MODELS:,} of covariates alone, and {MAX_FACTOR_MODELS:,} with "
                f"factors or random terms; drop some terms, or keep some in every model"
            )
    return subsets


def _describe_priors(full_model: LinearEffects, required_names: list[str]) -> str:
    """Describe the submodels of `full_model`, which all contain the terms in `required_names`."""
    submodel = full_model.effects
    scales = full_model.scales
    random_names = [f"({name})" for name in submodel.random]
    factor_names = [name for name in submodel.factors if name in full_model.terms]
    common_terms = join_phrases(["an intercept", *required_names, *random_names])
    sentences = [
        f"They are the Gaussian linear models of {full_model.n:,} values of "
        f"{full_model.design.formula.response} on the subsets of {full_model.name} in which an "
        f"interaction comes with its lower terms. Every model had {common_terms}."
    ]
    if factor_names:
        sentences.append(
            f"The effects of {join_phrases(factor_names)} summed to zero, and had the multivariate "
            f"Cauchy prior of Rouder et al. (2012) with scale {scales.fixed:.3g}, independently "
            f"for each term."
        )
    if submodel.slopes:
        sentences.append(
            f"The slopes of {join_phrases(submodel.slopes)} had the Zellner-Siow prior (Liang et "
            f"al. 2008) with scale {scales.covariate:.3g}."
        )
    if random_names:
        sentences.append(
            f"The random effects {join_phrases(random_names)} had a multivariate Cauchy prior with "
            f"scale {scales.random:.3g}, independently for each term."
        )
    sentences.append(
        "Scales are in units of the residual sd, which with the intercept had Jeffreys' prior."
    )
    return " ".join(sentences)
