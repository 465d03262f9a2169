"""The linear classifiers with scikit-learn's interface. Requires the `sklearn` extra."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.workflow.check import compute_diagnostics
from bayeszoo.inference.workflow.fit import fit
from bayeszoo.models.averaged_classifier import AveragedClassifier, validate_no_line_options
from bayeszoo.models.logistic_classifier import LogisticClassifier
from bayeszoo.models.noisy_classifier import NoisyClassifier
from bayeszoo.models.priors.hyperplane import PriorName
from bayeszoo.models.unions import WeightedClassifier

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
except ModuleNotFoundError as error:
    raise ImportError("BayesianClassifier needs scikit-learn: install the sklearn extra") from error
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

MAX_SEED = 2**31 - 1  # exclusive; RandomState.randint's limit for 32-bit integers


class BayesianClassifier(ClassifierMixin, BaseEstimator):
    """The classifier of `bayeszoo classify`, for scikit-learn's pipelines and cross-validation.

    A data frame may have categorical columns.

    Args:
        model: "average" for `bz.AveragedClassifier`, "line" for `bz.NoisyClassifier` or "logistic"
            for `bz.LogisticClassifier`. By default the average or, given `epsilon`, the line.
        epsilon: A fixed probability that a label is flipped. By default only the line learns it.
        epsilon_prior, radius, prior: Those of the line. By default its radius covers the data.
        standardize, draws, chains, random_state: As in the models, and in `bz.fit`.

    Attributes:
        classes_: The sorted class labels.
        fit_: The Fit, for `bz.suspects`, `bz.report` and the other workflow functions.
        used_: A mask of the columns in the fit, which excludes free text and constant columns.

    >>> bz.BayesianClassifier().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"]).predict([[3]])
    array(['b'], dtype='<U1')
    """

    def __init__(
        self,
        epsilon: float | None = None,
        epsilon_prior: tuple[float, float] | None = None,
        radius: float | None = None,
        prior: PriorName = "corrected",
        standardize: bool = True,
        draws: int | None = None,
        chains: int = 4,
        random_state: Any = 0,
        model: str | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.epsilon_prior = epsilon_prior
        self.radius = radius
        self.prior = prior
        self.standardize = standardize
        self.draws = draws
        self.chains = chains
        self.random_state = random_state
        self.model = model

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior given `X`, of shape (rows, features), and the labels `y`.

        Issues a ConvergenceWarning if the MCMC diagnostics fail.
        """
        X, y = validate_data(self, X, y, dtype=_get_validation_dtype(X))
        check_classification_targets(y)
        target_type = type_of_target(y, raise_unknown=True)
        if self._model_name == "line" and target_type != "binary":
            raise ValueError(
                f"Only binary classification is supported. The target is {target_type}."
            )
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The training labels have only one class.")
        frame = self._convert_to_frame(X)
        # A constant column cannot be standardised.
        is_usable = (frame.nunique() > 1).to_numpy() | (not self.standardize)
        seed = check_random_state(self.random_state).randint(MAX_SEED)
        model = self._build_model(frame.loc[:, is_usable], class_indices, seed)
        self.used_ = frame.columns.isin(model.data.input_columns)
        self.fit_ = fit(model, self.draws, self.chains, seed)
        problems = [
            problem for row in compute_diagnostics(self.fit_.scalars) for problem in row.problems
        ]
        if problems:
            warnings.warn(
                f"MCMC has not converged: {problems[0]}", ConvergenceWarning, stacklevel=2
            )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior predictive probabilities at `X`, of shape (rows, classes)."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=_get_validation_dtype(X))
        probabilities = self.fit_.predict(self._convert_to_frame(X))
        if probabilities.ndim == 2:
            return probabilities
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    @property
    def _model_name(self) -> str:
        """The value of `model`, with its default resolved."""
        return self.model or ("average" if self.epsilon is None else "line")

    def _build_model(self, X: pd.DataFrame, y: np.ndarray, seed: int) -> WeightedClassifier:
        """Build the classifier that the parameters select, for features `X` and labels `y`."""
        if self._model_name == "line":
            epsilon_prior = (1, 1) if self.epsilon_prior is None else self.epsilon_prior
            return NoisyClassifier(
                X, y, self.epsilon, epsilon_prior, self.radius, self.prior, self.standardize
            )
        if self._model_name == "average":
            if self.epsilon is not None:
                raise InputError("epsilon does not apply to model='average'")
            return AveragedClassifier(
                X, y, self.epsilon_prior, self.radius, self.prior, self.standardize, seed=seed
            )
        if self._model_name != "logistic":
            raise InputError(f"model must be 'average', 'logistic' or 'line', not {self.model!r}")
        validate_no_line_options(self.epsilon_prior, self.radius, self.prior)
        return LogisticClassifier(X, y, self.epsilon or 0, self.standardize)

    def _convert_to_frame(self, X: np.ndarray) -> pd.DataFrame:
        """Restore the column names and dtypes that `validate_data` removed from `X`."""
        default_names = [f"x{index + 1}" for index in range(X.shape[1])]
        names = getattr(self, "feature_names_in_", default_names)
        return pd.DataFrame(X, columns=names).infer_objects()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._model_name != "line"
        return tags


def _get_validation_dtype(X: Any) -> type | None:
    """Return float, or None to keep the dtypes of a data frame `X`, which may have strings."""
    return None if hasattr(X, "columns") else float
