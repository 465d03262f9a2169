"""Bayes factor tables and the methods paragraph: labels, rounding, escaping and export."""

import io
import re
from decimal import Decimal
from html import escape

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import bayeszoo as bz
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.workflow.compare import BayesFactor, Comparison
from bayeszoo.inference.workflow.user_model import UserModel

SPECIAL_CHARACTER_NAMES = [
    "=1+1",
    "a | b",
    "<b>x</b> &amp;",
    r"\input{x} 5% $_^~#",
    "[1](x) *y* `z`",
    "two\nlines",
]


def build_comparison(log_evidences, error=0.0, **options):
    """Return a Comparison of `log_evidences` with no models, so that reading a model fails."""
    evidences = {
        name: Evidence(log, error, "exact", 0.0, 0.0, dict) for name, log in log_evidences.items()
    }
    return Comparison({}, evidences, **options)


def compare_coins():
    return bz.compare({"any": bz.Coin("1011001"), "fair": bz.Coin("1011001", bias=0.5)})


def test_table_puts_each_factor_under_its_heading_in_every_format():
    table = compare_coins().table("fair")
    header, rows = table.tables[0]
    cells = dict(zip(header, rows[1], strict=True))
    assert cells["Model"] == "any"
    assert cells["BF₁₀ (model over null)"] == "0.4571"  # 128 / 280
    assert cells["BF₀₁ (null over model)"] in ("2.187", "2.188")
    assert rows[0][:3] == ["fair (null)", "1", "1"]
    row = pd.read_csv(io.StringIO(table.to_csv())).set_index("model").loc["any"]
    assert row["BF10_model_over_null"] == pytest.approx(128 / 280, rel=1e-12)
    assert row["BF01_null_over_model"] == pytest.approx(280 / 128, rel=1e-12)
    assert "any & 0.4571 & 2.18" in table.to_latex()
    assert "| any | 0.4571 | 2.18" in table.to_markdown()


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (17.2589, 0, ("17.26", 0)),
        (17.2589, 0.01, ("17.3", 0)),
        (17.2589, 0.1, ("17", 0)),
        (1725.89, 0.01, ("1.73", 3)),
        (0.0172589, 0.01, ("0.0173", 0)),
        (9.99999e7, 0, ("1.000", 8)),
    ],
)
def test_round_to_error_keeps_digits_supported_by_error(value, error, expected):
    assert BayesFactor(np.log(value), error).round_to_error() == expected


@given(st.floats(-1e5, 1e5) | st.floats(-9, 9), st.floats(0, 0.1))
def test_rounding_error_is_below_standard_error(log, error):
    mantissa, exponent = BayesFactor(log, error).round_to_error()
    assert (
        abs(float(Decimal(mantissa).scaleb(exponent).ln()) - log) <= 0.51 * max(error, 1e-3) * 1.06
    )


def test_model_names_are_escaped_in_every_format():
    table = build_comparison(
        {name: -float(index) for index, name in enumerate(SPECIAL_CHARACTER_NAMES)}
    ).table(SPECIAL_CHARACTER_NAMES[2])
    html = MarkdownIt().enable("table").render(table.to_markdown())
    names = re.findall(r'<td style="text-align:left">(.*?)(?: \(null\))?</td>', html)
    assert names == [escape(name.replace("\n", " ")) for name in SPECIAL_CHARACTER_NAMES]
    assert "<b>" not in html + table._repr_html_()
    latex = table.to_latex()
    assert r"\textbackslash{}input\{x\} 5\% \$\_\textasciicircum{}\textasciitilde{}\#" in latex
    rows = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert [len(re.findall(r"(?<!\\)&", row)) for row in rows] == [5] * (
        2 + len(SPECIAL_CHARACTER_NAMES)
    )
    assert pd.read_csv(io.StringIO(table.to_csv()))["model"].tolist() == [
        "'=1+1",
        *SPECIAL_CHARACTER_NAMES[1:],
    ]


@pytest.mark.parametrize("suffix", [".md", ".tex", ".csv"])
def test_save_overwrites_only_previously_saved_tables(tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    table = compare_coins().table("fair")
    assert "0.4571" in table.save(table.save(path)).read_text("utf-8")
    path.write_text("my paper")
    with pytest.raises(bz.InputError, match="not a Bayes factor table"):
        table.save(path)
    assert path.read_text() == "my paper"


def test_table_raises_on_missing_unknown_or_impossible_null():
    with pytest.raises(bz.InputError, match="choose the null"):
        compare_coins().table()
    with pytest.raises(bz.InputError, match="no model 'flat'"):
        compare_coins().table("flat")
    result = build_comparison({"a": 0.0, "b": -np.inf})
    assert result.table("a").tables[0].rows[1][1:3] == ["0", "infinite"]
    with pytest.raises(bz.InputError, match="impossible"):
        result.table("b")


def test_large_comparison_is_displayed_without_reading_models():
    log_evidences = {f"m{index}": index / 100 for index in range(20_000)}
    result = build_comparison(
        log_evidences, 0.001, null="m0", prior_text="The priors were the usual ones."
    )
    assert len(repr(result).splitlines()) < 30
    assert "m0 (null)" in repr(result)
    assert "and 19,979 more" in repr(result)
    assert "Of 20,000 models, 4 are shown" in result.table(most=3).to_latex()
    assert len(result.table().to_pandas()) == 20_000
    assert "usual ones" in result.methods()
    assert "and 19,980 more" in repr(build_comparison(log_evidences))


def test_probability_errors_match_simulation():
    result = build_comparison({"a": 0.0, "b": -1.0, "c": 0.5}, 0.01)
    perturbed_evidences = np.exp(
        [0, -1, 0.5] + 0.01 * np.random.default_rng(0).normal(size=(20_000, 3))
    )
    simulated_sds = (perturbed_evidences / perturbed_evidences.sum(axis=1, keepdims=True)).std(
        axis=0
    )
    assert list(result.probability_errors.values()) == pytest.approx(simulated_sds, rel=4 / 200)


def test_methods_paragraph_states_priors_estimators_seed_and_versions():
    with pm.Model() as pymc_model:
        pm.Bernoulli("y", pm.Beta("p", 2, 3), observed=[1, 0, 1])
    text = bz.compare(
        {"mine": pymc_model, "zoo": bz.Coin("101")}, {"mine": 3, "zoo": 1}, 7
    ).methods()
    for phrase in [
        "p ~ Beta(alpha=2, beta=3); y ~ Bernoulli(p=p)",
        "Beta(1, 1)",
        "0.75 for “mine”",
        "of “mine” was estimated by",
        "of “zoo” was computed exactly",
        "seed was 7",
        f"PyMC {pm.__version__}",
    ]:
        assert phrase in text


def test_specification_names_parameters_and_ignores_later_data_changes():
    with pm.Model() as model:
        rate = pm.Truncated("rate", pm.Gamma.dist(2, 4), upper=3)
        shift = pm.Cauchy("shift", [0, 1], pm.Data("scale", 0.70711))
        pm.Normal("y", shift * rate, rate, observed=[1.0, 2.0])
    wrapped = UserModel(model)
    model.set_data("scale", 5.0)
    assert wrapped.specification.split("; ") == [
        "rate ~ Truncated(Gamma(alpha=2, scale=0.25), lower=-inf, upper=3)",
        "shift ~ Cauchy(alpha=[0, 1], beta=0.70711)",
        "y ~ Normal(mu=f(rate, shift), sigma=rate)",
    ]
