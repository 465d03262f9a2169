"""Goodness of fit: whether a model describes its data, given that it was computed correctly.

Each row is predicted from the others (LOO). Under a correct model the predictive CDF at the
observation, its PIT, is uniform and independent of the features.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orth

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.inference.sampling.weights import compute_effective_sample_size
from bayeszoo.inference.utils.arguments import create_rng
from bayeszoo.inference.utils.display import Displayed, TextTable

FALSE_ALARM_RATE = 0.02  # over all tests of one fit
MAX_DRAWS = 1000
REPLICATE_COUNT = 500  # simulated data sets for each null distribution
MAX_FEATURES = 20  # along which a trend is tested
COSINE_BASIS_SIZE = 5
MAX_CLASSES = 5  # the commonest are tested: more would need finer p-values than 1 / REPLICATE_COUNT
MIN_LOO_ESS = 20  # effective draws for a row's LOO prediction to be reliable
MAX_UNRELIABLE_FRACTION = 0.1  # of rows


@dataclass(frozen=True, repr=False, eq=False)
class ModelFit(Displayed):
    """`passed` is None, with an `untested_reason`, where the data cannot test the model.

    `p_values` has one entry per test, keyed by the misfit that it detects.
    """

    p_values: dict[str, float] = field(default_factory=dict)
    pit: np.ndarray | None = None
    untested_reason: str | None = None

    @property
    def limit(self) -> float:
        return FALSE_ALARM_RATE / len(self.p_values)

    @property
    def problems(self) -> list[str]:
        return [misfit for misfit, p in self.p_values.items() if p < self.limit]

    @property
    def passed(self) -> bool | None:
        return None if self.untested_reason else not self.problems

    @property
    def headline(self) -> str:
        if self.untested_reason:
            return f"Whether the model suits the data is unknown: {self.untested_reason}."
        if self.problems:
            return f"The model does NOT suit the data: {'; and '.join(self.problems)}."
        return "The model suits the data, as far as its leave-one-out predictions show."

    @property
    def tables(self) -> list[TextTable]:
        rows = [[name, f"{p:.2g}"] for name, p in self.p_values.items()]
        return [TextTable(["misfit looked for", "p-value"], rows)]


def assess_model_fit(posterior: Posterior) -> ModelFit:
    """Test the leave-one-out predictions of `posterior` against the observed rows."""
    model = posterior.model
    rng = create_rng(0)
    rows = subsample_rows(model.n)
    if model.rules_out_data:
        return ModelFit(untested_reason="its likelihood is 0 or 1")
    if len(rows) < 2:
        return ModelFit(untested_reason="there are too few rows")
    draws = posterior.thin_draws(MAX_DRAWS)
    observed = model.observed(rows).reshape(len(rows), -1)
    try:
        log_likelihood = model.compute_log_likelihood(draws, rows).T
        simulated = model.simulate_observations(draws, rows, rng)
    except InputError as error:
        return ModelFit(untested_reason=str(error))
    # Unsmoothed importance weights: PSIS fails on a likelihood with few distinct values.
    weights = np.exp(log_likelihood.min(axis=1, keepdims=True) - log_likelihood)
    ess = compute_effective_sample_size(weights, axis=1)
    if not np.mean(ess >= MIN_LOO_ESS) >= 1 - MAX_UNRELIABLE_FRACTION:
        reason = "too many rows are too influential for leave-one-out importance sampling"
        return ModelFit(untested_reason=reason)
    weights /= weights.sum(axis=1, keepdims=True)
    simulated = simulated.reshape(-1, *observed.shape).T
    predictions = _LooPredictions(observed, simulated, weights, ess, model.get_predictors(rows))

    classes = getattr(model, "classes", ())
    if len(classes) > 2:
        return _test_class_probabilities(predictions, classes, rng)
    is_binary = np.isin(simulated, (0, 1)).all() and np.isin(observed, (0, 1)).all()
    if observed.shape[1] == 1 and is_binary:
        # The randomized PIT of a label is mostly noise, so a calibration test has more power.
        return _test_binary_probabilities(predictions, rng)
    return _test_pit(predictions, rng)


class _LooPredictions(NamedTuple):
    """Leave-one-out predictive distributions, as weighted simulations of each row."""

    observed: np.ndarray  # (row, component)
    simulated: np.ndarray  # (component, row, draw)
    weights: np.ndarray  # (row, draw), normalized for each row
    ess: np.ndarray  # (row,)
    features: dict[str, np.ndarray]


def _test_class_probabilities(
    predictions: _LooPredictions, classes: Sequence[Any], rng: np.random.Generator
) -> ModelFit:
    """Test each of the commonest `classes` against the rest, for a trend in its residuals."""
    class_counts = np.bincount(predictions.observed[:, 0])
    p_values: dict[str, float] = {}
    for code in np.argsort(-class_counts, kind="stable")[:MAX_CLASSES]:
        is_class = predictions.observed == code
        is_simulated_class = predictions.simulated[0] == code
        residuals = _compute_label_residuals(is_class, is_simulated_class, predictions.weights, rng)
        covariates = _build_covariates(predictions.features, is_class[:, 0].astype(float))
        misfit = f"its probabilities of “{classes[code]}” are miscalibrated"
        p_values |= _test_trend(misfit, residuals, covariates)
    return ModelFit(p_values)


def _test_binary_probabilities(predictions: _LooPredictions, rng: np.random.Generator) -> ModelFit:
    """Test the residuals of 0/1 labels for an overall bias and for a trend."""
    observed = predictions.observed
    residuals = _compute_label_residuals(
        observed, predictions.simulated[0], predictions.weights, rng
    )
    covariates = _build_covariates(predictions.features, observed[:, 0])
    bias_p_value = _compute_p_value(abs(residuals.sum(axis=1)))
    p_values = {"its probabilities are too high or too low overall": bias_p_value}
    p_values |= _test_trend("its probabilities are miscalibrated", residuals, covariates)
    return ModelFit(p_values)


def _test_pit(predictions: _LooPredictions, rng: np.random.Generator) -> ModelFit:
    """Test the LOO-PIT values for uniformity, and for trends in their location and scale."""
    from arviz_stats.base import array_stats  # slow to import, and unused for labels

    observed, simulated, weights, ess, features = predictions
    with np.errstate(divide="ignore"):
        log_weights = np.broadcast_to(np.log(weights), simulated.shape)[..., None, :]
    pit = array_stats.loo_pit(simulated[..., None, :], observed.T, log_weights, random_state=rng)
    # Counting the observation as one more draw keeps its PIT strictly inside (0, 1).
    pit = (pit * ess + rng.random(pit.shape)) / (ess + 1)
    uniformity_p_value = min(float(array_stats.uniformity_test(pit)[0].min()) * len(pit), 1.0)
    residuals = np.vstack([pit[0], rng.random((REPLICATE_COUNT, len(observed)))]) - 0.5
    covariates = _build_covariates(features, observed[:, 0])
    p_values = {"the data do not scatter as it predicts": uniformity_p_value}
    p_values |= _test_trend("its predictions miss a pattern", residuals, covariates)
    p_values |= _test_trend("its spread is wrong", np.abs(residuals), covariates)
    return ModelFit(p_values, pit)


def _compute_label_residuals(
    observed: np.ndarray, simulated: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return label − LOO probability: row 0 for `observed`, then one row per replicate."""
    probabilities = np.sum(weights * simulated, axis=1)
    replicates = rng.random((REPLICATE_COUNT, len(probabilities))) < probabilities
    return np.vstack([observed.T, replicates]) - probabilities


