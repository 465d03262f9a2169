"""Detection of summary rows (totals, means, subtotals) from their values, in any language.

A row is a summary if it matches a statistic of other rows, and the estimated probability that a
data row would match as closely is below `SIGNIFICANCE_LEVEL`. Throughout, `values` has shape
(rows, numeric columns). `rarities`, of shape (rows,), multiplies that probability: it is small
for a row with a label or a blank cell where few other rows have one.
"""

import math
import warnings
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from bayeszoo.io.cells import casefold_text, find_blank_cells, is_string_column, trim_cells
from bayeszoo.io.numbers import parse_numbers
from bayeszoo.io.table import Table, format_row_numbers

SIGNIFICANCE_LEVEL = 1e-4
MAX_SUBTOTAL_PROBABILITY = 0.01  # of a coincidence, for each subtotal in a series
MIN_RARITY = 0.02

# Limits that bound the time of the search.
MAX_END_ROWS = 8  # summary rows at either end of the table
MAX_SUBTOTAL_SEARCH_ROWS = 5000
MAX_SUBTOTALS = 6
MAX_VALUES = 10**5  # numbers, or rows for the slower tests
MAX_COLUMNS = 30
MAX_GROUPING_COLUMNS = 5


def drop_summary_rows(table: Table) -> Table:
    """Drop the summary rows at either end of `table`, with a note.

    A summary among the data rows raises InputError, since there may be undetected others.
    """
    parsed = (parse_numbers(table, name) for name in table.names if name not in table.index_columns)
    usable = (column for column in parsed if not (column.is_text or column.ambiguity_error))
    numeric_columns = list(islice(usable, min(max(MAX_VALUES // len(table), 3), MAX_COLUMNS)))
    if not numeric_columns:
        return table
    values = np.array([column.values for column in numeric_columns]).T
    is_irregular = np.any([column.is_invalid for column in numeric_columns], axis=0)
    for column in islice(table.columns.values(), MAX_COLUMNS):
        is_irregular |= find_blank_cells(column)
    rarities = np.where(is_irregular, max((is_irregular.sum() - 1) / len(table), MIN_RARITY), 1)
    group_codes = _factorize_grouping_columns(table)
    indices = np.arange(len(table))

    def count_last_summaries(order: np.ndarray) -> int:
        return _count_trailing_summaries(values[order], rarities[order], group_codes[:, order])

    with warnings.catch_warnings(action="ignore"):  # empty slices and overflow
        trailing_count = count_last_summaries(indices) or int(_has_labelled_total(table, values))
        indices = indices[: len(indices) - trailing_count]
        indices = indices[count_last_summaries(indices[::-1]) :]
        searches = [
            (_find_subtotals, order[offset : offset + MAX_SUBTOTAL_SEARCH_ROWS])
            for order in (indices, indices[::-1])
            for offset in range(3)
        ]
        searches.append((_find_isolated_summary, indices[:MAX_VALUES]))
        for find_summaries, order in searches:
            if positions := find_summaries(values[order], rarities[order]):
                row_list = format_row_numbers(np.sort(table.row_numbers[order[positions]]))
                raise table.create_error(
                    f"the numbers in {row_list} are sums or means of the rows beside them; "
                    f"delete all subtotals, or pass --keep-totals"
                )
    if len(indices) == len(table):
        return table
    row_list = format_row_numbers(np.delete(table.row_numbers, indices))
    note = f"Skipped as a total or other summary of the rest: {row_list} (see --keep-totals)."
    columns = {
        name: column.slice(indices[0], len(indices)) for name, column in table.columns.items()
    }
    return replace(
        table, columns=columns, row_numbers=table.row_numbers[indices], notes=(*table.notes, note)
    )


def _factorize_grouping_columns(table: Table) -> np.ndarray:
    """Return the level codes of the first low-cardinality columns, of shape (columns, rows)."""
    column_limit = MAX_COLUMNS if len(table) < MAX_VALUES else 0
    string_columns = filter(is_string_column, islice(table.columns.values(), column_limit))
    candidates = (column for column in string_columns if len(column.unique()) <= 2 * MAX_END_ROWS)
    all_codes = []
    for column in islice(candidates, MAX_GROUPING_COLUMNS):
        codes, _ = pd.factorize(column.to_numpy())
        all_codes.append(codes)
    return np.array(all_codes).reshape(-1, len(table))


def _count_trailing_summaries(
    values: np.ndarray, rarities: np.ndarray, group_codes: np.ndarray
) -> int:
    """Count the last rows that are statistics of the preceding rows, or of groups of them."""
    summary_count = 0
    body = values[:-MAX_END_ROWS]
    body_total = np.nansum(body, axis=0)
    body_size = np.isfinite(body).sum(axis=0)
    for count in range(1, min(MAX_END_ROWS + 1, len(values) - 1)):
        data = values[:-count]
        candidates = values[-count:]
        total = body_total + np.nansum(data[len(body) :], axis=0)
        size = body_size + np.isfinite(data[len(body) :]).sum(axis=0)
        statistics = [total, total / size, size]
        if len(values) < MAX_VALUES:  # these are slow
            statistics.append(np.nanstd(data, 0, ddof=1))
            statistics.extend(np.nanquantile(data, np.arange(5) / 4, axis=0))
        matches = np.array(
            [
                _match_values(candidates, statistic, len(data) if statistic is total else 0)
                for statistic in statistics
            ]
        )
        row_matches = _has_majority_match(matches, candidates)
        probabilities = np.ones(count)
        if row_matches.any(axis=0).all():
            for kind, index in np.argwhere(row_matches):
                probability = _estimate_coincidence_probability(
                    candidates[index], statistics[kind], matches[kind, index], data
                )
                probability *= rarities[index - count]
                probabilities[index] = min(probabilities[index], probability)
        is_significant = probabilities < SIGNIFICANCE_LEVEL
        # A weak match next to the data is dropped only if the later rows do not match otherwise.
        if is_significant[0] or (is_significant.any() and not summary_count):
            summary_count = count
        elif 1 < count <= len(data) / 2:
            rarity = rarities[-count:].max()
            if (not summary_count and _are_group_totals(candidates, total, data, rarity)) or any(
                _are_group_means(candidates, data, codes[:-count], rarity) for codes in group_codes
            ):
                summary_count = count
    return summary_count


def _are_group_means(
    candidates: np.ndarray, data: np.ndarray, codes: np.ndarray, rarity: float
) -> bool:
    """Return whether `candidates` are the means of `data` by `codes`, and perhaps a grand mean."""
    groups = [data[codes == code] for code in np.unique(codes)]
    if len(groups) < len(candidates):
        groups.append(data)
    if len(groups) != len(candidates):
        return False
    joint_probability = rarity
    for group in groups:
        mean = np.nanmean(group, axis=0)
        matches = _match_values(candidates, mean, 0)
        best = matches.sum(axis=1).argmax()
        if not _has_majority_match(matches[best], candidates[best]):
            return False
        probability = _estimate_coincidence_probability(
            candidates[best], mean, matches[best], group
        )
        joint_probability *= min(len(candidates) * probability, 1)
    return joint_probability < SIGNIFICANCE_LEVEL


def _are_group_totals(
    candidates: np.ndarray, total: np.ndarray, data: np.ndarray, rarity: float
) -> bool:
    """Return whether `candidates` sum to the `total` of `data`, or twice it with a grand total."""
    largest = candidates[np.nansum(abs(candidates / total), axis=1).argmax()]
    for multiple in (1, 2):
        expected = largest + multiple * total - np.nansum(candidates, axis=0)
        matches = _match_values(largest, expected, len(data))
        if _has_majority_match(matches, largest):
            probability = _estimate_coincidence_probability(largest, expected, matches, data)
            if probability * rarity < SIGNIFICANCE_LEVEL / 100:
                return True
    return False


def _has_labelled_total(table: Table, values: np.ndarray) -> bool:
    """Return whether the last row is labelled "total", and has values that are consistent with it.

    Each must be its column's sum or, since rows may have been omitted, over 1.5 times its maximum.
    """
    cells = [casefold_text(trim_cells(column[-1:])[0].as_py()) for column in table.columns.values()]
    is_labelled = any(cell.removeprefix("grand ").startswith("total") for cell in cells)
    if not is_labelled or len(values) < 3:
        return False
    is_sum = _match_values(values[-1], np.nansum(values[:-1], axis=0), 0)
    return not (~is_sum & (values[-1] <= 1.5 * np.nanmax(values[:-1], axis=0))).any()


def _find_subtotals(values: np.ndarray, rarities: np.ndarray) -> list[int]:
    """Return the first indices of a series of rows that each sum or average the preceding block."""
    for is_sum in (True, False):
        indices: list[int] = []
        start = 0
        joint_probability = 1.0
        while len(indices) < MAX_SUBTOTALS and len(values) - start > 2:
            rows = values[start:]
            expected = np.nancumsum(rows[:-1], axis=0)
            if not is_sum:
                expected /= np.isfinite(rows[:-1]).cumsum(axis=0)
            term_counts = np.arange(1, len(rows))[:, None] if is_sum else 0
            matches = _match_values(rows[1:], expected, term_counts)
            matching = np.flatnonzero(_has_majority_match(matches, rows[1:]))
            offsets = matching[np.argsort(-matches[matching].sum(axis=1), kind="stable")[:10]] + 1
            probabilities = [
                _estimate_coincidence_probability(
                    rows[offset],
                    expected[offset - 1],
                    matches[offset - 1],
                    rows[:offset],
                    rows[offset + 1 :],
                )
                for offset in offsets
            ]
            adjusted_probabilities = probabilities * rarities[start + offsets] * offsets
            probability, offset = min(
                zip(adjusted_probabilities, offsets, strict=True), default=(1, 0)
            )
            if probability > MAX_SUBTOTAL_PROBABILITY:
                break
            indices.append(start + offset)
            start += offset + 1
            joint_probability *= probability
        # Subtotals come in series, so a single match of a short block needs stronger evidence.
        if len(indices) == 1 and 2 * indices[0] < len(values):
            threshold = SIGNIFICANCE_LEVEL**3 if is_sum else 0
        else:
            threshold = SIGNIFICANCE_LEVEL**1.5
        if joint_probability < threshold:
            return indices
    return []


def _find_isolated_summary(values: np.ndarray, rarities: np.ndarray) -> list[int]:
    """Return [index] of a row that sums adjacent rows, or sums or averages all others, or [].

    Sorting a table moves its summary row among the data. Only the row with the largest z-scores
    and the row nearest to the mean are tested.
    """
    if len(values) <= 3:
        return []
    z_scores = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    largest_index = int(z_scores.sum(axis=1).argmax())
    central_index = int(abs(z_scores).sum(axis=1).argmin())
    for index in (largest_index, central_index):
        row = values[index]
        other_rows = np.delete(values, index, axis=0)
        if index == largest_index:
            sums_above = np.nancumsum(values[:index][::-1], axis=0)
            sums_below = np.nancumsum(values[index + 1 :], axis=0)
            expected = np.vstack([np.nansum(other_rows, axis=0), sums_above[2:], sums_below[2:]])
        else:
            expected = np.nanmean(other_rows, axis=0)[None]
        matches = _match_values(row[None], expected, 0)
        best = matches.sum(axis=1).argmax()
        if _has_majority_match(matches[best], row):
            probability = _estimate_coincidence_probability(
                row, expected[best], matches[best], other_rows
            )
            probability *= rarities[index]
            if probability * len(values) * (len(expected) if best else 1) < SIGNIFICANCE_LEVEL / 10:
                return [index]
    return []


def _compute_resolution(values: np.ndarray) -> np.ndarray:
    """Return the unit of the last decimal digit of each of `values`, which is at most 1."""
    resolution = np.abs(values) * 1e-9
    for digits in range(8, -1, -1):
        resolution = np.where(np.round(values, digits) == values, 10.0**-digits, resolution)
    return resolution


def _match_values(
    rows: np.ndarray, expected: np.ndarray, term_count: np.ndarray | int
) -> np.ndarray:
    """Return where `rows` equal `expected`, within the rounding error of `term_count` summands."""
    resolution = _compute_resolution(rows)
    accumulated_error = np.minimum(term_count**0.5 * resolution, abs(rows) / 1000)
    return abs(rows - expected) <= 0.501 * resolution + accumulated_error


def _has_majority_match(matches: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, for each of `rows`, whether at least half of its finite values match."""
    return 2 * matches.sum(axis=-1) >= np.maximum(np.isfinite(rows).sum(axis=-1), 1)


def _estimate_coincidence_probability(
    row: np.ndarray,
    expected: np.ndarray,
    matches: np.ndarray,
    data: np.ndarray,
    later_rows: np.ndarray | None = None,
) -> float:
    """Estimate the probability that a data row after `data` is as close to `expected` as `row` is.

    It is a heuristic product over the columns in `matches`. `later_rows` follow `row`, and are
    passed if it may be one of a series of subtotals.
    """
    recent = data[-100:]
    minimum = np.nanmin(data, axis=0)
    maximum = np.nanmax(data, axis=0)
    # Repeated values, sorted rows and the centre points of designed experiments equal the minimum,
    # maximum or midrange systematically, so such a match is uninformative.
    midrange = np.where(pd.DataFrame(recent).nunique() < 6, (minimum + maximum) / 2, np.nan)
    if later_rows is not None and len(data) == 2 and matches.all():
        midrange[:] = np.nan  # the mean of two rows is always their midrange
    is_informative = ~np.isclose(row, [minimum, maximum, midrange], rtol=1e-9).any(axis=0)
    is_doubling_series = np.isclose(data[-1], np.nansum(data[:-1], axis=0), rtol=0.01)
    is_informative &= ~is_doubling_series

    resolution = _compute_resolution(row)
    step_size = np.fmax(abs(row - data[-1]), np.nanmedian(abs(np.diff(recent, axis=0)), axis=0))
    proximity_factor = np.fmin(np.maximum(abs(row - expected), resolution / 2) / step_size, 1)
    magnitude_factor = np.fmin(np.maximum(maximum, -minimum) / abs(row), 1) ** 4
    has_more_digits = resolution < np.nanmin(_compute_resolution(recent), axis=0)
    resolution_factor = np.where(has_more_digits, 1 / len(recent), 1)
    repeat_fraction = (data[-1000:] == row).mean(axis=0)
    if later_rows is not None and len(later_rows):  # doses 10, 20 and 30 add up for every subject
        repeat_fraction = np.maximum(repeat_fraction, (later_rows[:1000] == row).mean(axis=0))
    probabilities = np.maximum(
        proximity_factor * magnitude_factor * resolution_factor, repeat_fraction
    )
    is_evidence = is_informative & matches
    subset_count = math.comb((is_informative & np.isfinite(row)).sum(), is_evidence.sum())
    return subset_count * probabilities[is_evidence].prod()
