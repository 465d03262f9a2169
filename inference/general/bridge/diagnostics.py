"""The diagnostics that a bridge sampling estimate must pass before it is reported."""

import numpy as np

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.bridge.chains import ChainState
from bayeszoo.inference.general.bridge.meng_wong import BridgeEstimate, estimate_mean
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.general.validation.causes import explain_invalid_density

# Fraction of a column's variance between chains. It equals about 4 effective draws in each chain.
MAX_BETWEEN_CHAIN_FRACTION = 0.3
# In standard errors, for the tests of drift and of disagreement. False alarms are then rare.
MAX_Z_SCORE = 4.5
# With fewer effective proposed points, the standard error is unreliable.
MIN_EFFECTIVE_SAMPLE_SIZE = 100
# Fraction of the proposed points near the posterior at which the log density may be undefined.
MAX_UNDEFINED_FRACTION = 1e-3
# Beyond this unconstrained coordinate, a sigmoid is close to rounding to 1.
MAX_SAFE_COORDINATE = 25.0
# At this distance, in interquartile ranges, a tail's mass for each factor of e must be negligible.
TAIL_PROBE_DISTANCE = 1e8
MAX_TAIL_MASS_FRACTION = 1e-4

MIXING_HINT = "Reparametrise it, or pass idata from a long run of pm.sample."


def find_failed_diagnostic(target: Target, run: ChainState, bridge: BridgeEstimate) -> str | None:
    """Describe the first diagnostic that `run` or `bridge` fails, or return None.

    More sampling may resolve any of these failures.
    """
    deviations = run.points - run.points.mean(axis=(0, 1))
    variances = deviations.var(axis=(0, 1))
    # An almost constant integer column is then tested only through the log density.
    variances[target.continuous_dimension :] += 0.05
    between_fractions = np.nan_to_num(deviations.mean(axis=1).var(axis=0) / variances, nan=1.0)
    slowest_name = target.get_column_name(int(between_fractions.argmax()))
    log_density = run.log_density
    log_density_fraction = log_density.mean(axis=1).var() / (log_density.var() + 1e-9)
    if not max(between_fractions.max(), log_density_fraction) < MAX_BETWEEN_CHAIN_FRACTION:
        return f"The chains do not mix in '{slowest_name}'. {MIXING_HINT}"

    half_length = log_density.shape[1] // 2
    drift = estimate_mean(log_density[:, half_length:] - log_density[:, :half_length])
    if abs(drift.mean) > MAX_Z_SCORE * np.sqrt(drift.variance) + 1e-9:
        return f"The chains are still drifting; '{slowest_name}' is the slowest. {MIXING_HINT}"
    if not bridge.effective_sample_size > MIN_EFFECTIVE_SAMPLE_SIZE:
        return (
            f"The posterior of {target.format_block_names()} is too far from any mixture of "
            "Gaussians for bridge sampling (effective sample size "
            f"{bridge.effective_sample_size:.0f}, minimum "
            f"{MIN_EFFECTIVE_SAMPLE_SIZE}). Integrate some variables out, or reparametrise them."
        )
    if not bridge.estimate_posterior_mean("log_density").disagreement < MAX_Z_SCORE:
        return (
            f"The chains and the proposal disagree; '{slowest_name}' is the slowest. {MIXING_HINT}"
        )
    if bridge.unvisited_fraction > 2 * bridge.error:
        z_scores = abs(bridge.max_weight_point - run.points.mean(axis=(0, 1))) / np.sqrt(variances)
        name = target.get_column_name(int(z_scores.argmax()))
        return f"'{name}' has mass that no chain reaches. {MIXING_HINT}"
    return None


def validate_density(target: Target, run: ChainState, bridge: BridgeEstimate) -> None:
    """Raise `EvidenceError` if mass is lost to NaN, an improper tail or floating-point limits."""
    if bridge.undefined_fraction > MAX_UNDEFINED_FRACTION:
        (point,) = target.unwhiten_points(bridge.undefined_points)
        terms = target.density(point[None], target.noncentring, target.weights).terms
        undefined_terms = ~(terms[0] < np.inf) * target.weights
        cause = explain_invalid_density(target.density, point, target.noncentring, undefined_terms)
        raise EvidenceError(
            f"The log density of {cause} close to the posterior. Choose priors that avoid this."
        )
    if target.continuous_dimension:
        draws = np.concatenate(run.points)
        validate_tail_decay(target, draws)
        validate_mass_near_bounds(target, draws)


def validate_tail_decay(target: Target, draws: np.ndarray) -> None:
    """Raise `EvidenceError` if a tail has mass far beyond `draws`, as an improper prior's does."""
    continuous = draws[:, : target.continuous_dimension]
    lower, median, upper = np.quantile(continuous, [0.25, 0.5, 0.75], axis=0)
    distances = (abs(continuous - median) / (upper - lower + 1e-300)).sum(axis=1)
    centre = draws[distances.argmin()]
    probes = np.tile(centre, (2 * target.continuous_dimension, 1))
    directions = np.vstack([np.diag(upper - lower), np.diag(lower - upper)])
    probes[:, : target.continuous_dimension] += TAIL_PROBE_DISTANCE * directions
    density_ratios = np.exp(
        target.evaluate_log_density(probes) - target.evaluate_log_density(centre[None])
    )
    tail_fractions = TAIL_PROBE_DISTANCE * density_ratios
    if tail_fractions.max() > MAX_TAIL_MASS_FRACTION:
        column = int(tail_fractions.argmax()) % target.continuous_dimension
        raise EvidenceError(format_heavy_tail_message(target.get_column_name(column)))


def format_heavy_tail_message(variable_name: str) -> str:
    """Return the error message for a variable whose tail is not integrable."""
    return (
        f"The tail of '{variable_name}' is too heavy to integrate, as that of an improper prior "
        "is. Choose one with lighter tails."
    )


def validate_mass_near_bounds(target: Target, draws: np.ndarray) -> None:
    """Raise `EvidenceError` if a transform rounds to its bound within 1 sd of the `draws`."""
    scales = draws.std(axis=0)
    is_extreme_column = (abs(draws).max(axis=0) > MAX_SAFE_COORDINATE) & (scales > 3)
    for column in np.flatnonzero(is_extreme_column):
        block = target.density.space.get_block(target.columns[column])
        if block.transform is None:
            continue
        probes = draws[[draws[:, column].argmin(), draws[:, column].argmax()]]
        is_extreme_probe = abs(probes[:, column]) > MAX_SAFE_COORDINATE
        probes[:, column] += [-scales[column], scales[column]]
        if (is_extreme_probe & (target.evaluate_log_density(probes) == -np.inf)).any():
            raise EvidenceError(
                f"'{block.name}' has mass so near its bound that floating point cannot represent "
                "it. Choose a prior that keeps further from the bound."
            )
