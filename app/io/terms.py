"""Selection of the columns that a model formula names, as covariates or factors."""

import re

import numpy as np
import pandas as pd

from bayeszoo.inference.data.formula import Formula
from bayeszoo.inference.data.labels import format_values
from bayeszoo.io.categorical import read_categorical
from bayeszoo.io.cells import is_string_column
from bayeszoo.io.features import IDENTIFIER_NAME, Columns
from bayeszoo.io.numbers import parse_numbers, validate_numbers
from bayeszoo.io.selection import Selection, find_complete_rows
from bayeszoo.io.table import MAX_LISTED_NAMES, Table

MAX_FACTOR_LIKE_VALUES = 5  # a covariate with so few distinct values may be a coded factor
PARTICIPANT_NAME = re.compile(r"(?i)(subj(ect)?|participant|person|patient)[\W_]?(no|nr|number)?")


def select_terms(table: Table, formula: Formula, *, drop_missing: bool = False) -> Selection:
    """Select the response and predictors of `formula` into `X`, named as in the formula."""
    column_names = {
        name: table.resolve_name(name) for name in (formula.response, *formula.predictors)
    }
    if len(set(column_names.values())) < len(column_names):
        raise table.create_error(
            f"the formula spells one column in two ways: "
            f"{format_values(list(column_names), MAX_LISTED_NAMES)}"
        )
    grouping_names = {name for term in formula.random for name in term.groups}
    columns: Columns = {}
    notes = []
    for name, column_name in column_names.items():
        numbers = parse_numbers(table, column_name)
        is_predictor = name != formula.response
        is_factor = name in formula.factors
        is_categorical = (
            numbers.is_text or name in grouping_names or (is_factor and numbers.is_invalid.any())
        )
        if is_predictor and is_categorical and is_string_column(table.columns[column_name]):
            categorical = read_categorical(table, column_name, drop_missing=True)
            columns[name] = categorical.values
            if spelling_note := re.search(r"Read as other spellings.*", categorical.note):
                notes.append(f"In column {name!r}: {spelling_note.group()}")
            continue
        values = validate_numbers(table, column_name, numbers)
        columns[name] = values
        distinct_count = len(np.unique(values[~np.isnan(values)]))
        is_factor_like = distinct_count <= min(MAX_FACTOR_LIKE_VALUES, len(values) / 2)
        if is_predictor and is_factor_like and not is_factor:
            notes.append(
                f"Column {name!r} holds {distinct_count} different numbers and was read as a "
                f"covariate; write C({name}) if they are the levels of a factor."
            )
    if not formula.random:
        notes += [
            f"Column {name!r} repeats its values. If they name participants, add (1|{name}): this "
            f"formula takes every row to be independent."
            for name in table.names
            if _is_repeated_identifier(table, name)
        ]
    missing_masks = {name: pd.isna(values) for name, values in columns.items()}
    complete = find_complete_rows(table, missing_masks, drop_missing)
    X = pd.DataFrame({name: values[complete.mask] for name, values in columns.items()})
    row_numbers = table.row_numbers[complete.mask]
    return Selection(X, None, None, row_numbers, (*table.notes, *notes, *complete.notes))


def _is_repeated_identifier(table: Table, name: str) -> bool:
    """Return whether column `name` appears to identify participants with repeated measures."""
    if not (IDENTIFIER_NAME.fullmatch(name) or PARTICIPANT_NAME.fullmatch(name)):
        return False
    return 1 < len(table.columns[name].unique()) < len(table)
