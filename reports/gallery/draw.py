"""Regenerate the images in this directory, for `make gallery`. Requires chromium on the PATH."""

import io
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

from bayeszoo.inference.utils.files import write_file
from bayeszoo.inference.workflow.compare import compare
from bayeszoo.inference.workflow.fit import fit
from bayeszoo.models.hard_classifier import HardClassifier
from bayeszoo.models.noisy_classifier import NoisyClassifier
from bayeszoo.reports.figures import classifier, coin, comparison, line_priors
from bayeszoo.reports.lectures import de_vries, neal
from bayeszoo.reports.page import CheckStatus, Page
from bayeszoo.reports.style import use_style

SCREENSHOT_HEIGHT = 450
"""In pixels. Screenshots are cropped to it so that they can be concatenated."""


def plot_gallery_figures() -> dict[str, list[Figure]]:
    """For each image's name, figures of equal height that are concatenated horizontally."""
    hard = fit(HardClassifier.example())
    noisy = fit(NoisyClassifier.example())
    coins = de_vries.build_candidate_coins()
    return {
        "noisy_classifier": [classifier.predictive_map(noisy), line_priors.posterior_region(noisy)],
        "hard_classifier": [
            line_priors.survivors(hard.model, hard.model.rejection_sample()),
            classifier.decision_map(hard, neal.LOSSES, neal.ABSTENTION_LOSS),
        ],
        "line_priors": [line_priors.prior_lines(prior) for prior in line_priors.PRIOR_NAMES],
        "coins": [
            coin.posteriors_after(coins, de_vries.TOSS_COUNT, de_vries.TRUE_BIAS),
            comparison.relative_evidence(compare(coins)),
        ],
    }


def _decode_png(png: bytes) -> np.ndarray:
    """The RGB pixels of `png`, in shape (height, width, 3)."""
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


def _rasterize_figure(figure: Figure) -> np.ndarray:
    """The RGB pixels of `figure`, in shape (height, width, 3)."""
    buffer = io.BytesIO()
    with use_style():
        figure.savefig(buffer, format="png", dpi=110)
    return _decode_png(buffer.getvalue())


def capture_playgrounds() -> list[np.ndarray]:
    """Screenshots of the coin with a prior for tails, and the classifier with a flipped label."""
    sections = [
        de_vries.build_playground_section(),
        neal.build_playground_section(HardClassifier.example()),
    ]
    page = Page("Try it", "", CheckStatus(None, ""), sections, {})
    with TemporaryDirectory() as directory, sync_playwright() as playwright:
        path = page.write_html(Path(directory) / "page.html")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        tab = browser.new_page(viewport={"width": 820, "height": 800})
        tab.goto(path.as_uri())
        tab.add_style_tag(content=".playground { height: 430px; padding: 10px 18px }")
        for name, step_count in (("alpha", 2), ("beta", 5)):
            for _ in range(step_count):
                tab.press(f"[name={name}]", "ArrowRight")
        tab.locator(".plane .negative").first.click()
        tab.check("[value=learned]")
        screenshots = [element.screenshot() for element in tab.locator(".playground").all()]
    return [_decode_png(png)[:SCREENSHOT_HEIGHT] for png in screenshots]


def write_gallery(output_directory: Path) -> None:
    """Write every gallery image to `output_directory`, as a palette PNG."""
    panels_by_name = {
        name: [_rasterize_figure(figure) for figure in figures]
        for name, figures in plot_gallery_figures().items()
    }
    panels_by_name["playgrounds"] = capture_playgrounds()
    for name, panels in panels_by_name.items():
        image = Image.fromarray(np.hstack(panels)).quantize(dither=Image.Dither.NONE)
        buffer = io.BytesIO()
        image.save(buffer, "png", optimize=True)
        write_file(output_directory / f"{name}.png", "picture", buffer.getvalue())


if __name__ == "__main__":
    write_gallery(Path(__file__).parent)
