"""Detection of observed values whose likelihood is a probability mass rather than a density."""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayeszoo.inference.pymc_compat import families, terms
from bayeszoo.inference.pymc_compat.corrections import build_point_mass_conditions
from bayeszoo.inference.pymc_compat.graphs import build_interpreter, freeze_graph
from bayeszoo.inference.pymc_compat.private_api import build_initial_point
from bayeszoo.inference.pymc_compat.snapshot import Snapshot
from bayeszoo.inference.utils.suppression import suppress_warnings

# Parameter values to test, since a discontinuity can vanish at one of them.
TRIAL_COUNT = 4
# The finite-difference step, relative to the value: a few hundred units in the last place.
RELATIVE_STEP = 1e-13
# The smallest change in log density over that step that counts as a discontinuity, in nats.
MIN_JUMP = 1e-6


class Discontinuities(NamedTuple):
    """Boolean arrays of shape (2, *values.shape), for the sides below and above each value."""

    has_jump: np.ndarray
    is_finite: np.ndarray


def find_point_masses(
    model: pm.Model, snapshot: Snapshot, rv: Variable, values: np.ndarray
) -> np.ndarray:
    """Return a boolean mask of the `values` of the observed `rv` that lie on a point mass."""
    components = families.find_components(rv, model)
    if families.is_discrete(rv):
        return np.ones(values.shape, dtype=bool)
    mask = np.zeros(values.shape, dtype=bool)
    if families.is_constrained(rv):  # the other entries determine the last one
        mask[..., -1] = True
    if "round" in components:
        mask |= values % 1 == 0
    is_custom = families.CUSTOM in components
    if (is_custom or components & families.POINT_MASSES) and isinstance(rv.type, pt.TensorType):
        with suppress_warnings():
            for has_jump, is_finite in _iterate_discontinuities(model, snapshot, rv, values):
                mask |= has_jump.all(axis=0)
                # A custom logp often returns the mass at a bound for all values beyond it too.
                if is_custom:
                    mask |= (has_jump & is_finite).any(axis=0)
    return mask


def _iterate_discontinuities(
    model: pm.Model, snapshot: Snapshot, rv: Variable, values: np.ndarray
) -> Iterator[Discontinuities]:
    """Yield the discontinuities of the log density of `rv` at `values`, for each parameter trial.

    The parameters are jittered copies of PyMC's initial point. A point mass that is explicit in the
    graph always counts as a discontinuity.
    """
    value = pt.tensor(dtype="float64", shape=values.shape)
    placeholders = snapshot.placeholders
    # The evidence estimator reports these errors.
    with suppress(terms.NoDensityError, NotImplementedError):
        bindings = terms.create_bindings(snapshot.observed, placeholders | {rv: value})
        inputs = [value, *placeholders.values()]
        logp = terms.build_log_densities(bindings, snapshot.shared_values)[rv]
        evaluate_logp = build_interpreter(inputs, [logp])
        conditions = snapshot.bind_all_variables(build_point_mass_conditions(rv, value))
        evaluate_conditions = build_interpreter(inputs, conditions)
        initial_point = build_initial_point(model, jitter=True)
        draw_point = build_interpreter([], freeze_graph(initial_point, snapshot.shared_values))
        step = RELATIVE_STEP * np.where(values == 0, abs(values).max(initial=0) or 1, abs(values))
        for seed in range(TRIAL_COUNT):
            try:
                point = draw_point(rng=np.random.default_rng(seed))
                central_logp, *adjacent_logps = (
                    evaluate_logp(values + direction * step, *point)[0] for direction in (0, -1, 1)
                )
            except Exception:  # a user-defined Op may raise any exception
                continue
            if central_logp.shape != values.shape:
                continue
            differences = np.array(adjacent_logps) - central_logp
            # A finite slope, however large, gives differences that cancel.
            is_smooth = abs(differences.sum(axis=0)) < abs(differences).min(axis=0)
            has_jump = np.isfinite(central_logp) & ~is_smooth & ~(abs(differences) < MIN_JUMP)
            has_jump = reduce(np.logical_or, evaluate_conditions(values, *point), has_jump)
            yield Discontinuities(has_jump, np.isfinite(differences))
