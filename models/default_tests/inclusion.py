"""Inclusion Bayes factors: the models that contain a term against those that omit it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, logsumexp, softmax

from bayeszoo.inference.data.formula import Term
from bayeszoo.inference.utils.display import TextTable
from bayeszoo.inference.workflow.compare import BayesFactor, Comparison
from bayeszoo.inference.workflow.compare.table import FactorRow, FactorTable, Notation

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Inclusion(FactorTable, Mapping[str, BayesFactor]):
    """A mapping from term names to Bayes factors, which exports like `Comparison.table()`."""

    matched: bool

    def __getitem__(self, term: str) -> BayesFactor:
        return {row.name: row.factor for row in self.rows}[term]

    def __iter__(self) -> Iterator[str]:
        return (row.name for row in self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def _format_caption(self, notation: Notation) -> str:
        scope = "matched models, which differ in that term alone" if self.matched else "all models"
        return (
            f"Inclusion Bayes factors across {scope}. {notation.bf10} is the probability of "
            f"the data under those with the term over that under those without it, and "
            f"{notation.bf01} is its inverse. The error is their numerical standard error. "
            f"The prior and the posterior are the term's probability among these models."
        )

    def _format_cells(self, notation: Notation) -> TextTable:
        table = super()._format_cells(notation)
        headings = [
            "Term",
            f"{notation.bf10} (with over without)",
            f"{notation.bf01} (without over with)",
        ]
        return TextTable(headings + table.header[len(headings) :], table.rows)

    def to_pandas(self) -> pd.DataFrame:
        """Return the unrounded numbers, with "with <term>" and "without <term>" as the models."""
        frame = super().to_pandas()
        return frame.assign(model="with " + frame["model"], null="without " + frame["model"])


def compute_inclusion_factors(
    comparison: Comparison, terms: Sequence[Term], contains: np.ndarray, matched: bool
) -> Inclusion:
    """Compute the ratio of posterior to prior inclusion odds for each term that is not constant.

    Args:
        comparison: The comparison of all submodels.
        terms: The formula's fixed terms.
        contains: Whether each model contains each term, of shape (models, terms).
        matched: Whether to use only the models with all of the term's lower-order terms and none
            of its higher-order interactions.
    """
    evidences = comparison.evidences.values()
    errors = np.array([evidence.error for evidence in evidences])
    log_priors = np.log(list(comparison.prior.values()))
    log_joints = log_priors + np.array([evidence.log_evidence for evidence in evidences])
    rows = []
    for term, has_term in zip(terms, contains.T, strict=True):
        if has_term.all():
            continue
        is_eligible = np.ones(len(contains), bool)
        if matched:
            is_higher = [set(term.columns) < set(other.columns) for other in terms]
            is_lower = [set(term.columns) > set(other.columns) for other in terms]
            is_eligible = ~contains[:, is_higher].any(axis=1) & contains[:, is_lower].all(axis=1)
        included = is_eligible & has_term
        excluded = is_eligible & ~has_term
        log_prior_odds = logsumexp(log_priors[included]) - logsumexp(log_priors[excluded])
        log_posterior_odds = logsumexp(log_joints[included]) - logsumexp(log_joints[excluded])
        error = np.hypot(
            np.linalg.norm(softmax(log_joints[included]) * errors[included]),
            np.linalg.norm(softmax(log_joints[excluded]) * errors[excluded]),
        )
        factor = BayesFactor(float(log_posterior_odds - log_prior_odds), float(error))
        posterior = float(expit(log_posterior_odds))
        posterior_error = posterior * (1 - posterior) * error
        rows.append(FactorRow(term.name, factor, expit(log_prior_odds), posterior, posterior_error))
    return Inclusion(null="", rows=rows, model_count=len(rows), matched=matched)
