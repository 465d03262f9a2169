"""The offline site: an index, the two lectures, and a report on each of their models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import exp
from pathlib import Path

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.utils.progress import track_progress
from bayeszoo.reports.figures.classifier import predictive_map
from bayeszoo.reports.figures.line_priors import posterior_region
from bayeszoo.reports.lectures import de_vries, neal
from bayeszoo.reports.markup import LinkCard, render_figure, render_links, render_row
from bayeszoo.reports.page import Page, Section, summarize_checks
from bayeszoo.reports.report import build_page

LECTURE_NAVIGATION = {
    "index.html": "Both lectures",
    "de_vries.html": "de Vries",
    "neal.html": "Neal",
}
DE_VRIES_TITLE = "de Vries: learning from a coin"
NEAL_TITLE = "Neal: a prior over lines"
DE_VRIES_CITATION = "Bert de Vries, Bayesian Machine Learning (lecture notes)"
NEAL_CITATION = "Radford M. Neal, Bayesian Methods for Machine Learning (NIPS tutorial, 2004)"


def write_site(
    posteriors: Mapping[str, Posterior], output_directory: Path, seed: int, command: str
) -> list[Path]:
    """Write the site to `output_directory`, and return the pages' paths, with the index first.

    `posteriors` has the keys "coin", "hard_classifier" and "noisy_classifier". Every page shows
    `command` as the way to reproduce it.
    """
    builders: dict[str, Callable[[], Page]] = {
        "index.html": partial(_build_index_page, posteriors, seed),
        "de_vries.html": partial(_build_de_vries_page, posteriors["coin"], seed),
        "neal.html": partial(
            _build_neal_page, posteriors["hard_classifier"], posteriors["noisy_classifier"], seed
        ),
    }
    navigation = dict(LECTURE_NAVIGATION)
    for name, posterior in posteriors.items():
        builders[f"{name}.html"] = partial(build_page, posterior)
        navigation[f"{name}.html"] = posterior.model.title
    paths = []
    for file_name, builder in track_progress(builders.items(), "Pages", len(builders)):
        page = builder()
        record = {**page.record, "command": command}
        page = replace(page, navigation=navigation, file_name=file_name, record=record)
        paths.append(page.write_html(output_directory / file_name))
    return paths


def _build_lecture_page(
    title: str,
    summary: str,
    sections: list[Section],
    citation: str,
    posteriors: Sequence[Posterior],
    seed: int,
) -> Page:
    """A page whose status and record describe `posteriors`, and which credits `citation`."""
    status = summarize_checks({posterior.model.title: posterior for posterior in posteriors})
    models = {posterior.model.title: posterior.model.description for posterior in posteriors}
    return Page(title, summary, status, sections, {"after": citation, **models, "seed": str(seed)})


def _build_de_vries_page(coin: Posterior, seed: int) -> Page:
    sections = de_vries.build_sections(coin)
    summary = coin.answer().sentence
    return _build_lecture_page(DE_VRIES_TITLE, summary, sections, DE_VRIES_CITATION, [coin], seed)


def _build_neal_page(hard: Posterior, noisy: Posterior, seed: int) -> Page:
    summary = (
        f"The data strike out all but {100 * exp(hard.model.exact().log_evidence):.2g}% of the "
        f"prior. One wrong label can strike out the rest, unless the model allows for noise."
    )
    sections = neal.build_sections(hard, noisy, seed)
    citation = f"{NEAL_CITATION}. The points are simulated, not Neal's"
    return _build_lecture_page(NEAL_TITLE, summary, sections, citation, [hard, noisy], seed)


def _build_index_page(posteriors: Mapping[str, Posterior], seed: int) -> Page:
    """The page of links to the lectures, the playgrounds and the report on each of `posteriors`."""
    lecture_links = {
        "de_vries.html": LinkCard(DE_VRIES_TITLE, "Specify, estimate, evaluate, predict."),
        "neal.html": LinkCard(NEAL_TITLE, "A wrong prior, its repair, and one wrong label."),
    }
    playground_links = {
        "de_vries.html#try-coin": LinkCard("Your own tosses", "Type them in, and drag the prior."),
        "neal.html#try-classifier": LinkCard(
            "Your own points", "Move, add and flip them, and allow noise."
        ),
    }
    report_links = {
        f"{name}.html": LinkCard(posterior.model.title, posterior.answer().sentence)
        for name, posterior in posteriors.items()
    }
    hard = posteriors["hard_classifier"]
    figures = render_row(
        render_figure(predictive_map(hard), "Neal's classifier: the probability of the label +1."),
        render_figure(posterior_region(hard), "Its exact posterior over lines, with draws on top."),
    )
    return _build_lecture_page(
        title="Two lectures on Bayesian learning",
        summary=(
            "A coin and a linear classifier, each solved exactly and by MCMC, so that one checks "
            "the other."
        ),
        sections=[
            Section("The lectures", [render_links(lecture_links), figures]),
            Section("Try it", [render_links(playground_links)]),
            Section("Their models, in full", [render_links(report_links)]),
        ],
        citation=f"{DE_VRIES_CITATION}; {NEAL_CITATION}",
        posteriors=list(posteriors.values()),
        seed=seed,
    )
