"""Detect random slopes that a formula omits, by F tests.

A model without them treats each participant's rows as independent, and overstates the effect.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from bayeszoo.inference.data.formula import Term
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.anova.design import Design
from bayeszoo.inference.families.anova.problem import Scales, Submodel

FAMILYWISE_ERROR_RATE = 0.01  # with Bonferroni's correction over the candidate slopes
LEAST_SQUARES_LOG_G = 12.0  # so large that shrinkage is negligible


class LeastSquaresFit(NamedTuple):
    """The rank of the centred design matrix, and the residual fraction of the sum of squares."""

    rank: int
    residual_squares: float


def describe_missing_slopes(design: Design) -> list[str]:
    """Return a warning for each random slope that `design` omits and an F test detects."""
    candidates = list(_iterate_candidate_slopes(design))
    if not candidates:
        return []
    reduced = _fit_least_squares(design)
    p_values = {}
    for slope in candidates:
        formula = design.formula._replace(random=(*design.formula.random, slope))
        try:
            extended = _fit_least_squares(Design(formula, design.columns))
        except InputError:  # the slope is confounded with the residuals, or exceeds a size limit
            continue
        slope_dof = extended.rank - reduced.rank
        residual_dof = design.n - 1 - extended.rank
        if slope_dof > 0 and residual_dof > 0:
            squares_ratio = reduced.residual_squares / extended.residual_squares
            f_statistic = (squares_ratio - 1) * residual_dof / slope_dof
            p_values[slope] = fdtrc(slope_dof, residual_dof, f_statistic)
    return [
        f"The effect of {':'.join(slope.columns)} varies with {':'.join(slope.groups)} (F test, "
        f"p = {p_value:.1g}), which the formula leaves out, so the evidence for it may be "
        f"overstated; add ({slope.name})."
        for slope, p_value in p_values.items()
        if p_value < FAMILYWISE_ERROR_RATE / len(p_values)
    ]


def _iterate_candidate_slopes(design: Design) -> Iterator[Term]:
    """Yield a random slope for each fixed term that varies within a grouping and has none there."""
    random_terms = design.formula.random
    existing = {(frozenset(term.columns), frozenset(term.groups)) for term in random_terms}
    for grouping, term_name in {term.groups: term.name for term in random_terms}.items():
        group_indices = design.cells[term_name].group
        _, first_rows = np.unique(group_indices, return_index=True)
        varying_names = {
            name
            for name, column in design.columns.items()
            if (column.values != column.values[first_rows[group_indices]]).any()
        }
        for term in design.formula.fixed:
            has_slope = (frozenset(term.columns), frozenset(grouping)) in existing
            if varying_names >= set(term.columns) and not has_slope:
                yield Term(f"{term.name}|{':'.join(grouping)}", term.columns, grouping)


def _fit_least_squares(design: Design) -> LeastSquaresFit:
    """Fit all terms of `design`. The rank is the slope of the log determinant in log g."""
    submodel = Submodel(design, [term.name for term in design.formula.fixed], Scales())
    log_g = LEAST_SQUARES_LOG_G + np.outer([0, 1], np.ones(len(submodel.sizes)))
    terms = submodel.compute_likelihood_terms(log_g)
    rank = round(terms.log_determinant[1] - terms.log_determinant[0])
    return LeastSquaresFit(rank, float(np.exp(terms.log_squares[1])))
