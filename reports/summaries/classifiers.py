"""The summaries of the linear and the probit classifiers."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

from bayeszoo.inference.core.model import Posterior, Summary
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.models.unions import LinearClassifier, ProbitClassifier, WeightedClassifier

if TYPE_CHECKING:
    from bayeszoo.models.logistic_classifier import LogisticClassifier
    from bayeszoo.models.noisy_classifier import NoisyClassifier

MAX_LISTED_FEATURES = 3
MIN_RELATIVE_WEIGHT = 0.4
"""A listed feature's weight exceeds this fraction of the root-mean-square weight."""
MIN_MEAN_NORMAL_LENGTH = 0.7
"""The mean of the unit normal is shorter than this when its direction is uncertain."""
MIN_WEIGHT_Z_SCORE = 2
"""A logistic weight is reported if its mean is this many posterior sds from 0."""


def summarize_hard_classifier(posterior: Posterior[LinearClassifier]) -> Summary:
    """Report the direction of the posterior mean of the hyperplane's normal."""
    model = posterior.model
    normal = np.array([posterior.moments[f"normal[{name}]"].mean for name in model.features])
    has_direction = bool(np.linalg.norm(normal) > MIN_MEAN_NORMAL_LENGTH)
    metrics = {
        "positive": model.positive,
        "features": model.features,
        "normal_mean": normal.tolist(),
    }
    return Summary(_describe_direction(model, normal, has_direction), metrics)


def summarize_noisy_classifier(posterior: Posterior[NoisyClassifier]) -> Summary:
    """Report the hyperplane's direction and the label noise."""
    summary = summarize_hard_classifier(posterior)
    return _append_label_noise(summary, posterior, posterior.model.epsilon)


def summarize_logistic_classifier(posterior: Posterior[LogisticClassifier]) -> Summary:
    """Report the features with the largest weights, and the label noise."""
    model = posterior.model
    weight_moments = [moments for name, moments in posterior.moments.items() if "weights[" in name]
    means = np.array([moments.mean for moments in weight_moments])
    sds = np.array([moments.sd for moments in weight_moments])
    class_count = len(model.classes)
    metrics: dict[str, Any] = {"features": model.features}
    if class_count == 2:
        is_nonzero = np.abs(means) > MIN_WEIGHT_Z_SCORE * sds
        sentence = _describe_direction(model, means * is_nonzero, bool(is_nonzero.any()))
        metrics["positive"] = model.positive
    else:
        means = means.reshape(-1, class_count)
        top_indices = np.argsort(-np.linalg.norm(means, axis=1))[:MAX_LISTED_FEATURES]
        names = " and ".join(model.features[index] for index in top_indices)
        sentence = f"The {class_count} classes differ most in their weights on {names}."
        metrics["classes"] = model.classes
    metrics["weights_mean"] = means.tolist()
    return _append_label_noise(Summary(sentence, metrics), posterior, model.epsilon)


def summarize_probit_classifier(posterior: Posterior[ProbitClassifier]) -> Summary:
    """Report the training accuracy, on a subsample if there are many rows."""
    model = posterior.model
    rows = subsample_rows(model.n)
    if exact := model.find_exact():
        probabilities = exact.predict(model.data.raw[rows])
    else:
        probabilities = ndtr(model.prior.compute_latent(posterior.thin_draws(), rows)).mean(axis=0)
    correct_count = int(np.sum((probabilities > 0.5) == model.observed(rows)))
    sample = f"the {model.n:,}" if len(rows) == model.n else f"a random {len(rows):,} of the"
    sentence = (
        f"The fitted probability of “{model.positive}” is on the side of the label in "
        f"{correct_count:,} of {sample} rows. New rows will usually agree less often."
    )
    metrics = {
        "positive": model.positive,
        "features": model.features,
        "training_agreement": correct_count / len(rows),
    }
    return Summary(sentence, metrics)


def _describe_direction(model: WeightedClassifier, weights: np.ndarray, has_direction: bool) -> str:
    """Name the features with the largest `weights` for the positive class, if `has_direction`."""
    min_weight = MIN_RELATIVE_WEIGHT * np.sqrt(np.mean(weights**2))
    phrases = [
        _describe_feature(model, model.features[index], weights[index] > 0)
        for index in np.argsort(-np.abs(weights))[:MAX_LISTED_FEATURES]
        if abs(weights[index]) > min_weight
    ]
    if phrases and has_direction:
        return f"The label “{model.positive}” goes with {' and '.join(phrases)}."
    return f"The data favour no one direction for the label “{model.positive}”."


def _describe_feature(model: WeightedClassifier, feature: str, is_increasing: bool) -> str:
    """Describe a change in a numeric feature, or in an indicator such as sex=male."""
    if feature in model.data.input_columns:
        return f"{'higher' if is_increasing else 'lower'} {feature}"
    return feature if is_increasing else f"not {feature}"


def _append_label_noise(
    summary: Summary, posterior: Posterior, fixed_epsilon: float | None
) -> Summary:
    """Extend `summary` by the posterior of ε, or by only a metric if ε is fixed."""
    if fixed_epsilon is not None:
        return Summary(summary.sentence, summary.metrics | {"epsilon_mean": fixed_epsilon})
    epsilon = posterior.moments["epsilon"]
    sentence = (
        f"{summary.sentence} The chance that a label is flipped is "
        f"{100 * epsilon.mean:.3g}% ± {100 * epsilon.sd:.2g}%."
    )
    metrics = {"epsilon_mean": epsilon.mean, "epsilon_sd": epsilon.sd}
    return Summary(sentence, summary.metrics | metrics)
