"""The saved form of each data class, whose keys are part of the file format."""

import numpy as np
import pandas as pd
import pytest

from bayeszoo.inference.data.classes import ClassPoints
from bayeszoo.inference.data.points import LabelledPoints, Points
from bayeszoo.inference.data.responses import ResponsePoints

X = pd.DataFrame({"x": [0.5, 1, 2, 4, 7, 9], "site": ["a", "b"] * 3})
LABELS = pd.Series(["no", "yes"] * 3, name="outcome")
CASES = [
    (Points.from_table(X[["x"]], True), "", ""),
    (LabelledPoints.from_data(X, LABELS, True), "signs", "positive negative label"),
    (
        ClassPoints.from_data(X, list("pqrpqr"), True),
        "signs codes",
        "positive negative label classes",
    ),
    (ResponsePoints.from_data(X, X["x"] ** 2, True), "y", "y_centre y_scale response"),
]


@pytest.mark.parametrize(("data", "array_keys", "name_keys"), CASES)
def test_get_state_has_the_keys_of_the_file_format(data, array_keys, name_keys):
    state = data.get_state()
    assert set(state) == {"raw", "centre", "scale", "names", *array_keys.split()}
    assert set(state["names"]) == {"features", "named", "coding", *name_keys.split()}


@pytest.mark.parametrize("data", [data for data, _, _ in CASES])
def test_from_state_restores_the_data_and_pops_only_its_keys(data):
    state = data.get_state() | {"standardize": True}
    restored = type(data).from_state(state)
    assert state == {"standardize": True}
    np.testing.assert_equal(restored.get_state(), data.get_state())


def test_from_state_without_coding_or_label_uses_the_defaults():
    state = LabelledPoints.from_data(X[["x"]], LABELS, True).get_state()
    del state["names"]["coding"], state["names"]["label"]
    restored = LabelledPoints.from_state(state)
    assert restored.coding == {}
    assert restored.label is None
