"""The density of a model's remaining variables, with the latent effects marginalized.

The effects are drawn from a Gaussian approximation, which is exact if there are no sites. The
importance weight of that draw under the model's own density is an unbiased estimate of the
marginal density. So a poor approximation, or an error in the graph analysis, adds no bias.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from bayeszoo.inference.general.importance.integrand import DensityEstimate, Integrand
from bayeszoo.inference.general.marginalization import kernels
from bayeszoo.inference.general.marginalization.approximation import (
    GaussianApproximation,
    GaussianApproximator,
)
from bayeszoo.inference.general.marginalization.predictor import LinearPredictor, LinearSystem
from bayeszoo.inference.general.proposals.proposal import MIN_LOG_VALUE
from bayeszoo.inference.general.protocol import NotApplicableError
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.pymc_compat.vectorized import evaluate_in_chunks

# Candidate draws for each independent group of effects.
NODE_COUNT = 8
# Scale of the logistic distribution of the quadrature nodes, in standard deviations.
NODE_SCALE = 1.5
# Array entries for each site, over all the Newton steps and nodes.
COST_PER_SITE = 400
# Limit on |mean| / sd. Beyond it a draw rounds to the mean, which gives a spurious infinite mode.
MAX_MEAN_TO_SD_RATIO = 1e12
# Offsets from a site's centre, in standard deviations, at which its concavity is tested.
CONCAVITY_TEST_OFFSETS = np.sinh(np.linspace(-19, 19, 77))


class WhitenedDraw(NamedTuple):
    """Whitened `effects` (point, effect), and log(their density / standard normal density)."""

    effects: np.ndarray
    log_density_ratio: np.ndarray


class MarginalIntegrand(Integrand):
    """`full_target` with the effects of `predictor` marginalized.

    Requires `predictor.compute_sparsity()`.
    """

    def __init__(self, full_target: Target, predictor: LinearPredictor) -> None:
        super().__init__(full_target, predictor.outer_blocks)
        self.predictor = predictor
        self.approximator = GaussianApproximator(predictor)
        self.cost += predictor.cost + COST_PER_SITE * predictor.site_count
        self.is_stochastic = predictor.site_count > 0

        all_columns = np.arange(full_target.size)
        effect_columns = np.concatenate([all_columns[block.columns] for block in predictor.effects])
        self._effect_columns = effect_columns[predictor.ordering.order]

        groups = predictor.ordering.groups
        self._groups = groups
        group_sizes = np.bincount(groups + 1)[groups + 1]
        self._is_singleton = (group_sizes == 1) & (groups >= 0)
        # A site belongs to the group of its first effect, since the shared effects come last.
        layout = predictor.layout
        first_effects = np.r_[layout.indices, 0][layout.indptr[: predictor.site_count]]
        labels = np.r_[groups[first_effects], groups]
        # Indicator matrix with a row for each group, and a column for each site and then effect.
        self._membership = sparse.csr_array(
            (labels >= 0, (labels.clip(0), range(len(labels)))), dtype=float
        )

    def estimate_log_density(
        self, points: np.ndarray, rng: np.random.Generator | None
    ) -> DensityEstimate:
        """Estimate the marginal density without bias or, if `rng` is None, by Laplace's method."""
        packed = evaluate_in_chunks(
            partial(self._draw_effects, rng=rng),
            points,
            self.predictor.effect_count + 1,
            self.predictor.values_per_point,
        )
        log_proposal = packed[:, 0]
        full_points = np.array(self.target.embed_points(points))
        full_points[:, self._effect_columns] = packed[:, 1:]
        joint = super().estimate_log_density(full_points, rng)
        log_density = np.where(np.isnan(log_proposal), np.nan, joint.log_density - log_proposal)
        return DensityEstimate(log_density, full_points, joint.terms)

    def set_reference_point(self, point: np.ndarray) -> None:
        """Start later Newton iterations from the site quadratics at `point`."""
        if self.is_stochastic:
            fit = self.approximator.fit_at_mode(
                point[None], self.predictor.build_system(point[None])
            )
            self.approximator.initial_sites = fit.sites

    def validate_reference_point(self, point: np.ndarray) -> None:
        """Set the reference `point`, and raise `NotApplicableError` if a site is not concave."""
        if not self.is_stochastic:
            return
        self.set_reference_point(point)
        sites = self.approximator.initial_sites
        offsets = CONCAVITY_TEST_OFFSETS[:, None] / np.sqrt(sites.curvatures + 1)
        (log_densities,) = self.predictor.evaluate_sites(
            point[None], (sites.centres + offsets)[None]
        )
        differences = np.diff(log_densities, axis=0)
        rounding_errors = 1e-9 * (1 + abs(log_densities[1:]) + abs(log_densities[:-1]))
        spacings = np.diff(offsets, axis=0)
        min_slopes = (differences - rounding_errors) / spacings
        max_slopes = (differences + rounding_errors) / spacings
        if (min_slopes[1:] > max_slopes[:-1]).any():
            raise NotApplicableError(
                "The density is not log-concave in the latent effects, so they may be multimodal."
            )

    def _draw_effects(self, points: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Draw the effects at each of `points`, or take their mode if `rng` is None.

        Return shape (point, 1 + effect), with the log proposal density in column 0.
        """
        system = self.predictor.build_system(points)
        fit = self.approximator.fit_at_mode(points, system)
        log_proposal = np.zeros(len(points))
        if rng is None:
            deviations = np.zeros(fit.means.shape)
        elif self.is_stochastic:
            fit = self.approximator.shift_towards_mean(points, system, fit)
            deviations, log_proposal = self._resample_nodes(points, system, fit, rng)
        else:
            deviations = rng.standard_normal(fit.means.shape)
        pivots = fit.factors[:, self.approximator.diagonal_indices]
        log_proposal += (np.log(pivots) - deviations**2 / 2 - np.log(2 * np.pi) / 2).sum(axis=1)
        log_proposal[~(pivots * abs(fit.means) < MAX_MEAN_TO_SD_RATIO).all(axis=1)] = np.nan
        kernels.solve_transposed_factor(self.predictor.layout, fit.factors, deviations[:, None])
        return np.column_stack([log_proposal, fit.means + deviations])

    def _resample_nodes(
        self,
        points: np.ndarray,
        system: LinearSystem,
        fit: GaussianApproximation,
        rng: np.random.Generator,
    ) -> WhitenedDraw:
        """For each group of effects, select one of `NODE_COUNT` nodes by importance weight.

        A group of one effect uses a randomly shifted quadrature rule, which is unbiased. A larger
        group uses antithetic draws. The shared effects have a single draw.
        """
        point_count, effect_count = fit.means.shape
        site_count = self.predictor.site_count
        nodes = rng.standard_normal((point_count, NODE_COUNT // 2, effect_count))
        nodes = np.hstack([nodes, -nodes])
        is_shared = self._groups < 0
        nodes[..., is_shared] = nodes[:, :1, is_shared]

        rule_shifts = rng.random((point_count, 1, self._is_singleton.sum()))
        levels = (np.arange(NODE_COUNT)[:, None] + rule_shifts) / NODE_COUNT
        rule_nodes = NODE_SCALE * special.logit(levels)
        nodes[..., self._is_singleton] = rule_nodes
        spacings = NODE_SCALE / (levels * (1 - levels))
        log_rule_weights = np.zeros(nodes.shape)
        log_rule_weights[..., self._is_singleton] = (
            np.log(spacings / np.sqrt(2 * np.pi)) - rule_nodes**2 / 2
        )

        def sum_by_group(membership: sparse.csr_array, values: np.ndarray) -> np.ndarray:
            sums = values.reshape(point_count * NODE_COUNT, -1) @ membership.T
            return sums.reshape(point_count, NODE_COUNT, -1)

        site_residuals = self._compute_site_residuals(points, system, fit, nodes)
        residuals = sum_by_group(self._membership[:, :site_count], site_residuals)
        log_weights = residuals + sum_by_group(self._membership[:, site_count:], log_rule_weights)
        selected = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=1, keepdims=True)
        log_mean_weights = special.logsumexp(log_weights, axis=1, b=1 / NODE_COUNT)
        log_ratios = np.take_along_axis(residuals, selected, 1)[:, 0] - log_mean_weights
        effects = np.take_along_axis(nodes, selected[..., self._groups], 1)[:, 0]
        return WhitenedDraw(effects, log_ratios.sum(axis=1))

    def _compute_site_residuals(
        self,
        points: np.ndarray,
        system: LinearSystem,
        fit: GaussianApproximation,
        nodes: np.ndarray,
    ) -> np.ndarray:
        """Return each site's log density minus its quadratic, with shape (point, node, site).

        `nodes` (point, node, effect) are whitened with respect to `fit`.
        """
        site_count = self.predictor.site_count
        deviations = nodes.copy()
        kernels.solve_transposed_factor(self.predictor.layout, fit.factors, deviations)
        rows = self.approximator.multiply_matrix(
            system, deviations + fit.means[:, None], site_count
        )
        rows += system.offsets[:, None, :site_count]
        centres, gradients, curvatures = (array[:, None] for array in fit.sites)
        offsets = rows - centres
        quadratics = offsets * (gradients - curvatures / 2 * offsets)
        residuals = self.predictor.evaluate_sites(points, rows) - quadratics
        return np.nan_to_num(residuals, nan=MIN_LOG_VALUE)
