"""The step-by-step derivation of the coin's prediction in de Vries's lecture."""

from fractions import Fraction
from math import factorial

from bayeszoo.models.coin import Coin
from bayeszoo.models.examples import LECTURE_TOSSES
from bayeszoo.reports.markup import render_formula, render_paragraph, render_steps, render_text
from bayeszoo.reports.page import Section


def _compute_beta_integral(heads: int, tails: int) -> Fraction:
    """The integral of μ^`heads` (1 − μ)^`tails` over (0, 1)."""
    return Fraction(factorial(heads) * factorial(tails), factorial(heads + tails + 1))


def _format_likelihood(heads: int, tails: int) -> str:
    return rf"\mu^{{{heads}}}(1-\mu)^{{{tails}}}"


def _format_fraction(value: Fraction) -> str:
    return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"


def _format_beta_integral(heads: int, tails: int) -> str:
    """The LaTeX equation that evaluates the Beta integral for `heads` and `tails`."""
    factorials = rf"\frac{{{heads}!\,{tails}!}}{{{heads + tails + 1}!}}"
    value = _format_fraction(_compute_beta_integral(heads, tails))
    return rf"\int_0^1 {_format_likelihood(heads, tails)}\,d\mu = {factorials} = {value}"


def build_derivation_section(coin: Coin) -> Section:
    """Derive P(heads next) for `coin`. Its prior must be flat, so each integral is rational."""
    heads = coin.heads
    tails = coin.n - coin.heads
    evidence = _compute_beta_integral(heads, tails)
    joint_probability = _compute_beta_integral(heads + 1, tails)
    prediction = joint_probability / evidence
    likelihood = _format_likelihood(heads, tails)
    steps = render_steps(
        [
            render_text(
                f"Count. {LECTURE_TOSSES} has {heads} heads and {tails} tails, so the likelihood is"
            ),
            render_formula(rf"p(D \mid \mu) = {likelihood}"),
        ],
        [
            render_paragraph(
                r"The flat prior is $p(\mu) = 1$, so the evidence is the likelihood's area."
            ),
            render_formula(_format_beta_integral(heads, tails)),
        ],
        [
            render_paragraph("Divide prior times likelihood by the evidence, for the posterior."),
            render_formula(rf"p(\mu \mid D) = {1 / evidence}\,{likelihood}"),
        ],
        [
            render_paragraph(
                r"A coin with bias $\mu$ shows heads next with chance $\mu$. Averaging that over "
                r"the posterior puts one more $\mu$ in the integral."
            ),
            render_formula(
                _format_beta_integral(heads + 1, tails),
                rf"p(\text{{heads}} \mid D) = \frac{{{1 / evidence}}}{{{1 / joint_probability}}} = "
                + _format_fraction(prediction),
            ),
        ],
        [
            render_paragraph(r"The general formula agrees, with $\alpha=\beta=1$."),
            render_formula(
                rf"\frac{{n+\alpha}}{{N+\alpha+\beta}} = \frac{{{heads}+1}}{{{coin.n}+1+1}} = "
                + _format_fraction(prediction)
            ),
        ],
    )
    blocks = [
        render_paragraph("One integral is all that it takes. For whole $a$ and $b$,"),
        render_formula(r"\int_0^1 \mu^{a}(1-\mu)^{b}\,d\mu = \frac{a!\,b!}{(a+b+1)!}"),
        steps,
    ]
    return Section(f"Why {prediction}, step by step", blocks)
