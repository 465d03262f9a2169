"""Summary rows are detected from their values, with no false positives on data rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from bayeszoo.inference.errors import InputError
from bayeszoo.io.reading import read_table

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"hours": RNG.integers(20, 90, 24) / 4, "sales": RNG.integers(900, 3000, 24)})
GROUPS = DATA[:5], DATA[5:16], DATA[16:]


def summarize_rows(rows, *statistics):
    return rows.agg(list(statistics)).round(2)


@pytest.fixture
def read_parts(tmp_path):
    """A function that concatenates `parts`, adds a column of row labels, and reads the CSV."""

    def write_and_read(*parts, last_label="Ω", **options):
        frame = pd.concat(parts)
        frame.insert(0, "name", [*(f"name {row}" for row in range(len(frame) - 1)), last_label])
        frame.to_csv(tmp_path / "table.csv", index=False)
        return read_table(tmp_path / "table.csv", **options)

    return write_and_read


@pytest.mark.parametrize(
    "statistics",
    ["sum", "mean", "median", "sum mean std", "min max mean", "count mean std min max"],
)
def test_summary_rows_at_either_end_are_dropped(read_parts, statistics):
    summaries = summarize_rows(DATA, *statistics.split())
    assert read_parts(DATA, summaries).row_numbers.tolist() == list(range(2, 26))
    assert (read_parts(summaries, DATA).row_numbers - len(summaries)).tolist() == list(range(2, 26))
    assert len(read_parts(DATA, summaries, keep_totals=True)) == 24 + len(summaries)


@pytest.mark.parametrize("groups", [GROUPS, (DATA[::2], DATA[1::2]), (*GROUPS, DATA)])
def test_group_totals_at_either_end_are_dropped(read_parts, groups):
    summaries = [summarize_rows(group, "sum") for group in groups]
    assert read_parts(DATA, *summaries).row_numbers.tolist() == list(range(2, 26))
    assert (read_parts(*summaries, DATA).row_numbers - len(summaries)).tolist() == list(
        range(2, 26)
    )


@pytest.mark.parametrize("grand_mean", [[], [summarize_rows(DATA, "mean")]])
def test_group_means_at_either_end_are_dropped(read_parts, grand_mean):
    data = DATA.assign(region=["north", "south", "west"] * 8)
    summaries = pd.concat([data.groupby("region").mean().round(2), *grand_mean]).assign(region="Ø")
    assert read_parts(data, summaries).row_numbers.tolist() == list(range(2, 26))
    assert (read_parts(summaries, data).row_numbers - len(summaries)).tolist() == list(range(2, 26))
    perturbed = summaries.assign(
        hours=summaries["hours"] + 1, sales=[*data["sales"][: len(summaries)]]
    )
    assert len(read_parts(data, perturbed)) > 26


def test_interleaved_means_of_pairs_raise(read_parts):
    pairs = [DATA[start : start + 2] for start in range(0, 24, 2)]
    with pytest.raises(InputError, match="rows 4, 7, 10"):
        read_parts(*(part for pair in pairs for part in (pair, summarize_rows(pair, "mean"))))


@pytest.mark.parametrize("statistic", ["sum", "mean"])
@pytest.mark.parametrize("direction", [1, -1])
def test_interleaved_subtotals_raise(read_parts, statistic, direction):
    parts = [
        part for group in GROUPS for part in (group, summarize_rows(group, statistic))[::direction]
    ]
    with pytest.raises(InputError, match=r"delete all subtotals.*--keep-totals"):
        read_parts(summarize_rows(DATA, statistic), *parts)


@pytest.mark.parametrize(
    ("rows", "statistic"), [(slice(24), "sum"), (slice(24), "mean"), (slice(5, 16), "sum")]
)
def test_single_summary_among_data_rows_raises(read_parts, rows, statistic):
    with pytest.raises(InputError, match="numbers in row 18 are sums or means"):
        read_parts(DATA[:16], summarize_rows(DATA[rows], statistic), DATA[16:])


def test_total_of_small_integers_is_dropped(read_parts):
    assert len(read_parts(pd.DataFrame({"x": [2, 3, 2, 3, 2, 3, 15]}))) == 6


def test_row_labelled_total_is_dropped_only_if_its_values_are_large(read_parts):
    assert len(read_parts(DATA, summarize_rows(DATA, "sum") + 500, last_label="Total")) == 24
    assert len(read_parts(DATA, last_label="Total")) == 24  # a data row whose name is Total


def test_tables_without_summaries_keep_every_row(read_parts):
    corners = list(itertools.product([150, 200], [1.25, 3.75], [10, 90]))
    tables = [
        np.array([*corners, (175, 2.5, 50)]),
        np.c_[np.arange(3000), np.arange(3000) / 12 + 1950],
        np.array([1, 1, 2, 3, 5, 8, 13, 21, 34]),
        2 ** np.arange(12),
        np.c_[np.tile([250, 500, 750], 8), DATA["sales"]],
        np.c_[np.arange(60) * 2.5, np.arange(60) * 10],
        np.c_[np.tile([[10, 1.5], [30, 4.5], [20, 3]], (8, 1)), DATA["sales"]],
        np.tile([[0.1234, 5.678], [0.1234, 5.678], [9.1, 0.3]], (9, 1)),
        *(getattr(datasets, f"load_{name}")().data for name in ("iris", "wine", "diabetes")),
    ]
    generator = np.random.default_rng(1)
    for shape in itertools.product([4, 12, 60], [1, 2, 5]):
        tables += [generator.poisson(2, shape), generator.pareto(1, shape).round(1)]
        tables += [
            generator.normal(size=shape).round(2),
            np.sort(generator.poisson(30, shape), axis=0),
        ]
    for values in tables:
        assert len(read_parts(pd.DataFrame(values).add_prefix("x"))) == len(values)
