"""Bert de Vries's lecture: the four stages of Bayesian modelling, on a coin."""

from typing import Any

import numpy as np
from markupsafe import Markup
from scipy.stats import norm

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.utils.display import TextTable, format_count
from bayeszoo.inference.workflow.compare import Comparison, compare
from bayeszoo.inference.workflow.divergence import kl_divergence
from bayeszoo.models.coin import Coin
from bayeszoo.models.examples import LECTURE_TOSSES, simulate_tosses
from bayeszoo.reports.animation import Frame, render_animation
from bayeszoo.reports.figures import coin as figures
from bayeszoo.reports.figures.comparison import relative_evidence
from bayeszoo.reports.figures.divergence import compute_divergence_curves, two_gaussians
from bayeszoo.reports.figures.posterior import marginals
from bayeszoo.reports.lectures.coin_derivation import build_derivation_section
from bayeszoo.reports.markup import (
    render_figure,
    render_formula,
    render_paragraph,
    render_row,
    render_table,
    render_template,
)
from bayeszoo.reports.page import Section
from bayeszoo.reports.pages.comparison import MODEL_POSTERIOR_FORMULA, render_evidence_figures
from bayeszoo.reports.pages.fit import EVIDENCE_DECOMPOSITION

TRUE_BIAS = 0.4
TOSS_COUNT = 500
CANDIDATE_PRIORS = {"Beta(100, 500)": (100, 500), "Beta(8, 13)": (8, 13)}
EARLY_TOSS_COUNT = 10
PLUG_IN_TOSSES = "1110110100"


def build_candidate_coins(toss_count: int = TOSS_COUNT) -> dict[str, Coin]:
    """A model for each of `CANDIDATE_PRIORS`, on the first `toss_count` simulated tosses."""
    tosses = simulate_tosses(TOSS_COUNT, TRUE_BIAS)[:toss_count]
    return {name: Coin(tosses, *prior) for name, prior in CANDIDATE_PRIORS.items()}


def build_sections(posterior: Posterior[Coin]) -> list[Section]:
    """The lecture's sections. `posterior` is that of `LECTURE_TOSSES` under a flat prior."""
    comparison = compare(build_candidate_coins())
    return [
        _build_specification_section(),
        _build_estimation_section(posterior),
        _build_evaluation_section(posterior.model, comparison),
        _build_prediction_section(posterior, comparison),
        build_derivation_section(posterior.model),
        build_playground_section(),
        _build_point_estimate_section(posterior.model),
        _build_divergence_section(),
    ]


def _build_specification_section() -> Section:
    """Stage 1: the Bernoulli likelihood and the Beta prior."""
    blocks = [
        render_paragraph(
            r"A coin has shown {tosses}, with 1 for heads. What comes next? The data cannot say "
            r"until we state how tosses arise, and what we believed before. Take the tosses to be "
            r"independent, each heads with chance $\mu$, so that $n$ heads in $N$ have likelihood",
            tosses=LECTURE_TOSSES,
        ),
        render_formula(r"p(D \mid \mu) = \mu^{n}(1-\mu)^{N-n}"),
        render_paragraph(
            r"A Beta prior has the same form, so $\alpha$ and $\beta$ act like heads and tails "
            r"already seen. The challenge uses the flat one, $\alpha=\beta=1$."
        ),
        render_formula(r"p(\mu) \propto \mu^{\alpha-1}(1-\mu)^{\beta-1}"),
        render_figure(
            figures.beta_priors([(1, 1), (0.5, 0.5), (2, 3), (8, 4)]),
            "Four Beta priors: flat, suspicious of a trick coin, mildly for tails, firmly for "
            "heads.",
        ),
    ]
    return Section("1. Specify", blocks)


def _render_update_animation() -> Markup:
    """The posteriors under `CANDIDATE_PRIORS`, with one frame for each toss."""
    coins = build_candidate_coins()
    grid = np.linspace(0.002, 0.75, 190)
    head_counts = np.append(0, np.cumsum(simulate_tosses(TOSS_COUNT, TRUE_BIAS)))
    frames = []
    for toss_count, head_count in enumerate(head_counts):
        label = (
            f"After {format_count(toss_count, 'toss', 'tosses')}, with "
            f"{format_count(head_count, 'head', 'heads')}"
        )
        frames.append(Frame(label, figures.compute_posterior_densities(coins, toss_count, grid)))
    strong_prior_mean, weak_prior_mean = (coin.exact().predict() for coin in coins.values())
    caption = (
        f"By chance this run has {head_counts[-1]} heads, a share of "
        f"{head_counts[-1] / TOSS_COUNT:.3f} where the true bias is {TRUE_BIAS}. A posterior sees "
        f"only the tosses, and moves towards that share. The vague observer's mean ends at "
        f"{weak_prior_mean:.3f}, and the sure one's has only reached {strong_prior_mean:.3f}."
    )
    figure = figures.posteriors_after(coins, TOSS_COUNT, TRUE_BIAS, grid)
    return render_animation("posteriors", figure, frames, caption)


