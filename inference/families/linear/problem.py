"""A linear regression's prior, its polynomial basis, and the SVD of its design matrix."""

import math
from collections import Counter
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.errors import InputError

MAX_DEGREE = 15  # higher powers are numerically collinear
MAX_TERMS = 300  # columns of the design matrix; bounds the time of its SVD
MAX_DESIGN_VALUES = 5 * 10**7  # rows × terms; 400 MB
MIN_RATE = 1e-20  # keeps σ above rounding error, so that noiseless data have a proper posterior
LOG_G_RANGE = (-80, 100)  # the prior of log g has mass below 10⁻¹⁷ outside this interval
CONSTANT_TERM_TOLERANCE = 1e-12  # the RMS of a centred column, relative to the uncentred one
SINGULAR_VALUE_TOLERANCE = 1e-14  # relative to the design's norm; smaller values are rounding error

type Monomial = tuple[int, ...]
"""The sorted indices of the features in a product, with repeats for powers."""


class LinearPrior(NamedTuple):
    """Each weight ~ Normal(0, g·σ²), and σ² ~ InverseGamma(`shape`, `compute_rate(g)`).

    √g is `weight_scale`, or is half-Cauchy if that is None; the intercept then has 1 + g instead
    of g. Without a `variance_prior`, the total variance (1 + g)·σ² is InverseGamma(1, 1).
    """

    weight_scale: float | None
    variance_prior: tuple[float, float] | None

    @property
    def shape(self) -> float:
        """The shape parameter of the prior of σ²."""
        if self.variance_prior is None:
            return 1.0
        shape, _ = self.variance_prior
        return shape

    def compute_rate(self, g: Any) -> Any:
        """Return the rate parameter of the prior of σ², for an array or a PyTensor variable `g`."""
        if self.variance_prior is None:
            return 1 / (1 + g) + MIN_RATE
        _, rate = self.variance_prior
        return rate + 0 * g  # broadcasts to the shape of `g`

    def compute_relative_variances(self, g: Any, term_count: int) -> Any:
        """Return each weight's prior variance divided by σ², on a new last axis of `g`."""
        return g[..., None] + (np.arange(term_count) == 0) * float(self.weight_scale is None)

    @staticmethod
    def compute_log_density(log_g: np.ndarray) -> np.ndarray:
        """Return the log prior density of `log_g`, where √g is half-Cauchy."""
        return -np.logaddexp(log_g / 2, -log_g / 2) - np.log(np.pi)

    def convert_to_draws(self, weights: np.ndarray, noise: np.ndarray, g: np.ndarray) -> Draws:
        """Return the model's named variables. `noise` is σ, and `g` is omitted if it is fixed."""
        draws = {"weights": weights, "noise": noise}
        if not self.weight_scale:
            draws["weight_scale"] = np.sqrt(g)
        return draws


