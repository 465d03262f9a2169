"""The HTML reports and their figures, mostly tested in a headless browser."""

import base64
import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.inference.core.draws import SamplerRun
from bayeszoo.inference.workflow.fit import Fit
from bayeszoo.models.examples import noisy_points, simulate_tosses
from bayeszoo.reports.figures import comparison, diagnostics

pytestmark = pytest.mark.xdist_group("pages")

PAGE_NAMES = ["index", "de_vries", "neal", "coin", "hard_classifier", "noisy_classifier"]
FEATURE_NAMES = ["<b>温度</b> a/b", "$x^$ {y}"]
LABELS = ["_<script>alert(1)</script>", "ναι & $5"]
BOUNDING_BOX_SCRIPT = """path => {
    const box = path.getBBox();
    return [box.x, box.y, box.width, box.height];
}"""
NO_OVERFLOW_SCRIPT = """() => [...document.querySelectorAll('html, .table, .formula, td')].every(
        element => element.scrollWidth <= element.clientWidth)"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("site")
    assert main(["lectures", "--out", str(output_directory)]) == 0
    X, y = noisy_points(40)
    frame = pd.DataFrame(X, columns=FEATURE_NAMES)
    labels = [LABELS[int(label > 0)] for label in y]
    bz.report(
        bz.fit(bz.NoisyClassifier(frame, labels)), output_directory / "special_characters.html"
    )
    models = {
        name: bz.NoisyClassifier(frame, labels, epsilon)
        for name, epsilon in zip(LABELS, (0.1, None), strict=True)
    }
    bz.report(bz.compare(models), output_directory / "special_comparison.html")
    return output_directory


def open_page(browser, path, width=1100):
    """Open `path`. Returns the page, and a list that collects its errors, dialogs and requests."""
    page = browser.new_page(viewport={"width": width, "height": 800})
    errors = []

    def record_console_error(message):
        if message.type == "error":
            errors.append(message.text)

    def record_dialog(dialog):
        errors.append("dialog")
        dialog.dismiss()

    def record_external_request(request):
        if request.url != path.as_uri() and not request.url.startswith("data:"):
            errors.append(request.url)

    page.on("console", record_console_error)
    page.on("pageerror", errors.append)
    page.on("dialog", record_dialog)
    page.on("request", record_external_request)
    page.goto(path.as_uri())
    return page, errors


@pytest.mark.parametrize("name", [*PAGE_NAMES, "special_characters", "special_comparison"])
def test_page_loads_offline_with_valid_links_and_no_overflow(browser, site, name):
    page, errors = open_page(browser, site / f"{name}.html", width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate(
        "document.images.length > 0 && [...document.images].every(i => i.naturalWidth && i.alt)"
    )
    assert page.locator("main b").count() == 0
    for url in page.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
        file, _, fragment = url.partition("#")
        target = (site / (file or f"{name}.html")).read_text("utf-8")
        assert not fragment or f'id="{fragment}"' in target
    for summary in page.locator("summary").all():
        summary.click()
    for width in (360, 500, 768, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(NO_OVERFLOW_SCRIPT, timeout=10_000)
    assert page.locator(".stacked").count() == 0
    assert not errors


@pytest.mark.parametrize(
    ("name", "first_label"), [("posteriors", "After 0 tosses"), ("divergence", "KL[q ‖ p] = 2.000")]
)
def test_animation_slider_and_play_button_change_the_frame(browser, site, name, first_label):
    page, errors = open_page(browser, site / "de_vries.html")
    slider = page.locator(f"#{name} input")
    label = page.locator(f"#{name} output")
    curve = page.locator(f"#{name}-1 path")
    initial_box = curve.evaluate(BOUNDING_BOX_SCRIPT)
    _, initial_y, _, _ = initial_box
    slider.fill("0")
    assert first_label in label.inner_text()
    assert curve.evaluate("path => path.getBBox().y") != pytest.approx(initial_y, abs=5)
    slider.fill(slider.get_attribute("max"))  # the last frame must equal Matplotlib's curve
    assert curve.evaluate(BOUNDING_BOX_SCRIPT) == pytest.approx(initial_box, abs=0.5)
    page.locator(f"#{name} .play").click()
    page.wait_for_function(
        f"() => [3, 4, 5, 6, 7, 8, 9].includes(document.querySelector('#{name} input').value % 10)"
    )
    assert not errors


def test_wide_table_is_stacked_with_column_titles_on_narrow_screen(browser, site):
    page, _ = open_page(browser, site / "noisy_classifier.html", width=360)
    cell = page.locator("td[data-title=ess_bulk]").last
    assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") == '"ess_bulk"'
    assert page.evaluate(NO_OVERFLOW_SCRIPT)
    cell.evaluate("cell => cell.closest('.stacked').classList.remove('stacked')")
    assert not page.evaluate(NO_OVERFLOW_SCRIPT)
    assert not re.search(r"\bepsilon\b", page.locator("main").text_content())
    page.set_viewport_size({"width": 768, "height": 800})
    page.wait_for_function("() => !document.querySelector('.stacked')", timeout=10_000)


def test_site_pages_link_to_previous_and_next_page(browser, site):
    page, _ = open_page(browser, site / "index.html")
    assert page.locator("[rel=prev]").count() == 0
    for previous_name, name in pairwise(PAGE_NAMES):
        page.locator("[rel=next]").click()
        page.wait_for_url(f"**/{name}.html")
        assert page.locator("[rel=prev]").get_attribute("href") == f"{previous_name}.html"
    assert page.locator("[rel=next]").count() == 0
    assert page.locator(".command code").inner_text().startswith("bayeszoo lectures")
    assert page.locator(".command").bounding_box()["y"] < 800


def test_animation_scales_to_viewport_and_enters_full_screen(browser, site):
    page, errors = open_page(browser, site / "de_vries.html", width=1280)
    assert page.locator("#posteriors svg").bounding_box()["height"] == pytest.approx(0.75 * 800)
    page.locator("#posteriors .enlarge").click()
    page.wait_for_function("() => document.fullscreenElement?.id === 'posteriors'")
    assert not errors


def test_open_page_records_errors_of_a_broken_page(browser, tmp_path):
    (tmp_path / "bad.html").write_text('<img src="absent.png"><script>nothing()</script>')
    _, errors = open_page(browser, tmp_path / "bad.html")
    assert len(errors) >= 2


def test_special_characters_in_user_labels_are_escaped_in_figures(site):
    html = (site / "special_characters.html").read_text("utf-8")
    figures = [
        ElementTree.fromstring(base64.b64decode(data))
        for data in re.findall(r'base64,([^"]+)"', html)
    ]
    texts = {text for figure in figures for text in figure.itertext()}
    assert {*FEATURE_NAMES, *LABELS, f"normal[{FEATURE_NAMES[1]}]"} <= texts
    assert "<script>alert" not in html


def test_lecture_pages_contain_exact_results_and_converted_formulas(site):
    de_vries, neal = ((site / f"{name}.html").read_text("utf-8") for name in ("de_vries", "neal"))
    assert "5/9" in de_vries
    assert "1/280" in de_vries
    assert "<mfrac><mrow><mn>280</mn></mrow><mrow><mn>504</mn></mrow></mfrac>" in de_vries
    assert f"a share of {simulate_tosses().mean():.3f}" in de_vries
    assert "× 10¹⁰" in de_vries
    assert "After 1 toss," in de_vries
    assert "−∞" in neal
    formulas = re.findall("<math.*?</math>", de_vries + neal)
    assert len(formulas) > 20
    assert not any("\\" in formula for formula in formulas)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        bz.Coin(""),
        bz.Coin("1", bias=0.5),
        bz.HardClassifier([1, 2, 3], ["a", "b", "b"]),
        bz.NoisyClassifier([], []),
    ],
    ids=repr,
)
def test_report_of_degenerate_model_shows_check_status(model, tmp_path):
    for posterior, expected_status in ((bz.fit(model), "Check passed"), (model.exact(), "No MCMC")):
        assert expected_status in bz.report(posterior, tmp_path / "page.html").read_text("utf-8")


def test_notebook_html_of_results_has_escaped_tables():
    fit = bz.fit(bz.NoisyClassifier(pd.DataFrame({"<b>": [0, 1, 2]}), [0, 1, 1]))
    for result in (fit, fit.check, bz.evidence(fit.model), bz.point_estimates(fit)):
        assert "<table>" in result._repr_html_()
        assert "<b>" not in result._repr_html_()


def test_rank_plot_rejects_shifted_chain_but_not_autocorrelated_chains():
    def compute_p_value(shift):
        log_odds = lfilter([0.1], [1, -0.9], np.random.default_rng(0).normal(size=(4, 4000)))
        log_odds[0] += shift
        fit = Fit(bz.Coin("10"), SamplerRun({"mu": expit(log_odds)}), 0, 0)
        (axes,) = diagnostics.ranks(fit, ["mu"]).axes
        assert (axes.get_title(), axes.get_ylabel()) == ("μ", "cdf − uniform")
        (label,) = axes.texts
        return float(re.search(r"p=([\d.]+)", label.get_text())[1])

    assert compute_p_value(0.3) < 0.01 < compute_p_value(0)


@pytest.mark.parametrize("tosses", ["1111", "0000"])
def test_comparison_figures_list_models_in_input_order(tosses):
    result = bz.compare({"a": bz.Coin(tosses, 9, 1), "b": bz.Coin(tosses, 1, 9)})
    for plot in (comparison.probabilities, comparison.accuracy_and_complexity):
        assert [text.get_text() for text in plot(result).axes[0].get_yticklabels()] == ["a", "b"]
