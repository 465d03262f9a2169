"""The report sections for Gaussian process regression and classification."""

import numpy as np

from bayeszoo.inference.core.model import Posterior
from bayeszoo.models.gp_classifier import GPClassifier
from bayeszoo.models.gp_regression import GPRegression
from bayeszoo.reports.figures.gaussian_process import plot_hyperparameters
from bayeszoo.reports.markup import render_figure, render_formula, render_paragraph, render_row
from bayeszoo.reports.page import Section
from bayeszoo.reports.sections.classifier import PROBIT_FORMULA, render_probit_figures
from bayeszoo.reports.sections.regression import render_regression_fit

KERNEL_FORMULA = r"\mathrm{cov}[f(x), f(z)] = a^2 \exp\left(-\frac{(x - z)^2}{2 \ell^2}\right)"


def build_classifier_sections(
    posterior: Posterior[GPClassifier], row_numbers: np.ndarray | None
) -> list[Section]:
    """The predictive probability and the latent function."""
    blocks = [
        render_paragraph(
            "A smooth function $f$ sets the probability of “{positive}”. Far from the data it "
            "returns to 0, and the probability to a half.",
            positive=posterior.model.positive,
        ),
        render_formula(PROBIT_FORMULA, KERNEL_FORMULA),
        render_probit_figures(posterior),
    ]
    return [Section("The probability", blocks)]


def build_regression_sections(
    posterior: Posterior[GPRegression], row_numbers: np.ndarray | None
) -> list[Section]:
    """The fitted function and, if several are learned, the hyperparameters' joint posterior."""
    figures = [render_regression_fit(posterior)]
    if len(posterior.model.prior.scales.learned) > 1:
        caption = "The joint posterior of two hyperparameters."
        if posterior.model.find_exact():
            caption += " The exact contours hold 50%, 90% and 99%."
        figures.append(render_figure(plot_hyperparameters(posterior), caption))
    blocks = [
        render_paragraph(
            r"Each observation is $f(x)$ plus noise. The function varies by about $a$, the "
            r"amplitude, over a distance of about $\ell$, the lengthscale."
        ),
        render_formula(KERNEL_FORMULA),
        render_row(*figures),
    ]
    return [Section("The function", blocks)]
