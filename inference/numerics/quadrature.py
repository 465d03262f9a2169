"""The trapezoid rule on an adaptive tensor grid, over a few standard normal coordinates."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.special import logsumexp, sici, softmax

from bayeszoo.inference.errors import NoExactAnswerError

LOG_DENSITY_RANGE = 32.0  # nats; the grid covers every node this close to the maximum
TARGET_ERROR = 2e-4  # relative error of the integral at which refinement stops
MAX_ERROR = 5e-3  # relative error that is still accepted once `MAX_NODES` is reached
INITIAL_NODES_PER_AXIS = 41
INITIAL_HALF_WIDTH = 9.0  # prior standard deviations
MAX_NODES = 4 * 10**6  # bounds the memory
MAX_PASSES = 25  # evaluations of the grid; bounds the time if the axes do not converge
MIN_OCCUPIED_FRACTION = 0.6  # of an axis; one with less inside `LOG_DENSITY_RANGE` is narrowed
MIN_NODE_MASS = 1e-13  # lighter nodes are dropped from expectations
ENVELOPE_MARGIN = 0.1  # nats added to the rejection envelope
EXTRA_PROPOSALS = 50  # per round of rejection sampling, so that the last rounds are few


class DiscretizationError(NamedTuple):
    """An estimate of a grid's relative error, and the axes that need more nodes."""

    error: float
    unresolved_axes: set[int]


