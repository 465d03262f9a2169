"""The report section for the Beta-Bernoulli model."""

import numpy as np

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.numerics.beta import TruncatedBeta
from bayeszoo.models.coin import Coin
from bayeszoo.reports.figures import coin as figures
from bayeszoo.reports.markup import render_figure, render_formula, render_paragraph, render_row
from bayeszoo.reports.page import Section


def build_coin_sections(
    posterior: Posterior[Coin], row_numbers: np.ndarray | None
) -> list[Section]:
    """The conjugate update and the predictive distribution, or nothing for a fixed bias."""
    coin = posterior.model
    if not isinstance(coin.prior, TruncatedBeta):
        return []
    blocks = [
        render_paragraph(
            r"With $n$ of $N$ tosses giving “{heads}”, and a $\mathrm{Beta}(\alpha,\beta)$ prior:",
            heads=coin.positive,
        ),
        render_formula(r"p(\mu \mid D) \propto \mu^{n+\alpha-1}(1-\mu)^{N-n+\beta-1}"),
        render_row(
            render_figure(
                figures.update(coin), "The posterior is the prior times the likelihood, rescaled."
            ),
            render_figure(
                figures.heads_ahead(coin),
                "The exact predictive distribution of the next ten tosses.",
            ),
        ),
    ]
    return [Section("From prior to posterior", blocks)]
