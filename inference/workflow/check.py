"""Compare any sampler's draws with a model's exact posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayeszoo.inference.core.check_result import Check, CheckRow, Diagnostic
from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.numerics.blas import limit_blas_threads
from bayeszoo.inference.workflow.user_model import as_model

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree

MIN_DRAWS_PER_CHAIN = 8  # ArviZ needs 4 in each half of a split chain
EXACT_PREDICTION_TOLERANCE = 1e-9  # absolute accuracy of the exact solvers' predictions


def check(model: Model | pm.Model, idata: DataTree) -> Check:
    """Check any sampler's draws against a model's exact posterior.

    Means, sds, quantiles and predictions are compared in Monte Carlo standard errors. The check
    also fails on a high R-hat, too few effective draws, or any divergence.

    Args:
        idata: The draws, as an ArviZ DataTree such as `pm.sample` returns.

    Returns:
        A Check, with `passed`, `problems`, and one of `rows` for each quantity compared.

    >>> coin = bz.Coin("1011001")
    >>> bz.check(coin, bz.Coin("0000001").exact().sample()).passed
    False
    """
    model = as_model(model)
    run = model.layout.read_datatree(idata)
    return check_draws(model, run.draws, run.divergences)


@limit_blas_threads()
def check_draws(
    model: Model, draws: Draws, divergences: int = 0, scalars: Draws | None = None
) -> Check:
    """Check `draws` with axes (chain, draw). `scalars` are the draws' scalars, if known."""
    scalars = scalars or model.compute_scalars(draws)
    if defects := _find_defects(scalars):
        return Check([], [], divergences, defects=defects)
    try:
        exact = model.exact()
    except NoExactAnswerError as error:
        # ArviZ counts every draw of a constant as effective, so stuck chains would pass.
        is_stuck = all(np.ptp(values) == 0 for values in scalars.values())
        defects = ("the chains never moved",) if is_stuck else ()
        return Check([], compute_diagnostics(scalars), divergences, str(error), defects)
    source_values = {model.compute_scalars: scalars}
    rows = []
    for expectation in exact.expectations:
        if expectation.source not in source_values:
            source_values[expectation.source] = expectation.source(draws)
        values = expectation.function(source_values[expectation.source])
        rows.append(_compare_expectation(expectation, values, exact.relative_error))
    return Check(rows, compute_diagnostics(scalars), divergences)


def _find_defects(scalars: Draws) -> tuple[str, ...]:
    """Return the reasons, if any, why no diagnostic can be computed from `scalars`."""
    defects = [
        f"{name} has NaN or infinite draws"
        for name, values in scalars.items()
        if not np.isfinite(values).all()
    ]
    chain_length = next(iter(scalars.values())).shape[1]
    if chain_length < 2 * MIN_DRAWS_PER_CHAIN:
        defects.append(f"a chain needs at least {2 * MIN_DRAWS_PER_CHAIN} draws to be checked")
    return tuple(defects)


def _compare_expectation(
    expectation: Expectation, values: np.ndarray, relative_error: float
) -> CheckRow:
    """Return the z-score of the mean of `values` against `expectation.mean`.

    `relative_error` is the exact answer's numerical error, in units of `expectation.sd`.
    """
    from arviz_stats.base import array_stats

    values = np.asarray(values, dtype=float)
    exact = expectation.mean
    estimate = float(values.mean())
    # ArviZ treats a range under 1e-15 as a constant, so the values are rescaled first.
    ess = float(array_stats.ess((values - estimate) / (np.ptp(values) or 1), method="mean"))
    # ArviZ's MCSE is sd / √ESS. The exact sd is a lower bound, since draws can miss a rare event.
    error = max(float(values.std(ddof=1)), expectation.sd) / ess**0.5
    error = float(np.hypot(error, relative_error * expectation.sd))
    if expectation.statistic == "prediction":
        min_error = EXACT_PREDICTION_TOLERANCE
    elif expectation.statistic == "sd":  # the delta method, from the variance to its root
        exact = exact**0.5
        estimate = estimate**0.5
        error /= exact + estimate or 1
        min_error = 1e-15
    else:
        min_error = 4e-16 * abs(exact)
    z = (estimate - exact) / max(error, min_error, 1e-300)
    return CheckRow(expectation.quantity, expectation.statistic, exact, estimate, error, z)


def compute_diagnostics(scalars: Draws) -> list[Diagnostic]:
    """Return R-hat and ESS for arrays of shape (chain, draw). A single chain is split in two."""
    from arviz_stats.base import array_stats

    diagnostics = []
    for name, values in scalars.items():
        if len(values) == 1:
            values = values[:, : values.size // 2 * 2].reshape(2, -1)
        if values.shape[1] < MIN_DRAWS_PER_CHAIN:
            diagnostics.append(Diagnostic(name, np.nan, np.nan, np.nan, len(values)))
            continue
        with np.errstate(invalid="ignore", divide="ignore"):  # a constant has no R-hat
            r_hat = float(array_stats.rhat(values))
            ess_bulk = float(array_stats.ess(values, method="bulk"))
            ess_tail = float(array_stats.ess(values, method="tail", prob=(0.05, 0.95)))
        diagnostics.append(Diagnostic(name, r_hat, ess_bulk, ess_tail, len(values)))
    return diagnostics
