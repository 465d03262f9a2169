"""The part of the PyMC graph that both mixtures share: the components, and the observed rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.inference.families.mixture.problem import Mixture

type Dims = Mapping[str, Sequence[str]]


class Components(NamedTuple):
    """PyTensor variables in scaled units, for K components, C continuous and B binary columns."""

    mean: Any  # (K, C)
    covariance: Any  # (K, C, C)
    probability: Any  # (K, B)


def add_components(mixture: Mixture, dims: Dims) -> Components:
    """Add the conjugate priors of the components to the PyMC model in context."""
    prior = mixture.prior
    component_count = mixture.weight_prior.component_count
    mean = pt.zeros((component_count, 0))
    covariance = pt.zeros((component_count, 0, 0))
    probability = pt.zeros((component_count, 0))
    if prior.correlated:
        scale = np.linalg.inv(prior.scale)
        precision = pm.Wishart(
            "precision", int(prior.degrees_of_freedom), scale, dims=dims["precision"]
        )
        covariance = pt.linalg.inv(precision)
        pm.Deterministic("variance", pt.diagonal(covariance, 0, 1, 2), dims=dims["variance"])
        mean = pm.MvNormal("mean", prior.centre, covariance / prior.shrinkage, dims=dims["mean"])
    elif mixture.columns.continuous:
        rate = prior.scale.diagonal() / 2
        variance = pm.InverseGamma(
            "variance", prior.degrees_of_freedom / 2, rate, dims=dims["variance"]
        )
        covariance = variance[..., None] * np.eye(len(mixture.columns.continuous))
        sd = pt.sqrt(variance / prior.shrinkage)
        mean = pm.Normal("mean", prior.centre, sd, dims=dims["mean"])
    if mixture.columns.binary:
        probability = pm.Beta("chance", prior.one_counts, prior.zero_counts, dims=dims["chance"])
    return Components(mean, covariance, probability)


def add_observations(mixture: Mixture, weights: Any, components: Components, dims: Dims) -> None:
    """Add `y`, in the data's units and with assignments marginalized, to the model in context."""
    data = mixture.data
    columns = mixture.columns
    scale = data.scale[columns.continuous]
    mean = data.centre[columns.continuous] + scale * components.mean
    covariance = components.covariance * np.outer(scale, scale)
    if columns.binary or any(columns.rounding):
        # pm.Mixture does not support components that are partly discrete, or rounded.
        row_signature = "(d)" if data.dimension > 1 else "()"
        pm.CustomDist(
            "y",
            weights,
            mean,
            covariance,
            components.probability,
            np.zeros(data.dimension),  # binds d in the signature
            signature=f"(k),(k,c),(k,c,c),(k,b),(d)->{row_signature}",
            logp=partial(_build_log_density, mixture),
            random=partial(_sample_rows, mixture),
            observed=data.observed,
            dims=dims["y"],
        )
        return
    if data.dimension > 1:
        gaussians = pm.MvNormal.dist(mean, covariance)
    else:
        gaussians = pm.Normal.dist(mean[:, 0], covariance[:, 0, 0] ** 0.5)
    pm.Mixture("y", weights, gaussians, observed=data.observed, dims=dims["y"])


def _build_log_density(
    mixture: Mixture, y: Any, weights: Any, mean: Any, covariance: Any, probability: Any, _: Any
) -> Any:
    """Build the graph of each row's log density, with a penalty for the rounding variance."""
    columns = mixture.columns
    log_joint = pt.log(weights)
    y = (y if mixture.data.dimension > 1 else y[..., None])[..., None, :]
    if columns.continuous:
        log_joint += pm.logp(pm.MvNormal.dist(mean, covariance), y[..., columns.continuous])
        rounding_variance = mixture.rounding * mixture.data.scale[columns.continuous] ** 2
        precision_diagonal = pt.diagonal(pt.linalg.inv(covariance), 0, -2, -1)
        log_joint -= (precision_diagonal * rounding_variance).sum(axis=-1) / 2
    if columns.binary:
        high_levels = [columns.levels[index][1] for index in columns.binary]
        is_high = pt.eq(y[..., columns.binary], high_levels)
        log_joint += pm.logp(pm.Bernoulli.dist(probability), is_high).sum(axis=-1)
    return pt.logsumexp(log_joint, axis=-1)


def _sample_rows(
    mixture: Mixture,
    weights: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    probability: np.ndarray,
    _: np.ndarray,
    *,
    rng: np.random.Generator,
    size: Any,
) -> np.ndarray:
    """Sample `size` rows from one set of parameters, which PyMC pads with leading unit axes."""
    weights = weights.reshape(weights.shape[-1:])
    mean = mean.reshape(mean.shape[-2:])
    covariance = covariance.reshape(covariance.shape[-3:])
    probability = probability.reshape(probability.shape[-2:])
    columns = mixture.columns
    assignments = rng.choice(len(weights), size, p=weights)
    y = np.empty((*np.shape(assignments), mixture.data.dimension))
    noise = rng.standard_normal((*mean[assignments].shape, 1))
    cholesky_factors = np.linalg.cholesky(covariance)[assignments]
    y[..., columns.continuous] = mean[assignments] + (cholesky_factors @ noise)[..., 0]
    level_indices = np.moveaxis(rng.binomial(1, probability[assignments]), -1, 0)
    for column, indices in zip(columns.binary, level_indices, strict=True):
        y[..., column] = np.take(columns.levels[column], indices)
    return y if mixture.data.dimension > 1 else y[..., 0]
