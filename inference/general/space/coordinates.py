"""A model's free variables as one flat vector: unconstrained continuous columns, then integers."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, ancestors, clone_replace

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.space import priors
from bayeszoo.inference.pymc_compat.families import get_family, is_discrete
from bayeszoo.inference.pymc_compat.graphs import (
    build_batch_interpreter,
    build_interpreter,
    freeze_graph,
)
from bayeszoo.inference.pymc_compat.private_api import constant_fold, replace_rvs_by_values
from bayeszoo.inference.pymc_compat.terms import (
    create_bindings,
    create_placeholder,
    infer_static_shape,
)

# Candidate non-centring parameters, from centred (0) to fully non-centred (1).
NONCENTRING_GRID = np.linspace(0, 1, 5)
# In nats. Caps the preference for non-centring in `Block.choose_noncentring`.
MAX_NONCENTRING_BONUS = 0.25
# Below this scale / |location|, a value rounds to its location, which creates a spurious mode.
MIN_RELATIVE_SCALE = 1e-13

Values = dict[str, np.ndarray]
"""Constrained values by variable name, each with a leading axis of draws."""


class BlockFunctions(NamedTuple):
    """Batch functions of a block's value or coordinate, its non-centring, and its parents."""

    forward: Callable[..., list]
    backward: Callable[..., list]
    location_scale: Callable[..., list]


def require_static_shape(variable: Variable, name: str) -> tuple[int, ...]:
    """Return the shape of `variable`. Raises EvidenceError, citing `name`, if it is random."""
    if (shape := infer_static_shape(variable)) is None:
        raise EvidenceError(f"The shape of '{name}' is random. Give it a fixed shape.")
    return shape


def get_location_scale(rv: Variable) -> list[Variable]:
    """Return [location, scale] of the unconstrained coordinates of `rv`, or [] if it has none.

    They affect only the efficiency of non-centring, so they need not be exact.
    """
    op = rv.owner.op
    match get_family(op):
        case "Normal" | "StudentT" | "Laplace" | "Cauchy" | "Logistic" | "LogNormal":
            return list(op.dist_params(rv.owner)[-2:])
        case "LogitNormal" | "Gumbel" | "SkewNormal":
            return list(op.dist_params(rv.owner)[:2])
        case "AsymmetricLaplace":
            rate, _, location = op.dist_params(rv.owner)
            return [location, 1 / rate]
        case "MvNormal" | "MvStudentT":
            mean, covariance = op.dist_params(rv.owner)[-2:]
            return [mean, pt.sqrt(pt.diagonal(covariance, axis1=-2, axis2=-1))]
        case "ZeroSumNormal":
            return [pt.zeros(()), op.dist_params(rv.owner)[0]]
    return []


def apply_noncentring(
    centred: Variable, location: Variable, scale: Variable, noncentring: Variable
) -> Variable:
    """Partially non-centre (Gorinova et al. 2020): `noncentring` 0 is the identity, 1 a z-score."""
    return (centred - location) / scale**noncentring + (1 - noncentring) * location


