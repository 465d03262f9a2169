"""The evidences of a sequence of models that differ in a prior, from the draws of a few anchors.

Two anchors' draws are a sample from the equal mixture of their posteriors, whose density is known.
That is the importance proposal for each model between them (Hesterberg 1995).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from pytensor.graph.basic import equal_computations
from scipy.special import logsumexp, softmax

from bayeszoo.inference.core.results import Evidence, Potentials
from bayeszoo.inference.general.estimator import GraphEstimator, use_estimator_settings
from bayeszoo.inference.general.integral import DEFAULT_TARGET_ERROR
from bayeszoo.inference.general.space.supplied_draws import read_chains
from bayeszoo.inference.utils.progress import track_progress
from bayeszoo.inference.workflow.user_model import UserModel

REWEIGHTING_METHOD = "reweighting the draws under neighbouring priors"


class JointDensity:
    """The prior times the likelihood of `model`, in unconstrained coordinates.

    Attributes:
        signature: The variables and the number of density terms. Models with equal signatures
            can be evaluated at each other's draws.
        log_prior_mass: The prior's log normalizing constant, or None if it is unknown.
    """

    def __init__(self, model: UserModel, potentials: Potentials) -> None:
        self.model = model
        with model.graph.snapshot.restore_data():
            self.estimator = GraphEstimator(model.pymc, potentials, improper=model.improper)
        self.target = self.estimator.interpreted.target
        blocks = self.estimator.space.blocks
        variables = [(block.name, block.shape, block.discrete) for block in blocks]
        self.signature = (variables, len(self.estimator.likelihood_mask))
        log_masses: list[Any] = [block.log_mass for block in blocks]
        is_known = bool(blocks) and None not in log_masses and not self.estimator.prior_potentials
        self.log_prior_mass = sum(log_masses) if is_known else None

    def has_same_graph(self, other: JointDensity) -> bool:
        """Return whether `other` computes the same density."""
        density = self.target.density
        other_density = other.target.density
        return self.signature == other.signature and equal_computations(
            density.graphs, other_density.graphs, density.inputs, other_density.inputs
        )

    def evaluate_terms(self, points: np.ndarray) -> np.ndarray:
        """Return the terms of the normalized log density at `points`; shape (points, terms)."""
        evaluation = self.target.evaluate_points(points)
        terms = evaluation.terms
        is_outside_support = np.isfinite(terms).all(axis=1) & (evaluation.log_density == -np.inf)
        terms[is_outside_support, 0] = -np.inf
        terms[:, 0] -= self.log_prior_mass
        return terms


class Anchor:
    """A model whose `evidence` was estimated directly, and whose draws are reweighted."""

    def __init__(self, joint: JointDensity, evidence: Evidence) -> None:
        self.joint = joint
        self.evidence = evidence

    @cached_property
    def chains(self) -> np.ndarray:
        """The unconstrained posterior draws, of shape (chains, draws, dimension)."""
        idata = self.joint.model.to_graph_variables(self.evidence.draws())
        chains = read_chains(self.joint.estimator.space, {}, idata)
        return np.array([self.joint.target.encode_values(values) for values in chains])

    def compute_log_ratios(self, points: np.ndarray, other_terms: np.ndarray) -> np.ndarray:
        """Return the log of this posterior over the density with `other_terms`, at `points`.

        Equal terms cancel exactly, even if they are very large or infinite.
        """
        terms = self.joint.evaluate_terms(points)
        differences = np.where(terms == other_terms, 0, terms - other_terms)
        return differences.sum(axis=1) - self.evidence.log_evidence


class WeightedSample(NamedTuple):
    """Values at each point. `responsibilities` has a row for each of the two anchors."""

    log_weights: np.ndarray
    responsibilities: np.ndarray
    log_likelihoods: np.ndarray


class MeanEstimate(NamedTuple):
    """A Monte Carlo mean and its standard error."""

    mean: float
    error: float


def estimate_evidence_sequence(
    models: Sequence[UserModel],
    potentials: Sequence[Potentials],
    estimate_evidence: Callable[[int], Evidence],
    target_error: float | None,
    rng: np.random.Generator,
) -> list[Evidence]:
    """Return the evidence of each of `models`, by reweighting where that meets `target_error`.

    `estimate_evidence(index)` is called for the first and the last model, and then for the median
    of the failures in any interval between two anchors.
    """

    def estimate_directly(index: int) -> Evidence:
        with models[index].graph.snapshot.restore_data():
            return estimate_evidence(index)

    def sample_posterior(index: int) -> Any:
        return estimate_directly(index).draws()

    evidences = {0: estimate_directly(0)}
    pairs = track_progress(zip(models, potentials, strict=True), "Reading the models", len(models))
    joints = [JointDensity(model, model_potentials) for model, model_potentials in pairs]
    if all(map(joints[0].has_same_graph, joints[1:])):
        return [evidences[0]] * len(models)

    last_index = len(models) - 1
    evidences[last_index] = estimate_directly(last_index)
    anchors = {index: Anchor(joints[index], evidence) for index, evidence in evidences.items()}
    intervals = [(0, last_index)]
    for low, high in intervals:  # a queue, which the loop extends
        for index in set(range(low, high)) - set(evidences):
            estimate = reweight_evidence(joints[index], anchors[low], anchors[high], rng)
            if estimate and estimate.error <= (target_error or DEFAULT_TARGET_ERROR):
                evidences[index] = replace(estimate, draws=partial(sample_posterior, index))
        failed_indices = sorted(set(range(low, high)) - set(evidences))
        if failed_indices:
            middle = failed_indices[len(failed_indices) // 2]
            evidences[middle] = estimate_directly(middle)
            anchors[middle] = Anchor(joints[middle], evidences[middle])
            intervals += [(low, middle), (middle, high)]
    return [evidences[index] for index in range(len(models))]


@use_estimator_settings()
def reweight_evidence(
    joint: JointDensity, low: Anchor, high: Anchor, rng: np.random.Generator
) -> Evidence | None:
    """Estimate the evidence of `joint` by importance sampling from the anchors `low` and `high`.

    Return None if the models are incompatible. The caller must replace the result's `draws`, which
    are those of `low`.
    """
    if any(
        density.log_prior_mass is None or density.signature != joint.signature
        for density in (joint, low.joint, high.joint)
    ):
        return None
    anchors = (low, high)
    samples = [
        _compute_weights(joint, anchors, np.concatenate(anchor.chains)) for anchor in anchors
    ]
    log_evidence = logsumexp(
        [logsumexp(sample.log_weights, b=0.5 / len(sample.log_weights)) for sample in samples]
    )
    has_finite_likelihood = all(np.isfinite(sample.log_likelihoods).all() for sample in samples)
    if not np.isfinite(log_evidence) or not has_finite_likelihood:
        return None
    weights = [np.exp(sample.log_weights - log_evidence) for sample in samples]
    weighted_samples = list(zip(samples, weights, strict=True))

    # An unsampled region may contain about one draw's mass, at the maximum weight. Prior draws
    # search for that weight, which does not depend on a shared likelihood.
    prior_points = joint.estimator.interpreted.point_sampler.draw_prior_points(joint.target, rng)
    all_samples = [_compute_weights(joint, anchors, prior_points), *samples]
    max_log_weight = np.nanmax(np.concatenate([sample.log_weights for sample in all_samples]))
    unseen_error = float(np.exp(max_log_weight - log_evidence) / sum(map(len, weights)))

    # The anchors share a seed, so their errors add linearly.
    anchor_fractions = sum(
        sample.responsibilities @ weight / len(weight) / 2 for sample, weight in weighted_samples
    )
    anchor_error = anchor_fractions @ np.array([low.evidence.error, high.evidence.error])

    chain_count = len(low.chains)
    sampling_error = _estimate_mixture_mean(weights, chain_count).error
    weighted_likelihoods = [weight * sample.log_likelihoods for sample, weight in weighted_samples]
    accuracy = _estimate_mixture_mean(weighted_likelihoods, chain_count).mean
    residuals = [
        weight * (sample.log_likelihoods - accuracy) for sample, weight in weighted_samples
    ]
    return replace(
        low.evidence,
        log_evidence=float(log_evidence),
        error=float(np.hypot.reduce([sampling_error, anchor_error, unseen_error])),
        method=REWEIGHTING_METHOD,
        accuracy=float(accuracy),
        accuracy_error=_estimate_mixture_mean(residuals, chain_count).error,
        notes=joint.estimator.notes + joint.model.notes,
        unseen_error=unseen_error,
    )


def _compute_weights(
    joint: JointDensity, anchors: Sequence[Anchor], points: np.ndarray
) -> WeightedSample:
    """Weight `points` by `joint` over the equal mixture of the two `anchors`' posteriors."""
    terms = joint.evaluate_terms(points)
    log_ratios = np.array([anchor.compute_log_ratios(points, terms) for anchor in anchors])
    return WeightedSample(
        log_weights=-logsumexp(log_ratios, axis=0, b=0.5),
        responsibilities=softmax(log_ratios, axis=0),
        log_likelihoods=terms[:, joint.estimator.likelihood_mask > 0].sum(axis=1),
    )


def _estimate_mixture_mean(samples: list[np.ndarray], chain_count: int) -> MeanEstimate:
    """Average the means of two `samples`, each the concatenation of `chain_count` chains."""
    errors = [
        array_stats.mcse(sample.reshape(chain_count, -1), chain_axis=0, draw_axis=1)
        for sample in samples
    ]
    return MeanEstimate(sum(sample.mean() for sample in samples) / 2, float(np.hypot(*errors) / 2))
