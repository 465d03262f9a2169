"""Select the model-specific sections of a report by the model's class."""

from pkgutil import resolve_name

import numpy as np

from bayeszoo.inference.core.model import Posterior
from bayeszoo.reports.page import (
    Section,
)

SECTION_BUILDERS = {
    "Coin": "coin:build_coin_sections",
    "HardClassifier": "hyperplane:build_hyperplane_sections",
    "NoisyClassifier": "hyperplane:build_hyperplane_sections",
    "LogisticClassifier": "logistic:build_logistic_sections",
    "AveragedClassifier": "logistic:build_averaged_sections",
    "LinearRegression": "linear_regression:build_linear_regression_sections",
    "GPRegression": "gaussian_process:build_regression_sections",
    "GPClassifier": "gaussian_process:build_classifier_sections",
    "NetworkRegression": "network:build_regression_sections",
    "NetworkClassifier": "network:build_classifier_sections",
    "FiniteMixture": "mixture:build_mixture_sections",
    "InfiniteMixture": "mixture:build_mixture_sections",
}
"""For each `Model.zoo_name`, a "module:function" of this package, which is imported on first use.

Every function takes the arguments of `build_model_sections`.
"""


def build_model_sections(posterior: Posterior, row_numbers: np.ndarray | None) -> list[Section]:
    """Return the sections that are specific to the model of `posterior`, if it has any.

    `row_numbers` are the rows' numbers in their source file, if known.
    """
    builder_name = SECTION_BUILDERS.get(posterior.model.zoo_name or "")
    if builder_name is None:
        return []
    build_sections = resolve_name(f"{__package__}.{builder_name}")
    return build_sections(posterior, row_numbers)