class Block:
    """One free variable, with the maps between its value and its unconstrained coordinates.

    Attributes:
        value, coordinate, noncentring: Input tensors. The last two have the shape `shape`.
        forward: The coordinate, as a graph of `value`, `noncentring` and the parents' values.
        backward: The inverse of `forward`, as a graph of `coordinate`.
        log_jacobian: The log Jacobian determinant of `backward`.
        log_mass: The log integral of the prior density, or None if it must be estimated.
        location_scale: The location and scale graphs if the block can be non-centred, or else [].
        columns: The block's slice of the flat vector, which `Space` assigns.
    """

    def __init__(self, rv: Variable, space: Space) -> None:
        self.rv = rv
        self.name = rv.name
        self.space = space
        self.value = space.placeholders[rv]
        self.discrete = is_discrete(rv)
        self.log_mass = priors.get_known_log_mass(rv, space.model, self.value.type.shape)
        if rv.name in space.improper:
            self.log_mass = 0.0
        self.transform = priors.choose_transform(rv, space.model, self.value.type.shape)
        self.parents = space.find_parents(rv.owner.inputs)
        self.columns = slice(0)

        self.forward = self.value
        if self.transform:
            unconstrained = self.transform.forward(self.value, *rv.owner.inputs)
            (self.forward,) = space.bind_variables([unconstrained])
        self.shape = require_static_shape(self.forward, rv.name)
        self.coordinate = pt.tensor(shape=self.shape, dtype="float64")
        self.noncentring = self.coordinate.type()
        self.log_jacobian = pt.zeros((), "float64")
        self.location_scale: list[Variable] = []

        backward = self._add_noncentring()
        if self.transform:
            backward, log_jacobian = space.bind_variables(
                [
                    self.transform.backward(backward, *rv.owner.inputs),
                    self.transform.log_jac_det(backward, *rv.owner.inputs),
                ]
            )
            self.log_jacobian += log_jacobian.sum()
        self.backward = pt.specify_shape(backward.astype(self.value.dtype), self.value.type.shape)

    def _add_noncentring(self) -> Variable:
        """Add non-centring to `forward` and `log_jacobian` if the prior's scale is random.

        Returns the centred coordinate as a graph of `coordinate`.
        """
        is_ordered = priors.is_ordered_transform(self.transform)
        parameters = get_location_scale(self.rv) if self.log_mass == 0 or is_ordered else []
        if self.space.centred or not self.space.find_parents(parameters[1:]):
            return self.coordinate
        location, scale = self.space.bind_variables(parameters)
        is_resolvable = pt.all(scale > MIN_RELATIVE_SCALE * abs(location))
        self.log_jacobian = pt.where(is_resolvable, 0.0, np.nan)
        if is_ordered:
            # Entries after the first are log increments, whose location is the log scale.
            is_first = np.arange(self.shape[-1]) == 0
            location = pt.where(is_first, location, pt.log(scale))
            scale = pt.where(is_first, scale, 1)
        self.location_scale = [
            pt.broadcast_to(location, self.shape),
            pt.broadcast_to(scale, self.shape),
        ]
        self.forward = apply_noncentring(self.forward, location, scale, self.noncentring)
        log_factor = self.noncentring * pt.log(scale)
        self.log_jacobian += log_factor.sum()
        return location + pt.exp(log_factor) * (self.coordinate - (1 - self.noncentring) * location)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def _functions(self) -> BlockFunctions:
        parameters = [self.noncentring, *(self.space.placeholders[rv] for rv in self.parents)]
        return BlockFunctions(
            forward=build_batch_interpreter([self.value, *parameters], [self.forward]),
            backward=build_batch_interpreter([self.coordinate, *parameters], [self.backward]),
            location_scale=build_batch_interpreter(
                [self.coordinate, *parameters], self.location_scale or [self.coordinate]
            ),
        )

    def _call_function(
        self, function: Callable, rows: np.ndarray, values: Values, noncentring: np.ndarray
    ) -> list:
        """Call `function` on `rows`, the block's part of `noncentring`, and the parent `values`."""
        block_noncentring = np.broadcast_to(
            noncentring[self.columns].reshape(self.shape), (len(rows), *self.shape)
        )
        return function(rows, block_noncentring, *(values[rv.name] for rv in self.parents))

    def encode_values(self, values: Values, noncentring: np.ndarray) -> np.ndarray:
        """Return the block's coordinates, shape (n, size), from its and its parents' `values`."""
        rows = values[self.name].astype(self.value.dtype)
        (coordinates,) = self._call_function(self._functions.forward, rows, values, noncentring)
        return coordinates.reshape(len(rows), self.size)

    def decode_points(
        self, points: np.ndarray, values: Values, noncentring: np.ndarray
    ) -> np.ndarray:
        """Return the variable's values from the flat `points`, given its parents' `values`."""
        rows = points[:, self.columns].reshape(len(points), *self.shape)
        (decoded,) = self._call_function(self._functions.backward, rows, values, noncentring)
        return decoded

    def choose_noncentring(self, points: np.ndarray, values: Values) -> np.ndarray:
        """Return each entry's non-centring parameter, by minimum Gaussian entropy.

        `points` are posterior draws in centred coordinates, and `values` the same draws decoded.
        """
        centred = points[:, self.columns].reshape(len(points), *self.shape)
        location, scale = self._call_function(
            self._functions.location_scale, centred, values, np.zeros(points.shape[1])
        )
        # Prefer non-centring: too little biases the estimate, and too much only slows it.
        bonus = np.minimum(np.log(scale).var(axis=0), MAX_NONCENTRING_BONUS)
        entropies = [
            np.log(apply_noncentring(centred, location, scale, candidate).std(axis=0))
            + candidate * (np.log(scale).mean(axis=0) - bonus)
            for candidate in NONCENTRING_GRID
        ]
        return NONCENTRING_GRID[np.argmin(np.nan_to_num(entropies, nan=np.inf), axis=0)].ravel()


