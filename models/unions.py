"""Type aliases for groups of models. They are evaluated lazily, so this imports no model."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bayeszoo.models.averaged_classifier import AveragedClassifier
    from bayeszoo.models.finite_mixture import FiniteMixture
    from bayeszoo.models.gp_classifier import GPClassifier
    from bayeszoo.models.gp_regression import GPRegression
    from bayeszoo.models.hard_classifier import HardClassifier
    from bayeszoo.models.infinite_mixture import InfiniteMixture
    from bayeszoo.models.linear_regression import LinearRegression
    from bayeszoo.models.logistic_classifier import LogisticClassifier
    from bayeszoo.models.network_classifier import NetworkClassifier
    from bayeszoo.models.network_regression import NetworkRegression
    from bayeszoo.models.noisy_classifier import NoisyClassifier

type LinearClassifier = HardClassifier | NoisyClassifier
type WeightedClassifier = LinearClassifier | LogisticClassifier | AveragedClassifier
"""The classifiers with linear coefficients, which `bz.suspects` and `bz.weights` accept."""
type ProbitClassifier = GPClassifier | NetworkClassifier
type Classifier = WeightedClassifier | ProbitClassifier
type Regression = LinearRegression | GPRegression | NetworkRegression
type Network = NetworkRegression | NetworkClassifier
type GaussianMixture = FiniteMixture | InfiniteMixture
