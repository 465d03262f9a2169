"""Radford Neal's tutorial: a hard linear classifier, from informal belief to decision."""

from typing import NamedTuple

import numpy as np

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.utils.display import TextTable, format_with_error
from bayeszoo.inference.workflow.compare import Comparison, compare
from bayeszoo.models.examples import separable_points
from bayeszoo.models.hard_classifier import HardClassifier
from bayeszoo.models.noisy_classifier import NoisyClassifier
from bayeszoo.reports.figures import line_priors
from bayeszoo.reports.figures.classifier import boundaries, decision_map, predictive_map
from bayeszoo.reports.figures.comparison import probabilities
from bayeszoo.reports.figures.posterior import marginals
from bayeszoo.reports.markup import (
    render_figure,
    render_formula,
    render_paragraph,
    render_row,
    render_table,
    render_template,
)
from bayeszoo.reports.page import Section

LOSSES = {"say −1": (0, 5), "say +1": (1, 0)}
ABSTENTION_LOSS = 0.3


class FlippedLabel(NamedTuple):
    """The index of a flipped label, and all labels after the flip."""

    row: int
    labels: np.ndarray


def find_inseparable_flip(model: HardClassifier) -> FlippedLabel:
    """Find the first row of `model` whose flipped label makes the data linearly inseparable."""
    for index in range(model.n):
        labels = model.data.signs.astype(int)
        labels[index] *= -1
        flipped_model = HardClassifier(model.data.raw, labels, standardize=False)
        if flipped_model.exact().log_evidence == -np.inf:
            return FlippedLabel(index, labels)
    raise ValueError(f"the {model.n} points of model stay separable under every single label flip")


def build_sections(
    hard: Posterior[HardClassifier], noisy: Posterior[NoisyClassifier], seed: int
) -> list[Section]:
    """The lecture's sections, from the `hard` and `noisy` classifiers' example posteriors."""
    return [
        _build_model_section(),
        _build_prior_section(seed),
        _build_rejection_section(hard.model, seed),
        _build_posterior_section(hard),
        _build_prediction_section(hard),
        _build_label_noise_section(hard.model, noisy),
        build_playground_section(hard.model),
    ]


def _build_model_section() -> Section:
    """The parameterization of a line by r, u and a sign."""
    blocks = [
        render_paragraph(
            r"Points in a plane are labelled −1 or +1, and we believe that a straight line divides "
            r"them perfectly. It may point any way and lie anywhere within 3 of the origin. To "
            r"turn that into a prior, name each line by its closest point to the origin, $c$, at "
            r"distance $r$ in the unit direction $u$. A fair $\text{sign}$ says which side is +1."
        ),
        render_formula(r"y = +1 \quad\text{where}\quad \text{sign} \cdot (u \cdot x - r) > 0"),
        render_figure(
            line_priors.closest_point(), "A line is fixed by c, its closest point to the origin."
        ),
    ]
    return Section("A belief, made formal", blocks)


def _build_prior_section(seed: int) -> Section:
    """The naive and the corrected prior, with lines sampled using `seed`."""
    sample_figures = [
        render_figure(
            line_priors.prior_lines("naive", seed=seed),
            "With c uniform on the disc, the lines avoid the origin.",
        ),
        render_figure(
            line_priors.prior_lines(seed=seed), "With r and u uniform, they cover the disc evenly."
        ),
    ]
    density_figures = [
        render_figure(
            line_priors.wedge(),
            "A line within 5° of vertical has its closest point in the wedge. Of two equal strips, "
            "the inner one holds a fifth as much of it.",
        ),
        render_figure(
            line_priors.line_density(seed=seed),
            "Counting 200,000 lines from each prior: the naive one has a hole at the origin.",
        ),
    ]
    blocks = [
        render_paragraph(
            r"The obvious prior spreads $c$ evenly over the disc. Drawing from it shows that it "
            r"does not say what we meant, which is the reason to look at any prior before using "
            r"it."
        ),
        render_row(*sample_figures),
        render_paragraph(
            r"A disc has little area near its centre, so that prior gives $r$ a density that grows "
            r"with $r$. The cure is to draw the distance and the direction separately."
        ),
        render_formula(
            r"r \;\sim\; \mathrm{Uniform}(0, 3)", r"u \;\sim\; \mathrm{Uniform}(\text{unit circle})"
        ),
        render_row(*density_figures),
    ]
    return Section("A wrong prior, and its repair", blocks)


