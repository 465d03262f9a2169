"""MAP and maximum-likelihood estimates of a PyMC model, by multi-start L-BFGS-B."""

import math
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.optimize import OptimizeResult, minimize

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.results import Modes, PointEstimate
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.numerics.batches import estimate_hessian
from bayeszoo.inference.pymc_compat.families import is_discrete
from bayeszoo.inference.pymc_compat.snapshot import Snapshot
from bayeszoo.inference.utils.suppression import pymc_lock

START_COUNT = 6
MAX_CANDIDATE_DRAWS = 500  # from which the starts and scales are taken
BOUND_MARGIN = 30.0  # unconstrained units past the draws, where a bounded variable is at its bound
MIN_CURVATURE = 1e-4  # a direction below it is flat; the posterior's own curvature is about 1


@pymc_lock()
def find_modes(graph: Snapshot, draws: Draws) -> Modes:
    """Maximize the posterior density and the likelihood, starting from posterior `draws`.

    The densities are those of the constrained variables, with no Jacobian.
    """
    if names := [rv.name for rv in graph.free_rvs if is_discrete(rv)]:
        raise InputError(f"modes are found by gradients, which {names} have not; marginalise them")
    if graph.potentials:
        raise InputError("a Potential may be prior or likelihood, so the ML estimate is undefined")
    optimizer = _ModeOptimizer(graph, draws)
    return Modes(optimizer.find_maximum(with_prior=True), optimizer.find_maximum(with_prior=False))


class _ModeOptimizer:
    """Optimizes PyMC's unconstrained variables, in units of their posterior sds."""

    def __init__(self, graph: Snapshot, draws: Draws) -> None:
        self.names = [rv.name for rv in graph.free_rvs]
        unconstrained = pt.concatenate(
            [graph.build_unconstrained_value(rv).ravel() for rv in graph.free_rvs]
        )
        to_unconstrained = pm.compile(list(graph.placeholders.values()), unconstrained)
        thinning = 1 + len(draws[self.names[0]]) // MAX_CANDIDATE_DRAWS
        rows = zip(*(draws[name][::thinning] for name in self.names), strict=True)
        points = np.array([to_unconstrained(*row) for row in rows])
        self.scale = points.std(axis=0)
        self.points = points / self.scale

        joint = graph.build_unconstrained_density()
        self.column_names = np.repeat(self.names, joint.sizes)
        bounded_names = [rv.name for rv in graph.free_rvs if graph.transforms[rv] is not None]
        is_bounded = np.isin(self.column_names, bounded_names)
        margins = np.where(is_bounded, BOUND_MARGIN / self.scale, 1e12)
        self.bounds = np.column_stack(
            [self.points.min(axis=0) - margins, self.points.max(axis=0) + margins]
        )

        with_prior = pt.dscalar()
        objective = joint.log_likelihood + pt.switch(with_prior, joint.log_prior, 0)
        gradient = pt.grad(objective, joint.point, disconnected_inputs="ignore")
        self.function = pm.compile([joint.point, with_prior], [objective, gradient, *joint.values])

    def find_maximum(self, with_prior: bool) -> PointEstimate:
        """Maximize the log likelihood, plus the log prior if `with_prior`."""
        loss = partial(self._compute_loss, with_prior=with_prior)
        best_draw = min(self.points, key=lambda point: loss(point)[0])
        starts = [best_draw, *self.points[:: math.ceil(len(self.points) / START_COUNT)]]
        options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 5000}
        results = [
            minimize(loss, start, jac=True, bounds=self.bounds, options=options) for start in starts
        ]
        best = min(results, key=lambda result: result.fun)
        _, _, *values = self.function(best.x * self.scale, float(with_prior))
        hessian = estimate_hessian(lambda point: loss(point)[1], best.x, 1e-5)
        note = self._describe_degeneracy(best, results, hessian)
        return PointEstimate(dict(zip(self.names, map(np.array, values), strict=True)), note)

    def _compute_loss(self, point: np.ndarray, with_prior: bool) -> tuple[float, np.ndarray]:
        """Return the negated objective and its gradient, as `minimize(jac=True)` expects."""
        value, gradient, *_ = self.function(point * self.scale, float(with_prior))
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return 1e300, np.zeros(len(point))
        return -float(value), -gradient * self.scale

    def _describe_degeneracy(
        self, best: OptimizeResult, results: list[OptimizeResult], hessian: np.ndarray
    ) -> str:
        """Say whether `best` is on a boundary or a plateau, or ties with another of `results`."""
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        flat_directions = eigenvectors[:, eigenvalues < MIN_CURVATURE]
        is_flat = (flat_directions**2).sum(axis=1) > 0.01
        is_outside_draws = (best.x < self.points.min(axis=0) - 1) | (
            best.x > self.points.max(axis=0) + 1
        )
        is_at_bound = np.isclose(best.x[:, None], self.bounds).any(axis=1)
        is_on_boundary = (is_flat & is_outside_draws) | is_at_bound
        if is_on_boundary.any():
            return f"on the boundary, or unbounded, in {self._list_variables(is_on_boundary)}"
        if is_flat.any():
            return f"a plateau in {self._list_variables(is_flat)}"
        has_tie = any(
            result.fun - best.fun < 1e-6 and np.abs(result.x - best.x).max() > 0.1
            for result in results
        )
        return "one of several equally high points" if has_tie else ""

    def _list_variables(self, column_mask: np.ndarray) -> str:
        return ", ".join(dict.fromkeys(self.column_names[column_mask]))
