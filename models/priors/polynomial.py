"""The normal-inverse-gamma prior of polynomial regression."""

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scales
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.families.linear.problem import LinearPrior, Polynomial
from bayeszoo.inference.numerics.batches import apply_in_batches
from bayeszoo.models.priors.base import FunctionPrior, build_layout


class PolynomialPrior(FunctionPrior):
    """f(x) = weights·basis(x), where the basis contains the monomials up to `degree`."""

    def __init__(self, data: ResponsePoints, degree: int, parameters: LinearPrior) -> None:
        self.degree = degree
        self.parameters = parameters
        learns_weight_scale = parameters.weight_scale is None
        self.basis = Polynomial(data, degree, learns_weight_scale)
        variables = ["weights", "noise"]
        if learns_weight_scale:
            variables.append("weight_scale")
        layout = build_layout(data, variables, {"weights": ["term"]}, {"term": self.basis.names})
        super().__init__(data, Scales(), layout)

    def sample_parameters(self, count: int, rng: np.random.Generator) -> Draws:
        parameters = self.parameters
        if parameters.weight_scale:
            g = np.full(count, parameters.weight_scale) ** 2
        else:
            g = rng.standard_cauchy(count) ** 2
        noise = np.sqrt(parameters.compute_rate(g) / rng.gamma(parameters.shape, size=count))
        weight_sds = noise[:, None] * np.sqrt(
            parameters.compute_relative_variances(g, len(self.basis.names))
        )
        return parameters.convert_to_draws(rng.normal(0, weight_sds), noise, g)

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        return draws | {"variance": draws["noise"] ** 2}

    def compute_scalars(self, draws: Draws) -> Draws:
        """Compute every entry of a draw, with `weight_scale`, which has no mean, as its log."""
        scalars = self.layout.compute_scalars(draws)
        if "weight_scale" in scalars:
            scalars["log weight_scale"] = np.log(scalars.pop("weight_scale"))
        return scalars

    def compute_latent(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        return draws["weights"] @ self.basis.design[rows].T

    def compute_latent_moments(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        """Compute the mean and variance of f over `draws` at scaled `points`: shape (2, points)."""
        weights = draws["weights"]
        mean = weights.mean(axis=0)
        covariance_factor = np.linalg.qr(weights - mean, mode="r") / np.sqrt(len(weights))

        def compute_batch_moments(batch: np.ndarray) -> np.ndarray:
            basis = self.basis(batch).T
            return np.array([mean @ basis, np.sum((covariance_factor @ basis) ** 2, axis=0)])

        return apply_in_batches(compute_batch_moments, points, len(mean))

    def get_noise_sd(self, draws: Draws) -> np.ndarray:
        return draws["noise"]

    def describe_settings(self, standardized: bool) -> dict[str, str]:
        weight_scale = self.parameters.weight_scale
        variance_prior = self.parameters.variance_prior
        weights = f"Normal(0, {weight_scale:g} σ)" if weight_scale else "Normal, of a learned scale"
        variance = "of any size"
        if variance_prior:
            shape, rate = variance_prior
            variance = f"InverseGamma({shape:g}, {rate:g})"
        settings = {"degree": str(self.degree), "weights": weights, "σ²": variance}
        return super().describe_settings(standardized) | settings