class Space:
    """The blocks of all free variables of `model`, in topological order.

    Args:
        model: The PyMC model.
        centred: Disable non-centring.
        improper: Names of the variables whose prior is allowed to be improper.
    """

    def __init__(
        self, model: pm.Model, centred: bool = False, improper: Sequence[str] = ()
    ) -> None:
        self.model = model
        self.centred = centred
        self.improper = improper
        self.placeholders = {rv: create_placeholder(rv) for rv in model.free_RVs}
        for rv, value in self.placeholders.items():
            require_static_shape(value, rv.name)
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self.bindings = create_bindings(observed, self.placeholders)
        sorted_rvs = sorted(model.free_RVs, key=lambda rv: len(self.find_ancestors([rv])))
        self.blocks = [Block(rv, self) for rv in sorted_rvs]
        self.size = 0
        for block in sorted(self.blocks, key=lambda block: block.discrete):
            block.columns = slice(self.size, self.size + block.size)
            self.size += block.size
        self.continuous_dimension = sum(block.size for block in self.blocks if not block.discrete)
        self.bounds = np.tile([[-np.inf], [np.inf]], self.size)
        for block in self.blocks:
            if block.discrete:
                self._set_bounds(block)

    def _set_bounds(self, block: Block) -> None:
        """Store those bounds of the discrete `block` that are constant."""
        for side, bound in enumerate(priors.get_integer_bounds(block.rv)):
            graphs = self.bind_variables([pt.as_tensor(bound)])
            (value,) = constant_fold(graphs, raise_not_constant=False)
            if not isinstance(value, Variable):
                self.bounds[side, block.columns] = np.broadcast_to(value, block.shape).ravel()

    def bind_variables(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Copy `graphs` with data for the observed variables and placeholders for the free ones."""
        return freeze_graph(replace_rvs_by_values(graphs, rvs_to_values=self.bindings))

    def build_sampler(self, rv: Variable) -> Callable[..., list]:
        """Return a function that draws `rv`, given its parents' values and `rng=`."""
        parents = [self.placeholders[parent] for parent in self.find_parents(rv.owner.inputs)]
        # Clone the node, so that binding does not replace `rv` itself.
        draw = rv.owner.clone().outputs[rv.index]
        return build_interpreter(parents, self.bind_variables([draw]))

    def find_parents(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Return the free variables that `graphs` depend on directly."""
        variables = set(ancestors(graphs, blockers=self.model.basic_RVs))
        return [rv for rv in self.model.free_RVs if rv in variables]

    def find_ancestors(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Return the free and observed variables that `graphs` depend on transitively."""
        variables = set(ancestors(graphs))
        return [rv for rv in self.model.basic_RVs if rv in variables]

    def get_block(self, column: int) -> Block:
        """Return the block that contains `column` of the flat vector."""
        return next(
            block for block in self.blocks if block.columns.start <= column < block.columns.stop
        )

    def encode_values(self, values: Values, noncentring: np.ndarray) -> np.ndarray:
        """Convert constrained `values` to flat points of shape (n, size)."""
        point_count = len(next(iter(values.values())))
        points = np.empty((point_count, self.size))
        for block in self.blocks:
            points[:, block.columns] = block.encode_values(values, noncentring)
        return points

    def decode_points(self, points: np.ndarray, noncentring: np.ndarray) -> Values:
        """Convert flat `points` of shape (n, size) to constrained values."""
        values: Values = {}
        for block in self.blocks:
            values[block.name] = block.decode_points(points, values, noncentring)
        return values

    def choose_noncentring(self, values: Values) -> np.ndarray:
        """Return the non-centring parameter of each column, chosen from posterior `values`."""
        noncentring = np.zeros(self.size)
        centred_points = self.encode_values(values, noncentring)
        for block in self.blocks:
            if block.location_scale:
                noncentring[block.columns] = block.choose_noncentring(centred_points, values)
        return noncentring

    def substitute_coordinates(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Rewrite `graphs` of the placeholders as graphs of the blocks' coordinates."""
        for block in reversed(self.blocks):
            graphs = clone_replace(graphs, {block.value: block.backward})
        return list(graphs)

    def flatten_inputs(
        self, graphs: Sequence[Variable], point: Variable, noncentring: Variable
    ) -> list[Variable]:
        """Rewrite `graphs` of the blocks' inputs as graphs of vectors `point` and `noncentring`."""
        replacements = {}
        for block in self.blocks:
            for variable, vector in ((block.coordinate, point), (block.noncentring, noncentring)):
                flat = vector[block.columns] if block.shape else vector[block.columns.start]
                replacements[variable] = flat.reshape(block.shape) if len(block.shape) > 1 else flat
        return clone_replace(graphs, replacements)