def _build_covariates(features: dict[str, np.ndarray], y: np.ndarray) -> dict[str, np.ndarray]:
    """Return the `features`, and a two-fold cross-validated linear prediction of `y`."""
    covariates = {f"“{name}”": features[name] for name in list(features)[:MAX_FEATURES]}
    if len(features) > 1:
        X = np.column_stack(list(features.values()))
        X = X - X.mean(axis=0)
        is_even = np.arange(len(y)) % 2 == 0
        prediction = np.empty(len(y))
        for fold in (is_even, ~is_even):
            coefficients = np.linalg.lstsq(X[fold], y[fold] - y[fold].mean())[0]
            prediction[~fold] = X[~fold] @ coefficients
        covariates["the prediction"] = prediction
    return covariates


def _test_trend(
    misfit: str, residuals: np.ndarray, covariates: dict[str, np.ndarray]
) -> dict[str, float]:
    """Apply Neyman's smooth test to `residuals` along the ranks of each covariate.

    Row 0 of `residuals` is observed, and the others are simulated under the model. The result is
    the p-value of the largest statistic, keyed by `misfit` and that covariate.
    """
    if not covariates:
        return {}
    import pandas as pd  # much faster to import than scipy.stats

    scores = []
    for values in covariates.values():
        ranks = (pd.Series(values).rank().to_numpy() - 0.5) / len(values)
        basis = np.cos(np.pi * np.outer(ranks, np.arange(1, COSINE_BASIS_SIZE + 1)))
        explained = np.sum((residuals @ orth(basis - basis.mean(axis=0))) ** 2, axis=1)
        scores.append((explained - explained[1:].mean()) / (explained[1:].std() or 1))
    worst_covariate = list(covariates)[np.argmax(scores, axis=0)[0]]
    return {f"{misfit} along {worst_covariate}": _compute_p_value(np.max(scores, axis=0))}


def _compute_p_value(statistics: np.ndarray) -> float:
    """Return the Monte Carlo p-value of `statistics[0]` among the simulated `statistics[1:]`."""
    return float(np.mean(statistics >= statistics[0]))
