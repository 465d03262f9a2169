"""The linear model of Rouder et al. (2012), with all but its variance ratios g marginalized.

y = intercept + σ Σₜ Xₜ θₜ + σ ε, with θₜ ~ Normal(0, gₜ) and gₜ ~ InverseGamma(½, rₜ²/2). The
slopes are one such term, whose columns are made orthogonal with a mean square of 1: that is
Zellner and Siow's prior (Liang et al. 2008).
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.families.anova.design import Cells, Design
from bayeszoo.inference.families.anova.normal_equations import JITTER, NormalEquations
from bayeszoo.inference.families.anova.strata import Strata

MAX_STRATIFIED_COEFFICIENTS = 250  # testing for balance needs dense eigendecompositions


class Scales(NamedTuple):
    """The Cauchy scale r of each kind of term. The defaults are those of R's BayesFactor."""

    fixed: float = 0.5
    random: float = 1.0
    covariate: float = 2**0.5 / 4


class LikelihoodTerms(NamedTuple):
    """log |Σ| and log yᵀΣ⁻¹y at each value of g, where Σ is the covariance of y over σ².

    Both are 0 for the model with no effects.
    """

    log_determinant: np.ndarray
    log_squares: np.ndarray


class FixedEffects(NamedTuple):
    """The label of each slope and level effect, and the `matrix` that maps σθ to them."""

    labels: list[str]
    matrix: np.ndarray


