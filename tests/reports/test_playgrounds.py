"""The interactive figures, driven by touch, mouse and keyboard, against the exact posteriors."""

import re
from pathlib import Path

import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.models.examples import separable_points
from bayeszoo.reports import page as page_module
from bayeszoo.reports.lectures import de_vries, neal

pytestmark = pytest.mark.xdist_group("pages")

PHONE_WIDTH = 360  # pixels
DESKTOP_WIDTH = 1280
VIEW_EXTENT = 3 * 1.15
EPSILON_BY_OPTION = {"none": 0, "given": 0.1, "learned": None}


@pytest.fixture(scope="module", params=[PHONE_WIDTH, DESKTOP_WIDTH])
def window(request, browser, tmp_path_factory):
    sections = [
        de_vries.build_playground_section(),
        neal.build_playground_section(bz.HardClassifier.example()),
    ]
    path = tmp_path_factory.mktemp("play") / "page.html"
    page_module.Page("Try it", "", (None, ""), sections, {}).write_html(path)
    size = {"width": request.param, "height": 800}
    window = browser.new_page(viewport=size, has_touch=request.param == PHONE_WIDTH)
    window.goto(path.as_uri())
    yield window
    window.close()


class FigureDriver:
    """Operates the figure at `selector`, by touch on a phone and by mouse on a desktop."""

    def __init__(self, window, selector):
        self.window = window
        self.figure = window.locator(selector)
        self.uses_touch = window.viewport_size["width"] == PHONE_WIDTH
        self.press_control("[name=restart]")

    def press_control(self, selector):
        control = self.figure.locator(selector)
        if self.uses_touch:
            control.tap(force=True)
        else:
            control.click(force=True)

    def convert_to_pixels(self, x, y):
        canvas = self.figure.locator("canvas")
        canvas.evaluate("canvas => canvas.scrollIntoView()")
        box = canvas.bounding_box()
        half_width = box["width"] / 2
        return box["x"] + half_width * (1 + x / VIEW_EXTENT), box["y"] + half_width * (
            1 - y / VIEW_EXTENT
        )

    def tap_position(self, position):
        x, y = self.convert_to_pixels(*position)
        if self.uses_touch:
            self.window.touchscreen.tap(x, y)
        else:
            self.window.mouse.click(x, y)

    def drag_marker(self, start, end):
        path = np.linspace(self.convert_to_pixels(*start), self.convert_to_pixels(*end), 3).tolist()
        if self.uses_touch:
            session = self.window.context.new_cdp_session(self.window)
            for phase, position in zip(
                ["Start", "Move", "Move", "End"], [*path, None], strict=True
            ):
                touch_points = [{"x": position[0], "y": position[1]}] if position else []
                session.send(
                    "Input.dispatchTouchEvent",
                    {"type": f"touch{phase}", "touchPoints": touch_points},
                )
            return
        self.window.mouse.move(*path[0])
        self.window.mouse.down()
        self.window.mouse.move(*path[-1], steps=2)
        self.window.mouse.up()

    def press_keys(self, *keys):
        for key in keys:
            self.window.keyboard.press(key)

    @property
    def results(self):
        return self.figure.locator("[data-shows]").evaluate_all(
            "nodes => Object.fromEntries(nodes.map(node => [node.dataset.shows, node.textContent]))"
        )

    @property
    def error_message(self):
        return self.figure.locator(".problem").inner_text()


@pytest.fixture
def create_driver(window):
    page_errors = []

    def record_error(error):
        page_errors.append(error)

    window.on("pageerror", record_error)
    yield lambda selector: FigureDriver(window, selector)
    window.remove_listener("pageerror", record_error)
    assert not page_errors


def parse_number(text):
    return float(text.split("= ")[-1].replace("−", "-").replace("∞", "inf"))


