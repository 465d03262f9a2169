"""The report sections for the neural network regression and classifier."""

import numpy as np

from bayeszoo.inference.core.model import Posterior
from bayeszoo.models.network_classifier import NetworkClassifier
from bayeszoo.models.network_regression import NetworkRegression
from bayeszoo.models.unions import Network
from bayeszoo.reports.figures.network import plot_prior_by_width
from bayeszoo.reports.markup import render_figure, render_formula, render_paragraph
from bayeszoo.reports.page import Section
from bayeszoo.reports.sections.classifier import PROBIT_FORMULA, render_probit_figures
from bayeszoo.reports.sections.regression import render_regression_fit

NETWORK_FORMULA = r"f(x) = c + \sum_j v_j \,\mathrm{erf}(u_j \cdot x + b_j)"


def build_regression_sections(
    posterior: Posterior[NetworkRegression], row_numbers: np.ndarray | None
) -> list[Section]:
    """The fitted function, and the prior's infinite-width limit."""
    blocks = [
        render_paragraph(
            "Each observation is $f(x)$ plus noise. The units can swap places and signs without "
            "changing $f$, so the check looks at $f$ itself, at a few rows, and not at the weights."
        ),
        render_formula(NETWORK_FORMULA),
        render_regression_fit(posterior),
    ]
    return [Section("The function", blocks), _build_width_limit_section(posterior.model)]


def build_classifier_sections(
    posterior: Posterior[NetworkClassifier], row_numbers: np.ndarray | None
) -> list[Section]:
    """The predictive probability, the latent function, and the prior's infinite-width limit."""
    model = posterior.model
    blocks = [
        render_paragraph(
            "The network $f$ sets the probability of “{label}”.", label=model.positive
        ),
        render_formula(PROBIT_FORMULA, NETWORK_FORMULA),
        render_probit_figures(posterior),
    ]
    return [Section("The probability", blocks), _build_width_limit_section(model)]


def _build_width_limit_section(model: Network) -> Section:
    """The convergence of the prior of `model` to a Gaussian process as its width grows."""
    blocks = [
        render_paragraph(
            r"Output weights have a prior sd in proportion to $1/\sqrt{H}$ for $H$ hidden units, "
            r"so $f$ has the same covariance at every width, and tends to a Gaussian process (Neal "
            r"1996). This network has width {width}.",
            width=model.prior.layer.width,
        ),
        render_figure(
            plot_prior_by_width(model),
            "The hidden layer's output at two inputs, for networks drawn from the prior. The "
            "ellipses are the Gaussian limit's, at one and two sds.",
        ),
    ]
    return Section("The wide limit", blocks)
