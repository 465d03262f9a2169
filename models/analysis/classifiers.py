"""Analyses of a fitted linear classifier: suspect labels, and coefficients."""

from typing import Any, TypeIs

import numpy as np
import pandas as pd

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import validate_real
from bayeszoo.models.likelihoods.base import LinearLabelLikelihood
from bayeszoo.models.unions import WeightedClassifier

MAX_SUSPECT_DRAWS = 4000
"""Each draw is evaluated at every row."""
MAX_COEFFICIENT_DRAWS = 20_000
PROBABILITY_DECIMALS = 12
"""Rounding makes probabilities that differ only by floating-point error tie."""


def suspects(fit: Posterior) -> pd.DataFrame:
    """Rank the rows by how likely their labels are to be wrong.

    Args:
        fit: A fit, or the exact posterior, of Neal's classifier, a logistic or an averaged one.

    Returns:
        A data frame, indexed by row from 0. `p_flipped` is the posterior probability that the
        label is not the true class. Ties go by `margin`, which is negative on the wrong side: the
        mean distance to Neal's line, or the log odds of the label against the next best.

    >>> model = bz.NoisyClassifier(range(12), [0, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1])
    >>> bz.suspects(model.exact()).index[0].item()
    1
    """
    model = _get_weighted_classifier(fit)
    draws = fit.thin_draws(MAX_SUSPECT_DRAWS)
    flip_probabilities = model.likelihood.compute_flip_probabilities(draws)
    table = pd.DataFrame(
        {
            "label": np.array(model.classes, object)[model.observed()],
            "p_flipped": flip_probabilities.round(PROBABILITY_DECIMALS),
            "margin": compute_margins(model, draws),
        }
    )
    return table.sort_values(["p_flipped", "margin"], ascending=[False, True])


def weights(fit: Posterior, interval: float = 0.95) -> pd.DataFrame:
    """Tabulate a linear classifier's coefficients in the features' original units.

    A row is positive where intercept + Σ weight·x > 0. For logistic regression that sum is the log
    odds; past two classes each has its own, and the index starts with the class. For Neal's line it
    is the distance from the boundary in scaled units, and only the weights' ratios carry meaning.
    An average gives the weights of its favoured model, and a model on ranks those of the linear
    function that is closest to its own.

    Args:
        fit: A fit, or the exact posterior, of Neal's classifier, a logistic or an averaged one.
        interval: The probability between `low` and `high`.

    Returns:
        A data frame of `weight`, `low`, `high`, and `standardised`, the weight per scaled unit.

    >>> list(bz.weights(bz.NoisyClassifier.example().exact()).index)
    ['x1', 'x2', '(intercept)']
    """
    model = _get_weighted_classifier(fit)
    if not 0 < validate_real("interval", interval) < 1:
        raise InputError(f"interval must lie between 0 and 1, not {interval}")
    data = model.data
    draws = fit.thin_draws(MAX_COEFFICIENT_DRAWS)
    scaled_coefficients = model.likelihood.compute_coefficients(draws).swapaxes(1, 2)
    slopes = scaled_coefficients[..., :-1] / data.scale
    intercepts = scaled_coefficients[..., -1] - slopes @ data.centre
    coefficients = np.dstack([slopes, intercepts])
    low, high = np.quantile(coefficients, [(1 - interval) / 2, (1 + interval) / 2], axis=0)
    columns = {
        "weight": coefficients.mean(axis=0),
        "low": low,
        "high": high,
        "standardised": scaled_coefficients.mean(axis=0),
    }
    index = pd.Index([*data.features, "(intercept)"])
    if len(model.classes) > 2:
        index = pd.MultiIndex.from_product([model.classes, index])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def compute_margins(model: WeightedClassifier, draws: Draws) -> np.ndarray:
    """Compute each row's mean score for its label, minus the best score of another class."""
    scores = model.likelihood.compute_mean_functions(draws)
    if len(model.classes) == 2:
        return model.data.signs * scores[:, 0]
    is_label = model.observed()[:, None] == np.arange(len(model.classes))
    return scores[is_label] - np.where(is_label, -np.inf, scores).max(axis=1)


def is_weighted_classifier(model: Any) -> TypeIs[WeightedClassifier]:
    """Test whether `suspects` and `weights` accept a posterior of `model`."""
    return isinstance(getattr(model, "likelihood", None), LinearLabelLikelihood)


def _get_weighted_classifier(fit: Posterior) -> WeightedClassifier:
    """Return the model of `fit`, or raise InputError if it has no linear coefficients."""
    model = getattr(fit, "model", None)
    if not is_weighted_classifier(model):
        raise InputError(
            "expected the fit of a HardClassifier, a NoisyClassifier, a LogisticClassifier or an "
            "AveragedClassifier"
        )
    return model