def _build_rejection_section(model: HardClassifier, seed: int) -> Section:
    """Rejection sampling from the prior of `model`, and its estimate of the evidence."""
    runs = [model.rejection_sample(count, seed) for count in (200, 200_000)]
    rows = [
        [
            f"{len(run.is_accepted):,} prior lines",
            f"{run.accepted:,}",
            format_with_error(run.log_evidence, run.error),
        ]
        for run in runs
    ]
    rows.append(["exact", "", f"{model.exact().log_evidence:.6f}"])
    figures = [
        render_figure(
            line_priors.survivors(model),
            f"{model.n} simulated points: black is +1 and white is −1.",
        ),
        render_figure(
            line_priors.survivors(model, runs[0]),
            f"Of 200 lines from the prior, the {runs[0].accepted} in bold fit the data.",
        ),
    ]
    blocks = [
        render_paragraph(
            "Every line has likelihood 1 or 0, so the posterior is the prior with the misfits "
            "struck out. Draw lines from the prior, keep those that fit with either sign, and "
            "they are independent draws from the posterior."
        ),
        render_row(*figures),
        render_paragraph(
            "The share kept, halved because only one sign of the two fits, estimates the evidence."
        ),
        render_table(TextTable(["method", "kept", "log evidence"], rows)),
    ]
    return Section("Learning by striking out", blocks)


def _build_posterior_section(hard: Posterior[HardClassifier]) -> Section:
    """The exact posterior over (angle, offset), with the draws of `hard`."""
    figures = [
        render_figure(
            line_priors.posterior_region(hard),
            "Each point here is a line. The exact posterior is uniform on the shaded region, and "
            "the draws fill it evenly.",
        ),
        render_figure(boundaries(hard), "Some of those draws, as lines among the data."),
    ]
    blocks = [
        render_paragraph(
            r"Striking out wastes nearly every draw once data are plentiful. Describe a line "
            r"instead by the angle $\varphi$ of its normal and its offset $b$. The corrected "
            r"prior is flat in these, and each point keeps only the lines on one side of a "
            r"sinusoid:"
        ),
        render_formula(r"y_i\,(x_{i1} \cos\varphi + x_{i2} \sin\varphi - b) > 0"),
        render_paragraph(
            "The evidence is the area of what remains, over the whole, and has a closed form."
        ),
        render_row(*figures),
    ]
    return Section("The exact posterior", blocks)


def _build_prediction_section(hard: Posterior[HardClassifier]) -> Section:
    """The predictive probability, and the decisions under `LOSSES`."""
    figures = [
        render_figure(
            predictive_map(hard), "The share of posterior lines that call each point +1."
        ),
        render_figure(
            decision_map(hard, LOSSES, ABSTENTION_LOSS),
            "The action of least expected loss. Saying −1 needs more certainty than saying +1.",
        ),
    ]
    blocks = [
        render_paragraph(
            "Each line is certain, but their average is not: it is vague wherever the data left "
            "room. To act on it we need losses. Here a missed +1 costs {false_negative}, a "
            "false +1 costs {false_positive}, and declining to answer costs {abstain}.",
            false_negative=LOSSES["say −1"][1],
            false_positive=LOSSES["say +1"][0],
            abstain=ABSTENTION_LOSS,
        ),
        render_row(*figures),
    ]
    return Section("Predictions and decisions", blocks)


def _describe_best_model(comparison: Comparison) -> str:
    """A clause that names the most probable model in `comparison`."""
    best = comparison.best
    return f"“{best}” leads, with probability {comparison.probabilities[best]:.2f}"


