"""Fit of a region's mixture to draws, with the candidates compared on a validation set."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bayeszoo.inference.general.proposals.components import (
    match_moments,
    match_scores,
    split_components,
)
from bayeszoo.inference.general.proposals.proposal import (
    Component,
    Region,
    evaluate_components,
    logsumexp_rows,
)
from bayeszoo.inference.general.proposals.sinh_arcsinh import SinhArcsinhTransform
from bayeszoo.inference.general.space.density import Target

# Components in one region. Each adds to the cost of every evaluation of the proposal.
MAX_COMPONENTS = 8
# Draws are thinned to this many to bound the cost of a fit, unless the dimension needs more.
MAX_FIT_DRAWS = 6000
FIT_DRAWS_PER_DIMENSION = 60
# Candidate shrinkages of the correlations towards zero.
SHRINKAGES = (0.0, 0.3, 1.0)
# Nats for each validation draw that a more complex fit must gain, to justify its cost.
MIN_LOSS_REDUCTION = 0.005
# A mixture is adequate once log(target / mixture) has a standard deviation below this, in nats.
ADEQUATE_LOG_RATIO_SD = 0.1
# In nats. Without it, one draw outside every integer table would make all the losses infinite.
MAX_LOSS_PER_DRAW = 1e4


@dataclass(frozen=True)
class FitData:
    """Draws with the target's log densities and gradients. The last quarter is for validation."""

    draws: np.ndarray
    log_densities: np.ndarray
    gradients: np.ndarray

    @property
    def training_count(self) -> int:
        return 3 * len(self.draws) // 4

    def compute_log_ratios(self, components: list[Component]) -> np.ndarray:
        """Return log(target / mixture of `components`) at the validation draws."""
        validation_draws = self.draws[self.training_count :]
        log_mixture = logsumexp_rows(evaluate_components(components, validation_draws))
        return self.log_densities[self.training_count :] - log_mixture

    def compute_loss(self, components: list[Component]) -> float:
        """Return the mean negative log density of `components` at the validation draws."""
        losses = self.compute_log_ratios(components) - self.log_densities[self.training_count :]
        return float(np.nan_to_num(np.minimum(losses, MAX_LOSS_PER_DRAW).mean(), nan=np.inf))


def fit_region(
    target: Target,
    draws: np.ndarray,
    log_densities: np.ndarray,
    gradients: np.ndarray,
    previous: Region | None = None,
) -> Region:
    """Fit a mixture to `draws` (draw, column), which are in chain order.

    A first fit has one component. With `previous`, transforms, mixtures and `previous` itself are
    candidates too.
    """
    max_draw_count = max(MAX_FIT_DRAWS, FIT_DRAWS_PER_DIMENSION * target.size)
    thinning = math.ceil(len(draws) / max_draw_count)
    data = FitData(draws[::thinning], log_densities[::thinning], gradients[::thinning])
    allow_mixture = previous is not None
    candidates = [fit_components(target, data, allow_mixture)]
    if target.laplace:
        candidates.append(fit_unwhitened_columns(target, data, allow_mixture))
    if previous:
        candidates.append(previous.components)
    best = min(candidates, key=data.compute_loss)
    return Region(best, float(np.median(data.compute_log_ratios(best))), data.draws)


def fit_region_to_draws(target: Target, draws: np.ndarray) -> Region:
    """Evaluate `target` and its gradient at `draws`, and fit a region with one component."""
    log_densities, gradients, _ = target.evaluate_points(draws)
    return fit_region(target, draws, log_densities, gradients)


def attach_transform(
    components: list[Component], transform: SinhArcsinhTransform | None
) -> list[Component]:
    """Return copies of `components` that apply to points under `transform`."""
    return [replace(component, transform=transform) for component in components]


