"""Polynomial regression. Run this file to see the evidence choose a cubic."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.arrays import MAX_ROWS
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.linear.exact import ExactLinear
from bayeszoo.inference.families.linear.problem import DesignSvd, LinearPrior
from bayeszoo.inference.families.linear.sampler import LinearSampler
from bayeszoo.inference.utils.arguments import validate_integer, validate_pair
from bayeszoo.inference.utils.display import TextTable, count_significant_digits, format_significant
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import simulate_curve
from bayeszoo.models.likelihoods.gaussian import GaussianLikelihood
from bayeszoo.models.priors.polynomial import PolynomialPrior
from bayeszoo.models.validation import validate_scale, validate_supervised_data

MIN_ROWS = 3


class LinearRegression(TableModel[ResponsePoints, ExactLinear]):
    """y = Σ wⱼ φⱼ(x) + noise of sd σ, where the φⱼ are the monomials up to `degree`.

    Each monomial is divided by its root mean square over the rows, so that one prior suits them
    all. Odd powers resemble each other, as do even ones, so the weights are strongly correlated.

    Args:
        X, y: The features, as an array or a data frame, and a number for each row.
        weight_scale: Each wⱼ ~ Normal(0, weight_scale·σ). By default it is learned.
        variance_prior: σ² ~ InverseGamma(*variance_prior). By default σ may be of any size.
        standardize: Whether to centre each feature, and y, and divide it by its sd.

    >>> bz.LinearRegression([1, 2, 3, 4], [2.1, 3.9, 6.0, 8.1]).exact().predict([5]).round()
    array([10.])
    """

    title = "Linear regression"
    zoo_name = "LinearRegression"
    prior: PolynomialPrior
    likelihood: GaussianLikelihood

    def __init__(
        self,
        X: Any,
        y: Any,
        degree: int = 1,
        *,
        weight_scale: float | None = None,
        variance_prior: tuple[float, float] | None = None,
        standardize: bool = True,
    ) -> None:
        self.degree = validate_integer("degree", degree)
        if weight_scale is not None:
            weight_scale = validate_scale("weight_scale", weight_scale)
        if variance_prior is not None:
            shape, rate = validate_pair("variance_prior", variance_prior)
            variance_prior = (
                validate_scale("variance_prior", shape),
                validate_scale("variance_prior", rate),
            )
        self.weight_scale = weight_scale
        self.variance_prior = variance_prior
        parameters = LinearPrior(weight_scale, variance_prior)
        data = ResponsePoints.from_data(X, y, standardize)
        validate_supervised_data(self.title, data, MAX_ROWS, MIN_ROWS)
        if parameters.shape + len(data.raw) / 2 <= 2:
            raise InputError(
                f"the posterior has no fourth moment with {len(data.raw)} rows and "
                f"variance_prior={variance_prior}; add rows, or increase the prior's shape"
            )
        prior = PolynomialPrior(data, self.degree, parameters)
        likelihood = GaussianLikelihood(data, prior, prior.compute_latent_moments)
        super().__init__(data, prior, likelihood, standardize)
        self.spectrum = DesignSvd.from_basis(prior.basis, data.targets)

    def build(self) -> None:
        import pymc as pm

        data = self.data
        basis = self.prior.basis
        parameters = self.prior.parameters

        weight_scale = self.weight_scale or pm.HalfCauchy("weight_scale", 1)
        g = pm.math.sqr(weight_scale * np.float64(1))
        variance = pm.InverseGamma("variance", parameters.shape, parameters.compute_rate(g))
        noise = pm.Deterministic("noise", pm.math.sqrt(variance))
        weight_sds = noise * pm.math.sqrt(
            parameters.compute_relative_variances(g, len(basis.names))
        )
        weights = pm.Normal("weights", 0, weight_sds, dims="term")
        f = pm.math.dot(basis.design, weights)
        pm.Normal("y", data.unscale_response(f), data.y_scale * noise, observed=data.y, dims="row")

    @classmethod
    def example(cls) -> Self:
        return cls(*simulate_curve(lambda x: x**3 / 3 - 2 * x + 1, 30, 0.6), degree=3)

    def solve(self) -> ExactLinear:
        return ExactLinear(self, self.data, self.prior.basis, self.spectrum, self.prior.parameters)

    def iterate_chain(self, rng: np.random.Generator, tune: int) -> Iterator[Draws]:
        return LinearSampler(self.spectrum, self.n, self.prior.parameters).iterate_chain(rng)

    def with_degree(self, degree: int) -> Self:
        """Return a model with the same data and priors, and monomials up to `degree`."""
        return self.from_state(self.get_state() | {"degree": degree})

    def build_coefficient_table(self) -> TextTable:
        """Tabulate the posterior mean and the 95% interval of each coefficient."""
        rows = []
        for name, coefficient in self.exact().coefficient_table().items():
            digits = count_significant_digits(coefficient.mean, coefficient.sd)
            values = (coefficient.mean, coefficient.low, coefficient.high)
            rows.append([name, *(format_significant(value, digits) for value in values)])
        return TextTable(["term", "coefficient", "2.5%", "97.5%"], rows)

    @property
    def options(self) -> dict[str, Any]:
        return {
            "degree": self.degree,
            "weight_scale": self.weight_scale,
            "variance_prior": self.variance_prior,
            "standardize": self.standardize,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            ResponsePoints.from_state(state),
            None,
            degree=state["degree"],
            weight_scale=state["weight_scale"],
            variance_prior=state["variance_prior"],
            standardize=state["standardize"],
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(LinearRegression.example(), "linear_regression")
