"""The interfaces of a table model's likelihood."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.classes import ClassPoints
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.data.points import LabelledPoints, Points


class Likelihood(ABC):
    """The distribution of the observations in `data` given the parameters, implemented in NumPy.

    Methods that `bz.Model` also has follow its documentation.
    """

    data: Points

    @abstractmethod
    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        """Compute the pointwise log likelihood, with `rows` on the last axis."""

    @abstractmethod
    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Simulate the observations at `rows` for each draw."""

    @abstractmethod
    def predict(self, draws: Draws, X: Any) -> np.ndarray:
        """Compute the prediction at each unscaled row of `X`, averaged over `draws`."""

    @abstractmethod
    def build_prediction_columns(
        self, draws: Draws, X: Any, mean: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Build the columns of a predictions file for rows `X`, whose prediction is `mean`."""

    def sample_predictive(
        self, draws: Draws, X: Any, count: int, rng: np.random.Generator, mean: bool
    ) -> np.ndarray | None:
        """Sample new observations at `X`, or return None if predictions have no intervals."""
        return None

    def get_observations(self) -> Observations:
        """Return the observed values, which are discrete unless their dtype is floating-point."""
        values = self.data.observed.ravel()
        discrete_count = 0 if values.dtype.kind == "f" else values.size
        return Observations(values, discrete_count)

    def get_predictors(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return each scaled feature at the indices `rows`."""
        return dict(zip(self.data.features, self.data.points[rows].T, strict=True))

    def describe_data(self) -> dict[str, str]:
        """Describe the data set, as a mapping from label to text."""
        return {"rows": f"{len(self.data.raw):,}", "features": ", ".join(self.data.features)}


class LabelLikelihood(Likelihood):
    """A likelihood of class labels.

    With two classes, a prediction is the probability of the positive label. With more, it has one
    column for each of `classes`.
    """

    data: LabelledPoints

    @property
    def classes(self) -> list[Any]:
        """The labels, indexed by the observed values."""
        if isinstance(self.data, ClassPoints):
            return self.data.classes
        return [self.data.negative, self.data.positive]

    def build_prediction_columns(
        self, draws: Draws, X: Any, mean: np.ndarray
    ) -> dict[str, np.ndarray]:
        if len(self.classes) == 2:
            labels = np.array(self.data.class_names)[(mean <= 0.5).astype(int)]
            return {f"P({self.data.positive})": mean, "likelier label": labels}
        columns = {"likeliest label": np.array(self.classes)[mean.argmax(axis=1)]}
        for label, probabilities in zip(self.classes, mean.T, strict=True):
            columns[f"P({label})"] = probabilities
        return columns

    def describe_data(self) -> dict[str, str]:
        description = super().describe_data()
        if self.data.label:
            description["label"] = self.data.label
        if len(self.classes) > 2:
            description["classes"] = ", ".join(map(str, self.classes))
        else:
            description["positive label"] = str(self.data.positive)
        return description


class LinearLabelLikelihood(LabelLikelihood):
    """Labels that depend on linear functions of the features, and that may then be flipped.

    `bz.suspects` and `bz.weights` use this interface. Its `draws` have one leading axis.
    """

    @property
    @abstractmethod
    def margin_name(self) -> str:
        """The quantity that the linear functions measure."""

    @abstractmethod
    def compute_flip_probabilities(self, draws: Draws) -> np.ndarray:
        """Compute each row's posterior probability that its label is not its true class."""

    @abstractmethod
    def compute_coefficients(self, draws: Draws) -> np.ndarray:
        """Compute the coefficients in scaled units, with shape (draws, features + 1, functions).

        The intercept is last. Two classes have one function, which is above 0 for the positive
        class. More classes have one function each.
        """

    def compute_mean_functions(self, draws: Draws) -> np.ndarray:
        """Compute the posterior mean of the functions at the data, with shape (rows, functions)."""
        coefficients = self.compute_coefficients(draws).mean(axis=0)
        return self.data.points @ coefficients[:-1] + coefficients[-1]