def fit_shrunk_gaussians(target: Target, draws: np.ndarray) -> list[list[Component]]:
    """Return a one-component mixture for each of `SHRINKAGES`, by moment matching on `draws`."""
    weights = np.ones(len(draws))
    return [[match_moments(target, draws, weights, shrinkage)] for shrinkage in SHRINKAGES]


def fit_components(target: Target, data: FitData, allow_mixture: bool) -> list[Component]:
    """Return the candidate with the lowest validation loss.

    The candidates are Gaussians by moment and score matching and, if `allow_mixture`, Gaussians
    under a sinh-arcsinh transform and mixtures by repeated splitting.
    """
    compute_loss = data.compute_loss
    training_draws = data.draws[: data.training_count]
    gaussians = fit_shrunk_gaussians(target, training_draws)
    candidates = list(gaussians)
    if 0 < target.continuous_dimension < data.training_count and data.gradients.std(axis=0).all():
        (diagonal,) = gaussians[-1]
        with suppress(np.linalg.LinAlgError):
            gradients = data.gradients[: data.training_count]
            score_matched = [match_scores(diagonal, training_draws, gradients)]
            # For a stuck chain the covariance is singular, and then computing its loss raises.
            candidates = [min(*candidates, score_matched, key=compute_loss)]
    best = min(candidates, key=compute_loss)
    if not allow_mixture:
        return best

    transform = None
    if target.continuous_dimension:
        trial_transform = SinhArcsinhTransform.from_draws(
            training_draws[:, : target.continuous_dimension]
        )
        transformed_draws = trial_transform.forward(training_draws).points
        transformed_gaussians = fit_shrunk_gaussians(target, transformed_draws)
        best_transformed = min(
            (attach_transform(gaussian, trial_transform) for gaussian in transformed_gaussians),
            key=compute_loss,
        )
        if compute_loss(best_transformed) < compute_loss(best) - MIN_LOSS_REDUCTION:
            best = best_transformed
            gaussians = transformed_gaussians
            training_draws = transformed_draws
            transform = trial_transform

    mixture = gaussians[0]
    while len(mixture) < MAX_COMPONENTS:
        if data.compute_log_ratios(best).std() < ADEQUATE_LOG_RATIO_SD:
            break
        try:
            split_mixture = split_components(target, training_draws, mixture)
        except np.linalg.LinAlgError:
            break
        loss = compute_loss(attach_transform(mixture, transform))
        split_loss = compute_loss(attach_transform(split_mixture, transform))
        if len(split_mixture) <= len(mixture) or not loss - split_loss > MIN_LOSS_REDUCTION:
            break
        mixture = split_mixture
        best = min(best, attach_transform(mixture, transform), key=compute_loss)
    return best


def fit_unwhitened_columns(target: Target, data: FitData, allow_mixture: bool) -> list[Component]:
    """Fit the columns that `target` does not whiten, and use a standard normal for the others."""
    column_mask = ~target.whitened_mask
    continuous_mask = column_mask[: target.continuous_dimension]
    fitted_columns = target.columns[column_mask]
    blocks = [block for block in target.blocks if block.columns.start in fitted_columns]
    squared_norms = (data.draws[:, target.whitened_mask] ** 2).sum(axis=1)
    marginal_data = FitData(
        data.draws[:, column_mask],
        data.log_densities + squared_norms / 2,
        data.gradients[:, continuous_mask],
    )
    marginal_target = replace(target, blocks=blocks, laplace=None)
    marginal_components = fit_components(marginal_target, marginal_data, allow_mixture)

    transform = marginal_components[0].transform
    if transform:
        transform = transform.embed_columns(continuous_mask)
    components = []
    for component in marginal_components:
        mean = np.zeros(target.continuous_dimension)
        mean[continuous_mask] = component.mean
        factor = np.eye(target.continuous_dimension)
        factor[np.ix_(continuous_mask, continuous_mask)] = component.factor
        components.append(replace(component, mean=mean, factor=factor, transform=transform))
    return components
