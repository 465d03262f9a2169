"""Selection of one model of overlap and one of flipped labels, using bounds where they suffice."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.core.model import Model
from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.utils.arguments import create_rng
from bayeszoo.inference.workflow.evidence import evidence
from bayeszoo.models.averaging.weights import (
    DECISIVE_LOG_ODDS,
    LOG_PRIOR_ODDS,
    CandidateEvidence,
    ModelWeights,
)
from bayeszoo.models.logistic_classifier import LogisticClassifier
from bayeszoo.models.noisy_classifier import NoisyClassifier

LINE_TARGET_ERROR = 0.25
"""In nats. It changes a posterior probability by at most 0.06."""
MAX_FAST_TEMPERING_SIZE = 20_000
"""In rows × features. Above it, a decisive lower bound replaces the line's estimate."""


class FlipModelBounds(NamedTuple):
    """Cheap bounds on the log evidence of the model of flipped labels, and its cached estimator.

    Attributes:
        no_boundary_threshold: The log evidence below which the model has found no boundary.
        is_expensive: Whether `estimate_evidence` is slow.
        log_likelihood: That of a well-fitting boundary.
    """

    estimate_evidence: Callable[[], CandidateEvidence]
    lower_bound: float
    upper_bound: float = np.inf
    no_boundary_threshold: float = -np.inf
    is_expensive: bool = False
    log_likelihood: float = np.inf

    def resolve_evidence(self, break_even: float) -> CandidateEvidence:
        """Return a bound if it is decisive against the log evidence `break_even`, else estimate."""
        if self.upper_bound < break_even - DECISIVE_LOG_ODDS:
            return CandidateEvidence("at most", self.upper_bound)
        decisive_threshold = max(break_even + DECISIVE_LOG_ODDS, self.no_boundary_threshold)
        if self.is_expensive and self.lower_bound > decisive_threshold:
            return CandidateEvidence("at least", self.lower_bound)
        return self.estimate_evidence()


def estimate_model_weights(candidates: Mapping[str, Any], seed: int) -> ModelWeights:
    """Compare logistic regression with the model of flipped labels, among `candidates` by name.

    If flipped labels are favoured, two candidates that flag fewer labels are tried as well:
    logistic regression on ranks for the overlap, and noisy logistic regression for the line.
    """
    noisy_logistic = candidates["noisy_logistic"]
    if "line" in candidates:
        flip_name = "line"
        bounds = _compute_line_bounds(candidates["line"], candidates["logistic"], seed)
    else:
        flip_name = "noisy_logistic"
        estimator = cache(partial(_estimate_logistic_evidence, noisy_logistic, seed))
        bounds = FlipModelBounds(estimator, noisy_logistic.coordinates.elbo)

    def compare_with_flip_model(name: str, overlap: CandidateEvidence) -> ModelWeights:
        flips = bounds.resolve_evidence(overlap.log_evidence + LOG_PRIOR_ODDS)
        no_boundary = flips.kind != "at most" and flips.log_evidence < bounds.no_boundary_threshold
        return ModelWeights({name: overlap, flip_name: flips}, bool(no_boundary))

    overlap_name = "logistic"
    overlap = _resolve_overlap_evidence(candidates["logistic"], bounds.lower_bound, seed)
    weights = compare_with_flip_model(overlap_name, overlap)
    if weights.favoured == flip_name:  # skewed features also put rows far on the wrong side
        flip_log_evidence = weights.evidences[flip_name].log_evidence
        ranked = _resolve_overlap_evidence(candidates["ranked_logistic"], flip_log_evidence, seed)
        if ranked.kind != "at most" and ranked.log_evidence > overlap.log_evidence:
            overlap_name = "ranked_logistic"
            overlap = ranked
            weights = compare_with_flip_model(overlap_name, overlap)
    if weights.favoured == "line" and _is_soft_boundary_better(noisy_logistic, bounds):
        soft_boundary = _estimate_logistic_evidence(noisy_logistic, seed)
        if soft_boundary.log_evidence > weights.evidences["line"].log_evidence:
            return ModelWeights({overlap_name: overlap, "noisy_logistic": soft_boundary})
    return weights


def _is_soft_boundary_better(model: LogisticClassifier, line_bounds: FlipModelBounds) -> bool:
    """Test whether `model` improves on the line's log likelihood by more than overfitting would."""
    max_log_likelihood = model.problem.maximum_likelihood.log_likelihood
    return (
        max_log_likelihood - line_bounds.log_likelihood
        > model.problem.parameter_count + DECISIVE_LOG_ODDS
    )


def _resolve_overlap_evidence(
    model: LogisticClassifier, flip_log_evidence: float, seed: int
) -> CandidateEvidence:
    """Estimate the evidence, unless its upper bound, the maximum likelihood, is decisively low."""
    max_log_likelihood = model.problem.maximum_likelihood.log_likelihood
    if max_log_likelihood + LOG_PRIOR_ODDS < flip_log_evidence - DECISIVE_LOG_ODDS:
        return CandidateEvidence("at most", max_log_likelihood)
    return _estimate_logistic_evidence(model, seed)


def _estimate_logistic_evidence(model: LogisticClassifier, seed: int) -> CandidateEvidence:
    return _estimate_evidence(model, seed, lower_bound=model.coordinates.elbo)


def _estimate_evidence(
    model: Model, seed: int, lower_bound: float, target_error: float | None = None
) -> CandidateEvidence:
    """Estimate the evidence. A failed estimate is marked "rough" and clipped at `lower_bound`."""
    try:
        result = evidence(model, seed=seed, target_error=target_error)
    except EvidenceError as error:  # the estimate is still unbiased, so it is rarely far too high
        log_evidence = np.fmax(lower_bound, error.estimate or lower_bound)
        return CandidateEvidence("rough", float(log_evidence))
    return CandidateEvidence(
        "estimate",
        float(result.log_evidence),
        float(result.error),
        float(result.accuracy),
        float(result.accuracy_error),
    )


def _compute_line_bounds(
    line: NoisyClassifier, logistic: LogisticClassifier, seed: int
) -> FlipModelBounds:
    """Bound the log evidence of `line`, starting the search from the fit of `logistic`."""
    minority_count = np.bincount(line.observed(), minlength=2).min()
    no_boundary_threshold = float(
        line.problem.compute_collapsed_log_likelihood(np.array(minority_count))
    )
    if exact := line.find_exact():
        lower_bound = exact.log_evidence
        upper_bound = np.inf
        log_likelihood = exact.accuracy
        is_expensive = False
    else:
        from bayeszoo.inference.families.hyperplane.evidence.bounds import compute_evidence_bounds

        coefficients = logistic.problem.maximum_likelihood.parameters
        lower_bound, upper_bound = compute_evidence_bounds(
            line.sampler, coefficients, create_rng(seed)
        )
        log_likelihood = upper_bound
        is_expensive = line.n * line.data.dimension > MAX_FAST_TEMPERING_SIZE
    estimator = cache(partial(_estimate_evidence, line, seed, lower_bound, LINE_TARGET_ERROR))
    return FlipModelBounds(
        estimator, lower_bound, upper_bound, no_boundary_threshold, is_expensive, log_likelihood
    )