def _compare_noise_models(points: np.ndarray, labels: np.ndarray) -> Comparison:
    """Compare no label noise, a fixed ε and a learned ε on `points` and `labels`."""
    return compare(
        {
            "hard": HardClassifier(points, labels, standardize=False),
            "ε = 0.1": NoisyClassifier(points, labels, 0.1, standardize=False),
            "ε learned": NoisyClassifier(points, labels, standardize=False),
        }
    )


def _format_log_evidence(comparison: Comparison, name: str) -> str:
    return f"{comparison.evidences[name].log_evidence:.3f}".replace("-inf", "−∞")


def _build_label_noise_section(hard: HardClassifier, noisy: Posterior[NoisyClassifier]) -> Section:
    """The effect of one flipped label in the data of `hard`, and the posterior of ε in `noisy`."""
    flip = find_inseparable_flip(hard)
    points = hard.data.raw
    clean = _compare_noise_models(points, hard.data.signs.astype(int))
    corrupted = _compare_noise_models(points, flip.labels)
    rows = [
        [name, _format_log_evidence(clean, name), _format_log_evidence(corrupted, name)]
        for name in clean.models
    ]
    _, true_labels = separable_points(noisy.model.n)
    noisy_posterior: Posterior = corrupted.models["ε learned"].exact()
    blocks = [
        render_paragraph(
            r"Flip the label at ({x:.1f}, {y:.1f}), and no line fits. The hard model's evidence "
            r"is 0, and it has no posterior at all. A humbler model lets each label be wrong with "
            r"probability $\varepsilon$, so that a line with $k$ errors in $n$ has likelihood",
            x=points[flip.row, 0],
            y=points[flip.row, 1],
        ),
        render_formula(r"\varepsilon^{k}(1-\varepsilon)^{n-k}"),
        render_row(
            render_figure(
                predictive_map(noisy_posterior),
                "With one label flipped, the ε model still predicts, with more doubt.",
            ),
            render_figure(
                marginals(noisy_posterior, ["epsilon"])["epsilon"],
                f"Its posterior for ε, which {hard.n} points pin down only loosely.",
            ),
        ),
        render_paragraph(
            "The evidence arbitrates. Boldness wins while it is right, and loses everything once "
            "it is wrong."
        ),
        render_table(TextTable(["log evidence", "clean labels", "one flipped"], rows)),
        render_row(
            render_figure(
                probabilities(clean), f"On the clean labels, {_describe_best_model(clean)}."
            ),
            render_figure(
                probabilities(corrupted),
                f"With one label flipped, {_describe_best_model(corrupted)}.",
            ),
        ),
        render_paragraph(
            "With more data ε itself is learned. Here each of {n} labels was flipped with chance "
            "0.1, which flipped {flip_count} of them. {summary}",
            flip_count=np.count_nonzero(noisy.model.data.signs != true_labels),
            n=noisy.model.n,
            summary=noisy.answer().sentence,
        ),
        render_row(
            render_figure(
                predictive_map(noisy), "The boundary is sharp, but no label is ever certain."
            ),
            render_figure(
                marginals(noisy, ["epsilon"])["epsilon"],
                "The posterior of ε, a mixture of truncated Beta distributions.",
            ),
        ),
    ]
    return Section("One wrong label", blocks)


def build_playground_section(model: HardClassifier) -> Section:
    """The interactive classifier, initialized with the points of `model`."""
    points = np.column_stack([model.data.raw, model.data.signs]).tolist()
    blocks = [
        render_paragraph(
            "These are the same {n} points. Drag one towards the other class, and watch the "
            "evidence fall. Flip one until no line fits, and then allow noise. Clear them all to "
            "see the two priors. The broken circle has radius {radius:g}, and every line meets it.",
            n=model.n,
            radius=model.radius,
        ),
        render_template("classifier", initial_state={"radius": model.radius, "points": points}),
    ]
    return Section("Try it: your own points", blocks)
