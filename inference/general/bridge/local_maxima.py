"""Local maxima of a target: optimization, Laplace approximation and label permutations."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import optimize

from bayeszoo.inference.general.bridge.chains import ChainState, update_integers
from bayeszoo.inference.general.proposals.components import compute_matrix_power
from bayeszoo.inference.general.proposals.proposal import Component, IntegerTable
from bayeszoo.inference.general.space.coordinates import Values
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.numerics.batches import estimate_hessian

# A longer axis is not treated as mixture labels, since the swaps grow quadratically.
MAX_LABELS = 10
# Draws from each Laplace approximation, which test whether the regions cover it.
PROBE_COUNT = 128
GRADIENT_ASCENT_STEPS = 10
# Alternations between the integer and the continuous columns in one maximization.
ALTERNATION_COUNT = 4
# Squared Mahalanobis distance within which two maxima are the same.
MAX_SAME_MODE_SQUARED_DISTANCE = 0.25


def run_gradient_ascent(
    target: Target, initial_points: np.ndarray, preconditioner: Component
) -> np.ndarray:
    """Take `GRADIENT_ASCENT_STEPS` steps from each of `initial_points`, with adaptive sizes."""
    state = ChainState.from_points(target, initial_points.copy())
    if not target.continuous_dimension:
        return state.points
    factor = preconditioner.factor
    step_sizes = np.ones((len(initial_points), 1))
    for _ in range(GRADIENT_ASCENT_STEPS):
        gradients = state.gradients @ factor
        points = state.points.copy()
        points[:, : target.continuous_dimension] += step_sizes * gradients @ factor.T
        trial = ChainState.from_points(target, points)
        improved = trial.log_density > state.log_density
        # The next step size is the secant estimate, limited to 10 times the current one.
        trial_slopes = (gradients * (trial.gradients @ factor)).sum(axis=1)
        slope_ratios = trial_slopes / (gradients**2).sum(axis=1)
        growth = np.nan_to_num(1 / np.maximum(1 - slope_ratios, 0.1), nan=0.1)
        step_sizes *= np.where(improved, growth, growth.clip(0.01, 0.3))[:, None]
        state.copy_rows(trial, improved)
    return state.points


def maximize_density(
    target: Target, initial_point: np.ndarray, preconditioner: Component, rng: np.random.Generator
) -> np.ndarray:
    """Return a local maximum, by preconditioned L-BFGS alternating with integer updates."""
    dimension = target.continuous_dimension
    factor = preconditioner.factor
    point = initial_point[None].copy()

    def evaluate_objective(
        whitened: np.ndarray, origin: np.ndarray, max_objective: float
    ) -> tuple[float, np.ndarray]:
        point[0, :dimension] = origin + factor @ whitened
        log_densities, gradients, _ = target.evaluate_points(point)
        objective = -log_densities[0]
        # The line search can backtrack from a finite value, but not from an infinite one.
        return min(objective, max_objective), -gradients[0] @ factor * (objective < max_objective)

    table_width = preconditioner.integer_table.probabilities.shape[1]
    max_integer_steps = np.full(target.size - dimension, table_width - 1)
    for _ in range(ALTERNATION_COUNT if max_integer_steps.size else 1):
        state = ChainState.from_points(target, point)
        update_integers(target, state, max_integer_steps, rng)  # modifies `point`
        log_density = state.log_density[0]
        if dimension and log_density > -np.inf:
            origin = point[0, :dimension].copy()
            max_objective = abs(log_density) - log_density + 100
            result = optimize.minimize(
                evaluate_objective,
                np.zeros(dimension),
                args=(origin, max_objective),
                jac=True,
                method="L-BFGS-B",
                options={"maxfun": 300, "gtol": 1e-2, "ftol": 1e-12},
            )
            point[0, :dimension] = origin + factor @ result.x
    return point[0]


@dataclass(frozen=True)
class LocalGaussian:
    """A Laplace approximation, with `probes` drawn from it.

    At the probes, `log_densities` is the target's, and `log_ratios` is log(target / `component`).
    """

    component: Component
    log_mass: float
    probes: np.ndarray
    log_densities: np.ndarray
    log_ratios: np.ndarray

    @classmethod
    def from_hessian(
        cls, target: Target, centre: np.ndarray, preconditioner: Component, rng: np.random.Generator
    ) -> LocalGaussian:
        """Use as precision the absolute value of the finite-difference Hessian at `centre`."""
        dimension = target.continuous_dimension

        def compute_whitened_gradient(whitened: np.ndarray) -> np.ndarray:
            continuous = centre[:dimension] + preconditioner.factor @ whitened
            gradients = target.evaluate_points(
                np.append(continuous, centre[dimension:])[None]
            ).gradient
            return gradients[0] @ preconditioner.factor

        hessian = estimate_hessian(compute_whitened_gradient, np.zeros(dimension), 1e-4)
        hessian = np.nan_to_num(hessian).clip(-1e50, 1e50)
        squared_precision = hessian.T @ hessian + 1e-4 * np.eye(dimension)
        factor = preconditioner.factor @ compute_matrix_power(squared_precision, -0.25)
        return cls.from_factor(target, centre, factor, rng)

    @classmethod
    def from_factor(
        cls, target: Target, centre: np.ndarray, factor: np.ndarray, rng: np.random.Generator
    ) -> LocalGaussian:
        """Use the covariance `factor @ factor.T`, with the integers fixed at those of `centre`."""
        integers = centre[target.continuous_dimension :]
        integer_table = IntegerTable(integers, np.ones((len(integers), 1)))
        component = Component(1.0, centre[: target.continuous_dimension], factor, integer_table)
        probes = component.transform_uniforms(
            rng.random(PROBE_COUNT), rng.random((PROBE_COUNT, target.size))
        )
        log_densities = target.evaluate_log_density(probes)
        log_mass = target.evaluate_log_density(centre[None])[0] + component.log_normalizer
        log_ratios = log_densities - component.compute_log_density(probes)
        return cls(component, log_mass, probes, log_densities, log_ratios)

    def is_centred_at(self, point: np.ndarray) -> bool:
        """Whether `point` has the same integers, and is within half a standard deviation."""
        component = self.component
        dimension = len(component.mean)
        whitened = (point[:dimension] - component.mean) @ component.whitening_matrix
        has_same_integers = (point[dimension:] == component.integer_table.minima).all()
        return bool(whitened @ whitened < MAX_SAME_MODE_SQUARED_DISTANCE and has_same_integers)


def generate_label_swaps(target: Target, point: np.ndarray) -> np.ndarray:
    """Return copies of `point`, one for each swap of two labels along axes of equal length."""
    values = target.decode_points(point[None])
    axis_lengths = {
        length
        for block in target.blocks
        if not block.discrete
        for length in values[block.name].shape[1:]
    }
    swapped = []
    for label_count in axis_lengths:
        if label_count > MAX_LABELS:
            continue
        for first, second in combinations(range(label_count), 2):
            permutation = np.arange(label_count)
            permutation[[first, second]] = [second, first]
            swapped.append(permute_labels(target, values, permutation))
    if not swapped:
        return np.empty((0, target.size))
    return target.encode_values(
        {name: np.concatenate([copy[name] for copy in swapped]) for name in values}
    )


def permute_labels(target: Target, values: Values, permutation: np.ndarray) -> Values:
    """Apply `permutation` to the label-valued integers of `values`, and to axes of its length."""
    label_count = len(permutation)
    permuted = dict(values)
    for block in target.blocks:
        value = values[block.name]
        _, upper_bounds = target.density.space.bounds[:, block.columns]
        if block.discrete and upper_bounds.max() < label_count:
            permuted[block.name] = permutation[value.clip(0)]
        elif label_count in value.shape[1:]:
            permuted[block.name] = value.take(permutation, axis=value.shape.index(label_count, 1))
    return permuted