def _build_estimation_section(posterior: Posterior[Coin]) -> Section:
    """Stage 2: the conjugate update, for `posterior` and for the candidate priors."""
    caption = "The challenge's posterior."
    if posterior.checks:
        caption += " MCMC needs no conjugate prior, and here it is held against the exact answer."
    blocks = [
        render_paragraph(
            "Bayes' rule is the whole of learning: multiply prior by likelihood, and rescale. Here "
            "that only adds the counts to the prior's, and gives {posterior}.",
            posterior=posterior.model.exact().posterior,
        ),
        render_formula(r"p(\mu \mid D) = \mathrm{Beta}(\mu \mid n+\alpha,\, N-n+\beta)"),
        render_row(
            render_figure(
                figures.update(Coin(LECTURE_TOSSES, 2, 5)),
                "The same tosses under a Beta(2, 5) prior: the posterior lies between prior "
                "and likelihood. Under the flat prior it would be the likelihood itself.",
            ),
            render_figure(marginals(posterior)["mu"], caption),
        ),
        render_paragraph(
            "Now make {count} tosses with true bias {bias}, before two observers. One is sure, and "
            "wrong: Beta(100, 500) is worth 600 tosses. The other, Beta(8, 13), is vague and "
            "close.",
            bias=TRUE_BIAS,
            count=TOSS_COUNT,
        ),
        _render_update_animation(),
    ]
    return Section("2. Estimate", blocks)


def _build_evaluation_section(coin: Coin, comparison: Comparison) -> Section:
    """Stage 3: the evidence of `coin`, and the `comparison` of the candidate priors."""
    blocks = [
        render_paragraph(
            "The constant that rescaled the posterior is the evidence: the probability that the "
            "model gave to these very data. For the challenge's sequence it is "
            "1/{denominator:.0f}. It serves as the likelihood in a second use of Bayes' rule, over "
            "models.",
            denominator=np.exp(-coin.exact().log_evidence),
        ),
        render_formula(
            r"p(D \mid m) = \frac{B(n+\alpha,\, N-n+\beta)}{B(\alpha, \beta)}",
            MODEL_POSTERIOR_FORMULA,
        ),
        render_figure(
            relative_evidence(comparison),
            "The two observers' shares of the evidence. Each toss rewards whoever predicted it "
            "better.",
        ),
        render_paragraph(
            "The ratio of two evidences is a Bayes factor. After all {count} tosses: {summary}",
            count=TOSS_COUNT,
            summary=comparison.headline,
        ),
        render_paragraph(
            "The log evidence splits into accuracy, the fit averaged over the posterior, less "
            "complexity, the distance from prior to posterior. A flexible model pays for what it "
            "had to learn, so no data need be held out."
        ),
        render_formula(*EVIDENCE_DECOMPOSITION),
        render_table(comparison.evidence_table),
        render_row(*render_evidence_figures(comparison)),
    ]
    return Section("3. Evaluate", blocks)


def _build_prediction_section(posterior: Posterior[Coin], comparison: Comparison) -> Section:
    """Stage 4: the prediction of `posterior`, and model selection and averaging in `comparison`."""
    exact = posterior.model.exact()
    decomposition = exact.gain()
    prediction_rows = [["exact", f"{exact.predict():.4f}"]]
    if posterior.checks:
        mcse = next(iter(posterior.checks.values())).rows[0].mcse
        prediction_rows.append(["MCMC", f"{posterior.predict():.4f} ± {mcse:.4f}"])
    early_comparison = compare(build_candidate_coins(EARLY_TOSS_COUNT))
    comparisons = (early_comparison, comparison)
    rows = [
        [name, *(f"{result.predict_with(name):.4f}" for result in comparisons)]
        for name in CANDIDATE_PRIORS
    ]
    for label, method in (("selecting the better", "select"), ("averaging over both", "average")):
        rows.append([label, *(f"{result.predict(method=method):.4f}" for result in comparisons)])
    blocks = [
        render_paragraph(
            r"To predict, average over every $\mu$ that the posterior allows. This answers the "
            r"challenge."
        ),
        render_formula(r"p(\text{heads} \mid D) = \frac{n+\alpha}{N+\alpha+\beta}"),
        render_table(TextTable([f"after {LECTURE_TOSSES}", "chance of heads"], prediction_rows)),
        render_paragraph(
            r"The same number is the prior's prediction plus a gain times its error, with gain "
            r"$N/(N+\alpha+\beta)$: here {prior:.4f} + {gain:.4f} × {error:.4f} = {sum:.4f}.",
            **decomposition._asdict(),
            sum=decomposition.prediction,
        ),
        render_figure(
            figures.gain(Coin(simulate_tosses(100, TRUE_BIAS), 14, 6)),
            "Under a Beta(14, 6) prior the gain climbs towards 1, and the prediction moves from "
            "the prior's towards the observed frequency.",
        ),
        render_paragraph(
            "With rival models there is no need to choose. Averaging weights each prediction by "
            "its model's probability; selection keeps only the winner's. They differ while the "
            "contest is open, as after {early} tosses, when “{best}” has probability "
            "{probability:.2f}.",
            early=EARLY_TOSS_COUNT,
            best=early_comparison.best,
            probability=early_comparison.probabilities[early_comparison.best],
        ),
        render_table(
            TextTable(["chance of heads", f"after {EARLY_TOSS_COUNT}", f"after {TOSS_COUNT}"], rows)
        ),
    ]
    return Section("4. Predict", blocks)


