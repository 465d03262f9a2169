"""The posterior probabilities of class overlap and of flipped labels, from their evidences."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bayeszoo.inference.errors import EvidenceError

MODEL_TITLES = {
    "logistic": "logistic regression",
    "ranked_logistic": "logistic regression on the features' ranks",
    "line": "Neal's line",
    "noisy_logistic": "logistic regression with label noise",
}
PRIOR_PROBABILITIES = (0.9, 0.1)
"""Of overlap and of flipped labels. Reporting a label as wrong should require evidence."""
LOG_PRIOR_ODDS = np.log(PRIOR_PROBABILITIES[0] / PRIOR_PROBABILITIES[1])
MIN_PROBABILITY = 0.01
"""A model with a lower posterior probability is dropped from the average."""
DECISIVE_LOG_ODDS = -np.log(MIN_PROBABILITY / (1 - MIN_PROBABILITY))


class CandidateEvidence(NamedTuple):
    """A candidate model's log evidence. Saved fits store these fields by position.

    `kind` is "estimate", the bound "at most" or "at least", or "rough" for an estimate that failed
    its diagnostics. Only an "estimate" has the last three fields.
    """

    kind: str
    log_evidence: float
    error: float | None = None
    accuracy: float | None = None
    accuracy_error: float | None = None


class AverageEvidence(NamedTuple):
    """The log evidence and the mean log likelihood of the average, with standard errors."""

    log_evidence: float
    error: float
    accuracy: float
    accuracy_error: float


@dataclass(frozen=True)
class ModelWeights:
    """`evidences` contains the model of overlap, and then the model of flipped labels.

    `no_boundary` is whether the line is no better than treating the whole minority class as
    flipped. That shows only that the features are uninformative, so the line gets probability 0.
    """

    evidences: dict[str, CandidateEvidence]
    no_boundary: bool = False

    @cached_property
    def _log_joints(self) -> np.ndarray:
        """Log prior probability plus log evidence, for each model."""
        log_evidences = [evidence.log_evidence for evidence in self.evidences.values()]
        return np.log(PRIOR_PROBABILITIES) + log_evidences

    @cached_property
    def probabilities(self) -> dict[str, float]:
        """The posterior probabilities, renormalized without those below MIN_PROBABILITY."""
        weights = np.array([1.0, 0.0]) if self.no_boundary else softmax(self._log_joints)
        weights[weights < MIN_PROBABILITY] = 0
        return dict(zip(self.evidences, (weights / weights.sum()).tolist(), strict=True))

    @property
    def favoured(self) -> str:
        """The name of the most probable model."""
        return max(self.probabilities, key=self.probabilities.__getitem__)

    def combine_evidences(self) -> AverageEvidence:
        """Sum the estimated evidences. Raise EvidenceError if a mere bound is not negligible."""
        evidences = self.evidences.values()
        is_estimate = np.array([evidence.kind == "estimate" for evidence in evidences])
        log_evidence = logsumexp(self._log_joints[is_estimate]) if is_estimate.any() else -np.inf
        ranking = sorted(zip(self._log_joints, self.evidences, strict=True), reverse=True)
        for log_joint, name in ranking:
            evidence = self.evidences[name]
            if evidence.kind != "estimate" and log_joint > log_evidence - DECISIVE_LOG_ODDS:
                raise EvidenceError(
                    f"that of {MODEL_TITLES[name]} was needed only as a bound ({evidence.kind} "
                    f"{evidence.log_evidence:.1f}); to estimate it, fit that model alone (--model)"
                )
        weights = np.exp(self._log_joints - log_evidence)
        estimates = [
            (evidence.error, evidence.accuracy, evidence.accuracy_error)
            for evidence in evidences
            if evidence.kind == "estimate"
        ]
        errors, accuracies, accuracy_errors = weights[is_estimate] * np.array(estimates).T
        error = np.linalg.norm([*errors, *weights[~is_estimate] / 2])
        accuracy_error = np.linalg.norm(accuracy_errors)
        return AverageEvidence(log_evidence, float(error), accuracies.sum(), float(accuracy_error))