class Grid:
    """The integral of a likelihood against a standard normal prior, and the resulting posterior.

    The trapezoid rule converges geometrically on a smooth density that vanishes at the edges.

    Args:
        compute_log_likelihood: Maps one array of coordinates for each axis to the log likelihood
            on their Cartesian product.
        dimension: The number of axes, which may be 0.

    Attributes:
        axes, spacings: The coordinates along each axis, and their spacing.
        masses: The posterior mass of every node, with one array axis for each grid axis.
        nodes, weights: The nodes above `MIN_NODE_MASS`, of shape (dimension, count), and masses.
        log_integral: The log of the integral.
        error: The relative change from dropping every other node, which far exceeds the error of
            the full grid.
    """

    def __init__(
        self, compute_log_likelihood: Callable[[list[np.ndarray]], np.ndarray], dimension: int
    ) -> None:
        self._adapt_axes(compute_log_likelihood, dimension)
        self.spacings = np.array([axis[1] - axis[0] for axis in self.axes])
        log_cell_volume = np.log(self.spacings / np.sqrt(2 * np.pi)).sum()
        self.log_integral = float(logsumexp(self.log_density) + log_cell_volume)
        significant_indices = np.flatnonzero(self.masses > MIN_NODE_MASS)
        self.weights = self.masses.ravel()[significant_indices]
        self.nodes = self._get_coordinates(significant_indices)

    def _adapt_axes(
        self, compute_log_likelihood: Callable[[list[np.ndarray]], np.ndarray], dimension: int
    ) -> None:
        """Fit the range of each axis to the mass, then refine until `error` is small enough."""
        initial_axis = np.linspace(-INITIAL_HALF_WIDTH, INITIAL_HALF_WIDTH, INITIAL_NODES_PER_AXIS)
        axes = [initial_axis] * dimension
        for _ in range(MAX_PASSES):
            self.axes = axes
            log_likelihood = compute_log_likelihood(axes).reshape([len(axis) for axis in axes])
            self.log_density = log_likelihood - sum(axis**2 / 2 for axis in np.ix_(*axes))
            self.masses = np.exp(self.log_density - logsumexp(self.log_density))
            axes = [self._fit_axis_range(index) for index in range(dimension)]
            if any(new is not old for new, old in zip(axes, self.axes, strict=True)):
                continue
            self.error, unresolved_axes = self._estimate_error()
            for index in unresolved_axes:
                axis = axes[index]
                axes[index] = np.linspace(axis[0], axis[-1], len(axis) * 3 // 2)
            exceeds_budget = np.prod([len(axis) for axis in axes]) > MAX_NODES
            if not unresolved_axes or (exceeds_budget and self.error <= MAX_ERROR):
                return
            if exceeds_budget:
                break
        raise NoExactAnswerError(
            f"quadrature on {MAX_NODES:,} nodes does not resolve this posterior"
        )

    def _get_other_axes(self, index: int) -> tuple[int, ...]:
        return tuple(other for other in range(len(self.axes)) if other != index)

    def _fit_axis_range(self, index: int) -> np.ndarray:
        """Return axis `index`, extended if the mass reaches an end, or narrowed around the mass.

        The same array object is returned if it needs no change.
        """
        axis = self.axes[index]
        profile = self.log_density.max(axis=self._get_other_axes(index))
        first, last = np.flatnonzero(profile > profile.max() - LOG_DENSITY_RANGE)[[0, -1]]
        low = first - (2 if first else len(axis) // 4)
        high = last + (2 if last < len(axis) - 1 else len(axis) // 4)
        if first > 0 and last < len(axis) - 1 and high - low > MIN_OCCUPIED_FRACTION * len(axis):
            return axis
        return axis[0] + (axis[1] - axis[0]) * np.linspace(low, high, len(axis))

    def _estimate_error(self) -> DiscretizationError:
        """Take the largest sum of the masses with signs that alternate along a subset of axes.

        Every subset is tried, since a thin diagonal ridge can have smooth marginals.
        """
        max_error = 0.0
        unresolved_axes = set()
        for signs in list(product((1.0, -1.0), repeat=len(self.axes)))[1:]:
            alternating_sum = self.masses
            for sign in signs:
                node_signs = sign ** np.arange(len(alternating_sum))
                alternating_sum = np.tensordot(node_signs, alternating_sum, 1)
            max_error = max(max_error, abs(float(alternating_sum)))
            if not abs(alternating_sum) <= TARGET_ERROR:
                unresolved_axes |= {index for index, sign in enumerate(signs) if sign < 0}
        return DiscretizationError(max_error, unresolved_axes)

    def _get_coordinates(self, flat_indices: np.ndarray) -> np.ndarray:
        """Return the nodes at `flat_indices`, with shape (dimension, count)."""
        if not self.axes:
            return np.empty((0, len(flat_indices)))
        axis_indices = np.unravel_index(flat_indices, self.log_density.shape)
        return np.array(
            [axis[indices] for axis, indices in zip(self.axes, axis_indices, strict=True)]
        )

    def cdf(self, index: int, points: np.ndarray) -> np.ndarray:
        """Return the marginal CDF of axis `index` at `points`, by sinc interpolation."""
        phases = np.pi * (points[:, None] - self.axes[index]) / self.spacings[index]
        sine_integrals, _ = sici(phases)
        marginal_masses = self.masses.sum(axis=self._get_other_axes(index))
        return ((0.5 + sine_integrals / np.pi) @ marginal_masses).clip(0, 1)

    def sample_points(
        self,
        count: int,
        compute_log_likelihood: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Draw `count` posterior points by rejection from a piecewise constant envelope.

        The result, and the argument of `compute_log_likelihood`, have shape (dimension, count).
        """
        if not self.axes:
            return np.empty((0, count))
        # A point is at most half a spacing from its node, and the neighbours are a full one.
        neighbour_maximum = maximum_filter(self.log_density, 3)
        log_envelope = (0.4 * self.log_density + 0.6 * neighbour_maximum).ravel() + ENVELOPE_MARGIN
        accepted = np.empty((len(self.axes), 0))
        while accepted.shape[1] < count:
            proposal_count = count - accepted.shape[1] + EXTRA_PROPOSALS
            cells = rng.choice(len(log_envelope), proposal_count, p=softmax(log_envelope))
            points = self._get_coordinates(cells)
            points += self.spacings[:, None] * rng.uniform(-0.5, 0.5, points.shape)
            log_density = compute_log_likelihood(points) - np.sum(points**2, axis=0) / 2
            log_ratios = log_density - log_envelope[cells]
            is_accepted = log_ratios > -rng.exponential(size=len(log_ratios))
            accepted = np.hstack([accepted, points[:, is_accepted]])
            if log_ratios.max() > 0:  # the envelope was too low, so its samples are biased
                log_envelope = log_envelope + log_ratios.max() + ENVELOPE_MARGIN
                accepted = accepted[:, :0]
        return accepted[:, :count]