def build_playground_section() -> Section:
    """The interactive coin, initialized with `LECTURE_TOSSES`."""
    introduction = render_paragraph(
        "Toss a coin of your own, and drag the prior. How many heads in a row does it take before "
        "the flat prior beats a fair coin ten to one? Which prior gives your tosses the most "
        "evidence, and why is it cheating to choose it afterwards?"
    )
    return Section(
        "Try it: your own tosses", [introduction, render_template("coin", tosses=LECTURE_TOSSES)]
    )


def _build_point_estimate_section(coin: Coin) -> Section:
    """The plug-in predictions, and the evidence of `coin` as its prior becomes diffuse."""
    rendered = [
        render_figure(
            figures.plug_in_predictions(Coin(PLUG_IN_TOSSES, 2, 2)),
            f"The tosses {PLUG_IN_TOSSES} under a Beta(2, 2) prior. Until the first tails, at toss "
            f"{PLUG_IN_TOSSES.index('0') + 1}, ML rules tails out.",
        ),
        render_figure(
            figures.widening_prior(coin),
            "The challenge's evidence falls to zero as the prior spreads over ever more extreme "
            "odds.",
        ),
    ]
    blocks = [
        render_paragraph(
            r"A shortcut swaps the posterior for one value of $\mu$: its mean (the Bayes "
            r"estimate), its peak (MAP), or the peak of the likelihood (ML). On little data the "
            r"last is rash. Even a flat prior predicts $(n+1)/(N+2)$, where its MAP and ML give "
            r"$n/N$."
        ),
        render_paragraph(
            "Nor can ML weigh models. Using no prior is like using an endlessly wide one, which "
            "leaves almost no probability for the data that came."
        ),
        render_row(*rendered),
    ]
    return Section("Point estimates, and what they lose", blocks)


def _build_divergence_section() -> Section:
    """The definition of the KL divergence, and its asymmetry."""
    blocks = [
        render_paragraph(
            r"Complexity was a Kullback-Leibler divergence. It is never negative, and 0 only when "
            r"the two distributions agree, but it is not symmetric: $\mathrm{KL}[q \,\|\, p]$ is "
            r"large when $q$ puts mass where $p$ has little."
        ),
        render_formula(r"\mathrm{KL}[q \,\|\, p] = \int q(z) \log \frac{q(z)}{p(z)} \, dz"),
        _render_divergence_animation(),
    ]
    return Section("The Kullback-Leibler divergence", blocks)


def _render_divergence_animation() -> Markup:
    """Both divergences between a standard normal p and a normal q whose mean and sd vary."""
    p = norm(0, 1)
    parameters: list[Any] = [(mean, 1.0) for mean in np.linspace(-2, 0, 41)]
    parameters += [(0.0, sd) for sd in np.linspace(1, 1.8, 21)[1:]]
    parameters += list(np.linspace((0, 1.8), (0.6, 0.55), 41)[1:])
    frames = []
    for mean, sd in parameters:
        q = norm(mean, sd)
        label = (
            f"q has mean {mean:.2f} and sd {sd:.2f}. "
            f"KL[q ‖ p] = {kl_divergence(q, p):.3f}, KL[p ‖ q] = {kl_divergence(p, q):.3f}"
        )
        frames.append(Frame(label, compute_divergence_curves(q, p)))
    caption = (
        "As q moves and changes width, each divergence is the signed area under a broken curve."
    )
    return render_animation("divergence", two_gaussians(q, p), frames, caption)
