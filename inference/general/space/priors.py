"""The unconstraining transform, normalizing constant and support of a free variable's prior."""

from math import lgamma, prod

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.inference.general.space.cholesky import CorrelationRows, SphericalRows
from bayeszoo.inference.pymc_compat import private_api
from bayeszoo.inference.pymc_compat.families import (
    NORMALIZED_FAMILIES,
    find_components,
    get_family,
    is_discrete,
)
from bayeszoo.inference.pymc_compat.private_api import CircularTransform, Transform


def get_default_transform(rv: Variable) -> Transform | None:
    """Return PyMC's default transform for `rv`, or the log-odds for a LogitNormal."""
    if get_family(rv.owner.op) == "LogitNormal":  # PyMC registers no transform for it
        return transforms.logodds
    return private_api.get_default_transform(rv)


def flatten_transform(transform: Transform | None) -> list[Transform]:
    """Return the elementary transforms of `transform`, expanding chains recursively."""
    if isinstance(transform, transforms.ChainedTransform):
        return [leaf for child in transform.transform_list for leaf in flatten_transform(child)]
    return [] if transform is None else [transform]


def choose_transform(rv: Variable, model: pm.Model, shape: tuple[int, ...]) -> Transform | None:
    """Return a bijection from the support of `rv`, of `shape`, to unconstrained coordinates."""
    if is_discrete(rv):
        return None
    # The circular transform is periodic, so the integral over its coordinate diverges.
    chain = [
        transforms.Interval(-np.pi, np.pi)
        if isinstance(transform, CircularTransform)
        else transform
        for transform in flatten_transform(model.rvs_to_transforms[rv] or get_default_transform(rv))
    ]
    if len(chain) == 1 and type(chain[0]) is transforms.CholeskyCovPacked:
        return SphericalRows(shape[-1])
    if len(chain) == 1 and type(chain[0]) is transforms.CholeskyCorrTransform:
        return CorrelationRows(shape[-1])
    if len(chain) > 1:
        return transforms.ChainedTransform(chain)
    return chain[0] if chain else None


def find_added_transforms(rv: Variable, model: pm.Model) -> list[Transform] | None:
    """Return the transforms of `rv` after its default one, or None if the default was replaced."""
    chain = flatten_transform(model.rvs_to_transforms[rv])
    default = get_default_transform(rv)
    if default is None or not chain:
        return chain
    first, *added = chain
    return added if private_api.is_same_transform(first, default) else None


def is_ordered_transform(transform: Transform | None) -> bool:
    """Return whether `transform` is exactly `Ordered`, without a positivity constraint."""
    return (
        transform is not None and type(transform) is transforms.Ordered and not transform.positive
    )


def get_known_log_mass(rv: Variable, model: pm.Model, shape: tuple[int, ...]) -> float | None:
    """Return the log integral of the density of the free `rv`, or None if it must be estimated."""
    op = rv.owner.op
    added_transforms = find_added_transforms(rv, model)
    if get_family(op) == "PartialObserved" and op.ndim_supp and added_transforms == []:
        return 0.0  # PyMC assigns the joint density to the observed entries
    if added_transforms is None or not find_components(rv, model) <= NORMALIZED_FAMILIES:
        return None
    if get_family(op) == "_LKJCholeskyCov":
        sd_dist = rv.owner.inputs[-1]
        if get_default_transform(sd_dist) is not transforms.log:
            return None
    if not added_transforms:
        return 0.0
    # Each of the n! orderings of n independent, identically distributed entries has equal mass.
    is_ordered = len(added_transforms) == 1 and is_ordered_transform(added_transforms[0])
    if is_ordered and isinstance(op, RandomVariable) and op.ndim_supp == 0 and shape:
        parameters = op.dist_params(rv.owner)
        if all(parameter.ndim == 0 or parameter.type.broadcastable[-1] for parameter in parameters):
            return -prod(shape[:-1]) * lgamma(shape[-1] + 1)
    return None


def get_integer_bounds(rv: Variable) -> tuple[Variable | float, Variable | float]:
    """Return the inclusive lower and upper bounds of the discrete `rv`, infinite if unknown."""
    op = rv.owner.op
    match get_family(op):
        case "Bernoulli":
            return 0, 1
        case "Categorical":
            return 0, op.dist_params(rv.owner)[0].shape[-1] - 1
        case "DiscreteUniform":
            lower, upper = op.dist_params(rv.owner)
            return lower, upper
        case "Binomial" | "BetaBinomial":
            return 0, op.dist_params(rv.owner)[0]
        case "Poisson" | "NegBinomial" | "Geometric":
            return 0, np.inf
    return -np.inf, np.inf