def parse_log_value(text):
    mantissa, _, superscript = text.partition(" × 10")
    exponent = int(superscript.translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")) or 0)
    return np.log(float(mantissa)) + exponent * np.log(10)


def matches_displayed(text, value):
    """Return whether `text` equals `value` to the four displayed decimals."""
    return parse_number(text) == pytest.approx(value, abs=5.001e-5)


def assert_coin_matches_exact(driver, tosses, alpha=1, beta=1):
    exact = bz.Coin(tosses, alpha, beta).exact()
    fair = bz.Coin(tosses, bias=0.5).exact()
    results = driver.results
    assert results["posterior"] == f"Beta({exact.posterior.a:g}, {exact.posterior.b:g})"
    assert matches_displayed(results["prediction"], exact.predict())
    assert matches_displayed(results["logEvidence"], exact.log_evidence)
    log_bayes_factor = exact.log_evidence - fair.log_evidence
    displayed_log_values = [
        parse_log_value(results["evidence"]),
        parse_log_value(results["factor"]),
    ]
    assert displayed_log_values == pytest.approx(
        [exact.log_evidence, log_bayes_factor], abs=5e-4
    )  # four digits
    curve = driver.figure.locator("svg .posterior").get_attribute("d")
    mu, svg_y = np.array(re.findall(r"([\d.]+) ([-\d.]+)", curve), float).T
    density = exact.posterior.pdf(mu)
    plotted_density = 1 - svg_y[svg_y > 0]
    assert plotted_density / plotted_density.max() == pytest.approx(
        density[svg_y > 0] / density[svg_y > 0].max(), abs=2e-4
    )


def test_coin_figure_matches_exact_posterior_after_editing_tosses_and_prior(create_driver):
    driver = create_driver("#try-coin")
    assert driver.results["prediction"] == "5/9 = 0.5556"
    for button in ("heads", "heads", "undo", "tails"):
        driver.press_control(f"[name={button}]")
    assert_coin_matches_exact(driver, "101100110")
    driver.press_control("[name=alpha]")  # the middle of the slider
    driver.figure.locator("[name=beta]").focus()
    driver.press_keys("ArrowLeft", "Tab", "End", *"h, T", "Enter")
    alpha = float(driver.results["alpha"])
    assert alpha > 1
    assert_coin_matches_exact(driver, "101100110HT", alpha, 0.5)
    driver.figure.locator("[name=tosses]").fill("110" * 3000)
    assert_coin_matches_exact(driver, "110" * 3000, alpha, 0.5)
    driver.press_control("[name=clear]")
    assert_coin_matches_exact(driver, "", alpha, 0.5)


def test_coin_figure_with_invalid_tosses_shows_error_and_no_result(create_driver):
    driver = create_driver("#try-coin")
    for text, error_message in [
        ("10<b>", "not “<” at character 3"),
        ("1" * 10_001, "up to 10,000"),
    ]:
        driver.figure.locator("[name=tosses]").fill(text)
        assert error_message in driver.error_message
        assert driver.results["prediction"] == "–"


def compute_exact_posterior(X, y, prior, epsilon):
    return bz.NoisyClassifier(X, y, epsilon, prior=prior, standardize=False, positive=1).exact()


def assert_classifier_matches_exact(driver, X, y, test_point=(0, 0), prior="corrected", epsilon=0):
    exact = compute_exact_posterior(X, y, prior, epsilon)
    results = driver.results
    assert matches_displayed(results["logEvidence"], exact.log_evidence)
    if exact.log_evidence == -np.inf:
        assert "no posterior" in driver.error_message
        assert results["chance"] == "–"
    else:
        assert matches_displayed(results["chance"], exact.predict([test_point])[0])
        assert matches_displayed(results["epsilon"], exact.epsilon.mean)


def get_selected_position(driver, expected):
    """Read the selected marker's position, and assert that it is within 0.04 of `expected`."""
    name = driver.figure.locator(".chosen").get_attribute("aria-label")
    position = [parse_number(text) for text in re.search(r"\((.*), (.*)\)", name).groups()]
    assert position == pytest.approx(list(expected), abs=0.04)
    return position


def test_classifier_figure_matches_exact_posterior_after_pointer_edits(create_driver):
    driver = create_driver("#try-classifier")
    X, y = separable_points()
    assert_classifier_matches_exact(driver, X, y)
    isolated_index = np.abs(X - [-1.2, -0.5]).sum(axis=1).argmin()
    driver.drag_marker(X[isolated_index], (-2, 1))
    X[isolated_index] = get_selected_position(driver, (-2, 1))
    driver.drag_marker((0, 0), (-1, 1.2))
    test_point = get_selected_position(driver, (-1, 1.2))
    assert_classifier_matches_exact(driver, X, y, test_point)
    driver.tap_position((2.5, 1.3))
    X = np.vstack([X, get_selected_position(driver, (2.5, 1.3))])
    y = np.append(y, 1)
    assert_classifier_matches_exact(driver, X, y, test_point)
    driver.tap_position(X[-1])
    y[-1] = -1
    for prior in ("naive", "corrected"):
        driver.press_control(f"[value={prior}]")
        for noise, epsilon in EPSILON_BY_OPTION.items():
            driver.press_control(f"[value={noise}]")
            assert_classifier_matches_exact(driver, X, y, test_point, prior, epsilon)
    driver.press_control("[name=remove]")
    assert_classifier_matches_exact(driver, X[:-1], y[:-1], test_point, epsilon=None)


def test_classifier_figure_is_operable_by_keyboard(create_driver):
    driver = create_driver("#try-classifier")
    driver.figure.locator("[name=clear]").focus()
    driver.press_keys("Enter")
    assert (driver.results["evidence"], driver.results["chance"]) == ("1", "0.5000")
    driver.press_keys("Shift+Tab", "Enter", "ArrowRight", "ArrowUp", "ArrowUp", "Space")
    first = get_selected_position(driver, (-1.7, -1.6))
    driver.press_keys(
        *["Tab"] * 3, "ArrowRight", "Tab", "Enter"
    )  # the slider of ε, and another point
    assert_classifier_matches_exact(
        driver, [first, get_selected_position(driver, (-1.8, 1.8))], [-1, 1], epsilon=0.11
    )
    driver.press_keys("Delete", "Delete", "ArrowLeft")
    assert driver.results["probe"] == "(−0.10, 0.00)"
    assert driver.results["evidence"] == "1"


def test_classifier_figure_rejects_point_above_maximum(create_driver):
    driver = create_driver("#try-classifier")
    driver.figure.locator("[name=add]").evaluate(
        "add => { for (let i = 0; i < 29; i++) add.click() }"
    )
    assert "up to 40 points" in driver.error_message
    assert driver.figure.locator(".positive, .negative").count() == 40


@pytest.fixture(scope="module")
def compute_js_posterior(browser):
    window = browser.new_page()
    window.add_script_tag(path=Path(page_module.__file__).parent / "templates" / "lines.js")

    def compute_posterior(X, y, test_point, prior, epsilon, count=0):
        points = [
            {"x": x1 / 3, "y": x2 / 3, "label": int(label)}
            for (x1, x2), label in zip(X, y, strict=True)
        ]
        arguments = [
            points,
            {"x": test_point[0] / 3, "y": test_point[1] / 3},
            prior == "naive",
            epsilon,
            count,
        ]
        return window.evaluate("args => computeLinePosterior(...args)", arguments)

    return compute_posterior


@pytest.mark.parametrize("prior", ["corrected", "naive"])
@pytest.mark.parametrize("epsilon", [0, 0.01, None])
def test_js_posterior_on_degenerate_data_matches_exact_posterior(
    compute_js_posterior, prior, epsilon
):
    """A coarse lattice has duplicate, conflicting and collinear points, and some beyond radius."""
    rng = np.random.default_rng(0)
    for n in (2, 3, 4, 5, 8, 40):
        test_point, *X = rng.integers(-2, 3, (n + 1, 2)) * 1.4 + 0.1
        y = rng.permutation(np.resize([1, -1], n))
        exact = compute_exact_posterior(X, y, prior, epsilon)
        result = compute_js_posterior(X, y, test_point, prior, epsilon)
        assert result["evidence"] == pytest.approx(np.exp(exact.log_evidence), rel=1e-9, abs=0)
        if result["evidence"]:
            assert result["positiveProbability"] == pytest.approx(
                exact.predict([test_point])[0], abs=1e-9
            )


def test_js_line_draws_match_exact_means_only_under_same_prior(compute_js_posterior):
    X, y = separable_points()
    count = 660
    exact = compute_exact_posterior(X, y, "naive", 0.1).moments

    def compute_max_z_score(prior):
        lines = compute_js_posterior(X, y, (0, 0), prior, 0.1, count)["lines"]
        draws = np.array([[line["x"], line["y"], 3 * line["offset"]] for line in lines])
        means, sds, _ = np.transpose(list(exact.values()))
        return np.max(np.abs(draws.mean(axis=0) - means) / sds * count**0.5)

    assert compute_max_z_score("naive") < 3 < compute_max_z_score("corrected")
