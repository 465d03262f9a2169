"""Categorical features, and the names and indexes of data frames."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayeszoo as bz

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=12), "region": ["west", "east", "north"] * 4})
ENCODED = np.column_stack([TABLE["x"], TABLE["region"] == "north", TABLE["region"] == "west"])
Y = pd.Series(TABLE["x"] + 2 * (TABLE["region"] == "west") + RNG.normal(0, 0.1, 12), name="cost")
SUPERVISED_MODELS = [
    "LinearRegression",
    "GPRegression",
    "NetworkRegression",
    "NoisyClassifier",
    "GPClassifier",
    "NetworkClassifier",
]


@pytest.mark.parametrize("class_name", SUPERVISED_MODELS)
def test_saved_fit_with_categorical_column_predicts_like_indicator_columns(class_name, tmp_path):
    model_class = getattr(bz, class_name)
    y = Y > 0.5 if "Classifier" in class_name else Y
    categorical_fit = bz.fit(model_class(TABLE, y), 5, 1, tune=5)
    indicator_fit = bz.fit(model_class(ENCODED, y), 5, 1, tune=5)
    assert categorical_fit.model.features == ["x", "region=north", "region=west"]
    categorical_fit.save(tmp_path / "fit.nc")
    rows_of_one_level = TABLE.iloc[[0, 3], ::-1]
    predictions = bz.load(tmp_path / "fit.nc").predict(rows_of_one_level)
    np.testing.assert_allclose(predictions, indicator_fit.predict(ENCODED[[0, 3]]))


@pytest.mark.parametrize(
    "convert_table", [pl.from_pandas, lambda table: table.astype({"region": "category"})]
)
def test_polars_frame_category_dtype_and_single_row_are_encoded_identically(convert_table):
    exact = bz.LinearRegression(convert_table(TABLE), Y).exact()
    assert exact.log_evidence == bz.LinearRegression(ENCODED, Y).exact().log_evidence
    expected = exact.predict(convert_table(TABLE))[1]
    assert exact.predict(TABLE.iloc[1, ::-1]) == pytest.approx(expected)


def test_first_observed_level_of_pandas_categorical_is_the_reference_level():
    region = pd.Categorical(TABLE["region"], ["south", "west", "north", "east"])
    model = bz.LinearRegression(TABLE.assign(region=region), Y)
    assert model.features == ["x", "region=north", "region=east"]
    east = model.exact().coefficient_table()["region=east"]
    assert abs(east.mean + 2) < 4 * east.sd < 1


def test_identifier_column_is_omitted_with_a_warning():
    with pytest.warns(UserWarning, match="'id' is left out") as caught:
        model = bz.LinearRegression(TABLE.assign(id=list("abcdefghijkl")), Y)
    assert caught[0].filename == __file__
    assert model.data.input_columns == ["x", "region"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"region": ["west", None, "east"] * 4}, "'region' is missing at index 1"),
        ({"region": "west"}, "'region' is constant"),
        ({"x": [*"12345678901", "n/a"]}, "'x' contains numbers, but also 'n/a'"),
    ],
)
def test_missing_constant_or_mixed_column_raises_input_error(columns, message):
    with pytest.raises(bz.InputError, match=message):
        bz.LinearRegression(TABLE.assign(**columns), Y)


def test_predict_with_unseen_level_raises_input_error():
    with pytest.raises(bz.InputError, match="'region' has the unseen 'south'"):
        bz.LinearRegression(TABLE, Y).exact().predict(TABLE.assign(region="south"))


@pytest.mark.parametrize(
    ("model_class", "y"), [(bz.LinearRegression, Y), (bz.NoisyClassifier, Y > 0)]
)
def test_series_keeps_its_name_and_is_aligned_by_index_or_raises(model_class, y):
    model = model_class(TABLE["x"], y.sample(frac=1, random_state=0))
    assert np.array_equal(model.observed(), y)
    assert {"x", "cost"} <= set(model.describe_settings().values())
    with pytest.raises(bz.InputError, match="different indexes"):
        model_class(TABLE["x"], y.set_axis(range(1, 13)))