class Polynomial:
    """The monomials up to `degree`, each divided by its root mean square over the rows of `data`.

    If `centred`, the mean of every term but the intercept is subtracted first, so that shrinking
    the weights does not change the intercept.

    Attributes:
        names: The name of each term.
        design: The design matrix, of shape (rows, terms).
    """

    def __init__(self, data: Points, degree: int, centred: bool) -> None:
        self.centred = centred
        self._terms = _list_monomials(len(data.raw), data.dimension, degree)
        if centred:
            self._terms = _drop_binary_powers(self._terms, data.points)
        self.names = _format_term_names(self._terms, data.features)
        self.design = self._evaluate_monomials(data.points)
        uncentred_rms = np.sqrt(np.mean(self.design**2, axis=0))
        self._means = np.append(0, self.design.mean(axis=0)[1:] * centred)
        self.design -= self._means
        self._scales = np.sqrt(np.mean(self.design**2, axis=0))
        # A term that is constant up to rounding error becomes a column of zeros.
        self._scales[self._scales <= CONSTANT_TERM_TOLERANCE * uncentred_rms] = np.inf
        self.design /= self._scales

    def _evaluate_monomials(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([points[:, list(term)].prod(axis=1) for term in self._terms])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Evaluate the basis at the scaled `points`. The result has shape (points, terms)."""
        return (self._evaluate_monomials(points) - self._means) / self._scales

    def build_coefficient_map(self, origin: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Return the matrix that maps weights to the coefficients of the monomials in x.

        Here x = `origin` + `scale`·point, and each term is expanded by the binomial theorem.
        """
        matrix = np.zeros((len(self._terms), len(self._terms)))
        term_indices = {term: index for index, term in enumerate(self._terms)}
        for column, term in enumerate(self._terms):
            powers = Counter(term)
            for exponents in product(*(range(power + 1) for power in powers.values())):
                factors = list(zip(powers, powers.values(), exponents, strict=True))
                monomial = tuple(
                    feature for feature, _, exponent in factors for _ in range(exponent)
                )
                matrix[term_indices[monomial], column] = math.prod(
                    math.comb(power, exponent)
                    * (-origin[feature] / scale[feature]) ** (power - exponent)
                    / scale[feature] ** exponent
                    for feature, power, exponent in factors
                )
        matrix[0] -= self._means
        return matrix / self._scales


class DesignSvd(NamedTuple):
    """The singular value decomposition of a design matrix, with the targets projected onto it.

    The intercept of a centred design is the first component.

    Attributes:
        right_vectors: The right singular vectors, as rows.
        projected_targets: The targets' component along each left singular vector.
        residual_sum_of_squares: That of the least squares fit.
    """

    singular_values: np.ndarray
    right_vectors: np.ndarray
    projected_targets: np.ndarray
    residual_sum_of_squares: float

    @classmethod
    def from_basis(cls, basis: Polynomial, targets: np.ndarray) -> DesignSvd:
        """Decompose `basis.design` through the R factor of [design, `targets`]."""
        row_count, term_count = basis.design.shape
        r_factor = np.linalg.qr(np.column_stack([basis.design, targets]), mode="r")
        r_factor = np.pad(r_factor, [(0, term_count + 1 - len(r_factor)), (0, 0)])
        singular_values = np.diag(r_factor)[:-1].copy()
        right_vectors = np.eye(term_count)
        projected_targets = r_factor[:-1, -1].copy()
        # A centred design's intercept is already orthogonal to the rest, and has its own prior.
        start = int(basis.centred)
        svd = np.linalg.svd(r_factor[start:-1, start:-1])
        singular_values[start:] = svd.S
        right_vectors[start:, start:] = svd.Vh
        projected_targets[start:] = projected_targets[start:] @ svd.U
        tolerance = SINGULAR_VALUE_TOLERANCE * np.sqrt(row_count * term_count)
        singular_values[np.abs(singular_values) < tolerance] = 0
        return cls(singular_values, right_vectors, projected_targets, float(r_factor[-1, -1] ** 2))


def _list_monomials(row_count: int, dimension: int, degree: int) -> list[Monomial]:
    """List the monomials in `dimension` features up to `degree`, after validating their number."""
    if degree > MAX_DEGREE:
        raise InputError(f"degree must be at most {MAX_DEGREE}, not {degree}")
    term_count = math.comb(dimension + degree, degree)
    if term_count > MAX_TERMS or term_count * row_count > MAX_DESIGN_VALUES:
        raise InputError(
            f"degree {degree} gives {term_count:,} terms for {row_count:,} rows, past the limit "
            f"of {MAX_TERMS} terms and {MAX_DESIGN_VALUES:,} values"
        )
    return [
        term
        for term_degree in range(degree + 1)
        for term in combinations_with_replacement(range(dimension), term_degree)
    ]


def _drop_binary_powers(terms: list[Monomial], points: np.ndarray) -> list[Monomial]:
    """Remove the `terms` with a power of a two-valued feature, which is collinear with it."""
    is_binary = ((points == points.min(axis=0)) | (points == points.max(axis=0))).all(axis=0)
    return [
        term
        for term in terms
        if not any(is_binary[feature] and term.count(feature) > 1 for feature in term)
    ]


def _format_term_names(terms: list[Monomial], features: list[str]) -> list[str]:
    """Return a unique name for each of the `terms`, such as "x1^2·x2"."""
    names = []
    for term in terms:
        factors = [
            f"{features[index]}^{power}" if power > 1 else features[index]
            for index, power in Counter(term).items()
        ]
        names.append("·".join(factors) or "intercept")
    if len(set(names)) < len(names):  # a feature may itself be called "intercept" or "x^2"
        return [f"{index}: {name}" for index, name in enumerate(names)]
    return names
