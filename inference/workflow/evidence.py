"""Select and run the estimator of a model's evidence."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayeszoo.inference.core.model import Model
from bayeszoo.inference.core.results import Evidence, Potentials
from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.numerics.blas import limit_blas_threads
from bayeszoo.inference.utils.arguments import validate_integer, validate_positive
from bayeszoo.inference.workflow.model_input import as_evidence_model
from bayeszoo.inference.workflow.user_model import UserModel

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree


def evidence(
    model: Model | pm.Model,
    idata: DataTree | None = None,
    seed: int = 0,
    *,
    method: str | None = None,
    target_error: float | None = None,
    potentials: Potentials = None,
    max_seconds: float | None = None,
) -> Evidence:
    """The log probability of the data under a model: with a calibrated standard error.

    Args:
        model: A model of the zoo, or your own `pm.Model` or Bambi model.
        idata: Draws from an earlier `pm.sample` or Bambi `fit`. They help to find the posterior.
        method: "exact", or one of `model.estimators()`. By default exact where it can be.
        target_error: The standard error to reach, in nats. A smaller one takes longer. For a
            `pm.Model` it is 0.01 by default.
        potentials: Whether a `pm.Potential` belongs to the "likelihood" or to the "prior": one
            word for them all, or a dict by name.
        max_seconds: For a `pm.Model`, stop after so long with the best estimate that can be
            trusted. If there is none, the EvidenceError holds the latest as its `estimate`.

    Returns:
        An Evidence, with `log_evidence` and its `error`. Raises EvidenceError if no estimate can
        be trusted.

    >>> round(bz.evidence(bz.Coin("1011001")).log_evidence, 3)
    -5.635
    """
    model = as_evidence_model(model)
    seed = validate_integer("seed", seed)
    if target_error is not None:
        target_error = validate_positive("target_error", target_error)
    if max_seconds is not None:
        max_seconds = validate_positive("max_seconds", max_seconds)
    options = method, target_error, potentials, max_seconds
    if not isinstance(model, UserModel):
        return replace(_run_estimator(model, idata, seed, *options), model=model, seed=seed)
    result = _run_estimator(
        model, None if idata is None else model.to_graph_variables(idata), seed, *options
    )
    return replace(
        result,
        draws=model.wrap_draws(result.draws),
        notes=result.notes + model.notes,
        model=model,
        seed=seed,
        factors_only=bool(model.improper),
    )


def _run_estimator(
    model: Model,
    idata: DataTree | None,
    seed: int,
    method: str | None,
    target_error: float | None,
    potentials: Potentials,
    max_seconds: float | None,
) -> Evidence:
    """Return the exact evidence, or that of the estimator `method`. See `evidence`."""
    if method == "exact" or (method is None and model.find_exact()):
        exact = model.exact()
        accuracy = exact.accuracy if exact.log_evidence > -np.inf else np.nan
        draws = partial(exact.sample, seed=seed)
        return Evidence(
            exact.log_evidence, exact.error, "exact", accuracy, exact.accuracy_error, draws
        )
    estimators = model.estimators()
    if method is not None and method not in estimators:
        raise InputError(f"method must be one of {['exact', *estimators]} here, not {method!r}")
    estimator = estimators[method or next(iter(estimators))]
    with limit_blas_threads():
        if estimator is None:
            from bayeszoo.inference.general.estimator import GraphEstimator

            improper = model.improper if isinstance(model, UserModel) else ()
            graph_estimator = GraphEstimator(model.pymc, potentials, method == "bridge", improper)
            return graph_estimator.estimate_evidence(
                idata, seed=seed, target_error=target_error, max_seconds=max_seconds
            )
        if max_seconds:
            raise InputError(f"{model.title} has an estimator that takes no max_seconds")
        result = estimator(seed, target_error)
    if target_error and result.error > target_error:
        raise EvidenceError(
            f"the error is {result.error:.2g}, and {target_error:g} is past the budget; "
            f"ask for a larger target_error",
            result.log_evidence,
        )
    return result
