"""`bz.BayesianClassifier`, the scikit-learn estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayeszoo as bz


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", ["line", pytest.param(None, marks=pytest.mark.slow)])
def test_estimator_passes_scikit_learn_checks(model):
    results = check_estimator(bz.BayesianClassifier(model=model, draws=100, chains=2))
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.filterwarnings("ignore:MCMC has not converged")
def test_three_classes_are_supported_by_logistic_and_rejected_by_line():
    x = np.arange(9)[:, None]
    y = list("bbabccacc")
    estimator = bz.BayesianClassifier(model="logistic", draws=100).fit(x, y)
    assert estimator.predict([[0], [8]]).tolist() == ["b", "c"]
    assert estimator.predict_proba(x).sum(axis=1) == pytest.approx(1)
    with pytest.raises(ValueError, match="Only binary"):
        bz.BayesianClassifier(epsilon=0.1).fit(x, y)


@pytest.mark.slow
def test_cross_validated_pipeline_is_accurate_on_iris(table):
    X, y = table("iris")
    pipeline = make_pipeline(StandardScaler(), bz.BayesianClassifier())
    assert cross_val_score(pipeline, pl.from_pandas(X), y, cv=3).mean() > 0.88


def test_predict_proba_matches_the_exact_posterior_predictive(table):
    X, y = table("iris")
    estimator = bz.BayesianClassifier(model="line", radius=3, draws=4000)
    estimator.fit(np.column_stack([X, np.ones(100)]), y)
    assert estimator.classes_.tolist() == ["versicolor", "virginica"]
    assert estimator.used_.tolist() == [True, True, False]
    mcse = 0.25 / np.sqrt(min(row.ess_bulk for row in estimator.fit_.check.diagnostics))
    assert estimator.predict_proba([[4.9, 1.6, 1]])[0, 1] == pytest.approx(0.89813172, abs=4 * mcse)
    with pytest.warns(ConvergenceWarning):
        bz.BayesianClassifier(draws=20).fit(X, y)


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_categorical_columns_are_used_and_free_text_is_omitted(frame_class):
    x = np.linspace(-1, 1, 40)
    sex = ["f", "m"] * 20
    names = [f"no. {index}" for index in range(40)]
    columns = {"x": x, "sex": sex, "name": names, "site": ["A"] * 40}
    with pytest.warns(UserWarning, match="'name' is left out"):
        estimator = bz.BayesianClassifier().fit(
            frame_class(columns), x + np.tile([0.5, -0.5], 20) > 0
        )
    assert estimator.used_.tolist() == [True, True, False, False]
    new_rows = {"x": [0.0, 0.0], "sex": ["m", "f"], "name": ["p", "q"], "site": ["B", "B"]}
    assert estimator.predict(frame_class(new_rows)).tolist() == [False, True]
    with pytest.raises(ValueError, match="'sex' has the unseen 'x'"):
        estimator.predict(frame_class(new_rows | {"sex": ["f", "x"]}))