class Submodel:
    """The model with the `fixed` terms and all random terms of `design`.

    The coefficient vector θ contains those of the factor terms in order, and then the slopes.

    Attributes:
        slopes: The names of the fixed terms that contain a covariate.
        random: The names of the random terms.
        factors: The names of the other fixed terms, followed by `random`.
        sizes: The number of coefficients that share each variance ratio g.
        prior_scales: The Cauchy scale r of each g.
    """

    def __init__(self, design: Design, fixed: Sequence[str], scales: Scales) -> None:
        self.design = design
        self.degrees_of_freedom = design.n - 1
        self.slopes = [name for name in fixed if name in design.slope_indices]
        self.random = [term.name for term in design.formula.random]
        self.factors = [name for name in fixed if name in design.factor_indices] + self.random
        self.slope_indices = [index for name in self.slopes for index in design.slope_indices[name]]
        sizes = [design.codings[name].size for name in self.factors]
        prior_scales = [
            scales.random if name in self.random else scales.fixed for name in self.factors
        ]
        if self.slopes:
            sizes.append(len(self.slope_indices))
            prior_scales.append(scales.covariate)
        self.sizes = np.array(sizes, int)
        self.prior_scales = np.array(prior_scales)

    @property
    def ratio_names(self) -> list[str]:
        """The name of the term, or of the sum of slope terms, that each g belongs to."""
        slope_names = [" + ".join(self.slopes)] if self.slopes else []
        return self.factors + slope_names

    @cached_property
    def ratio_indices(self) -> np.ndarray:
        """The index of each coefficient's g."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def get_coefficient_indices(self, name: str) -> np.ndarray:
        """Return the indices into θ of the factor term `name`."""
        return np.flatnonzero(self.ratio_indices == self.factors.index(name))

    @cached_property
    def _slope_qr(self) -> Any:
        """The QR decomposition of this submodel's slopes, in the design's orthonormal basis."""
        return np.linalg.qr(self.design.slope_triangular[:, self.slope_indices])

    @cached_property
    def whitening_matrix(self) -> np.ndarray:
        """W such that the centred slope columns X give orthogonal XW, and slopes are Wθ."""
        return np.linalg.inv(self._slope_qr.R) * self.design.n**0.5

    @cached_property
    def equations(self) -> NormalEquations:
        """The normal equations, which apply to balanced and unbalanced designs."""
        return NormalEquations(self.design, self.factors, self._slope_qr.Q, self.ratio_indices)

    @cached_property
    def strata(self) -> Strata | None:
        """The ANOVA strata, or None if the design is unbalanced or too large to test."""
        design = self.design
        if not self.factors:  # the whitened slope columns are already orthogonal
            projections = design.dense_gram[-1, 1:-1] @ self._slope_qr.Q
            return Strata(np.array([[design.n]]), self.sizes, np.array([projections @ projections]))
        is_one_way = len(self.sizes) == 1 and not self.random
        is_too_large = len(self.ratio_indices) > MAX_STRATIFIED_COEFFICIENTS and not is_one_way
        if self.slopes or is_too_large:
            return None
        columns = np.concatenate([design.factor_indices[name] for name in self.factors])
        column_sums = design.factor_dense_products[columns, 0]
        response_products = design.factor_dense_products[columns, -1]
        gram = design.factor_gram[columns][:, columns].toarray()
        centred_gram = gram - np.outer(column_sums, column_sums) / design.n
        return Strata.from_gram(centred_gram, response_products, self.ratio_indices)

    def compute_likelihood_terms(self, log_g: np.ndarray) -> LikelihoodTerms:
        """Evaluate the marginal likelihood's terms at `log_g`, of shape (count, ratios)."""
        if self.strata:
            log_determinant, squares = self.strata.compute_likelihood_terms(np.exp(log_g))
            return LikelihoodTerms(log_determinant, np.log(squares + JITTER))
        log_determinants = []
        log_squares = []
        for batch in self.equations.iterate_batches(len(log_g), for_sampling=False):
            factorization = self.equations.factorize_precision(log_g[batch])
            log_pivots = 2 * np.log(factorization.cholesky.diagonal(axis1=1, axis2=2))
            log_determinants.append(
                factorization.block_log_determinant
                + log_pivots[:, :-1].sum(axis=1)
                + log_g[batch] @ self.sizes
                - np.log(self.design.n)
            )
            log_squares.append(log_pivots[:, -1])
        return LikelihoodTerms(np.concatenate(log_determinants), np.concatenate(log_squares))

    def compute_log_prior(self, log_g: np.ndarray) -> np.ndarray:
        """Return the log prior density of each row of `log_g`. Each r²/g is chi-squared(1)."""
        log_chi_squares = 2 * np.log(self.prior_scales) - log_g
        return (log_chi_squares - np.exp(log_chi_squares) - np.log(2 * np.pi)).sum(axis=-1) / 2

    def sample_conditional(self, log_g: np.ndarray, rng: np.random.Generator | None) -> Draws:
        """Draw the intercept, σ and θ from their posterior given each row of `log_g`.

        If `rng` is None, the intercept and σθ are set to their conditional means.
        """
        design = self.design
        count = len(log_g)
        cholesky, block_inverses, _ = self.equations.factorize_precision(log_g)
        sigma = cholesky[:, -1, -1:]
        whitened = cholesky[:, -1, :-1]
        if rng:
            sigma = sigma / np.sqrt(rng.chisquare(self.degrees_of_freedom, (count, 1)))
            whitened = rng.normal(whitened, sigma)
        joint_effects = np.linalg.solve(cholesky[:, :-1, :-1].mT, whitened[..., None])[..., 0]
        effects = np.empty((count, len(self.ratio_indices)))
        effects[:, self.equations.joint_indices] = joint_effects[:, 1:]

        groups = self.equations.group_blocks
        if groups:
            fitted_products = np.tensordot(joint_effects, groups.cross_products[..., :-1], (1, 2))
            residual_products = groups.cross_products[..., -1] - fitted_products
            group_effects = np.matvec(block_inverses[:, groups.block_indices], residual_products)
            if rng:
                block_cholesky = np.linalg.cholesky(block_inverses)[:, groups.block_indices]
                noise = np.matvec(block_cholesky, rng.standard_normal(group_effects.shape))
                group_effects += sigma[..., None] * noise
            effects[:, groups.coefficient_indices] = group_effects
        return {
            "intercept": design.mean + design.response_norm * joint_effects[:, 0],
            "log_sigma": np.log(design.response_norm * sigma[:, 0]),
            "g": np.exp(log_g),
            "theta": effects / sigma,
        }

    @cached_property
    def fixed_effects(self) -> FixedEffects:
        """The slopes and the fixed factors' level effects, in the data's units."""
        design = self.design
        coefficient_count = len(self.ratio_indices)
        labels = []
        blocks = [np.empty((0, coefficient_count))]
        slope_start = 0
        for name in self.slopes + [name for name in self.factors if name not in self.random]:
            coding = design.codings[name]
            block = np.zeros((len(coding.labels), coefficient_count))
            if coding.is_slope:
                covariate_sds = [
                    design.covariates[column].sd
                    for column in coding.term.columns
                    if column in design.covariates
                ]
                slope_rows = self.whitening_matrix[slope_start : slope_start + coding.size]
                unstandardized_rows = slope_rows / np.prod(covariate_sds)
                block[:, -self.sizes[-1] :] = coding.contrasts @ unstandardized_rows
                slope_start += coding.size
            else:
                block[:, self.get_coefficient_indices(name)] = coding.contrasts
            labels += coding.labels
            blocks.append(block)
        return FixedEffects(labels, np.vstack(blocks))

    def build_whitened_slopes(self, cells: Mapping[str, Cells], row_count: int) -> np.ndarray:
        """Return the columns that the slope coefficients multiply, for the rows in `cells`."""
        columns = self.design.build_slope_columns(cells, self.slopes, row_count)
        return (columns - self.design.slope_means[self.slope_indices]) @ self.whitening_matrix

    def compute_linear_predictor(
        self, draws: Draws, cells: Mapping[str, Cells], row_count: int
    ) -> np.ndarray:
        """Return the mean of y for the rows in `cells`, of shape (*draw shape, row_count)."""
        draw_shape = draws["intercept"].shape
        effects = np.zeros((np.prod(draw_shape, dtype=int), row_count))
        if len(self.ratio_indices):
            theta = draws["theta"].reshape(len(effects), -1)
        if self.slopes:
            slope_columns = self.build_whitened_slopes(cells, row_count)
            effects += theta[:, -self.sizes[-1] :] @ slope_columns.T
        if self.factors:
            contrasts = self.design.build_contrast_matrix(self.factors)
            cell_effects = contrasts @ theta[:, : contrasts.shape[1]].T
            effects += (self.design.build_indicators(cells, self.factors) @ cell_effects).T
        sigma = np.exp(draws["log_sigma"])[..., None]
        return draws["intercept"][..., None] + sigma * effects.reshape(*draw_shape, row_count)
