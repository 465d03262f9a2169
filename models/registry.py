"""The registry of built-in models, and the functions that look models up in it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayeszoo.inference.core.model import Model
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import (
    validate_integer,
    validate_job_count,
    validate_positive,
)
from bayeszoo.inference.workflow.fit import Fit

if TYPE_CHECKING:
    from bayeszoo.inference.workflow.audit import Scorecard
    from bayeszoo.inference.workflow.builtin_samplers import Sampler

ZOO = {
    "Coin": "coin",
    "HardClassifier": "hard_classifier",
    "NoisyClassifier": "noisy_classifier",
    "LogisticClassifier": "logistic_classifier",
    "LinearRegression": "linear_regression",
    "GPRegression": "gp_regression",
    "GPClassifier": "gp_classifier",
    "NetworkRegression": "network_regression",
    "NetworkClassifier": "network_classifier",
    "FiniteMixture": "finite_mixture",
    "InfiniteMixture": "infinite_mixture",
    "TTest": "t_test",
    "LinearEffects": "linear_effects",
}
"""The name of each class, and the module in this package that defines it."""
AVERAGES = {"AveragedClassifier": "averaged_classifier"}
"""Models that can be loaded, but have no single graph to audit."""


def get_model_class(name: str) -> Any:
    """Import and return the built-in model class `name`."""
    modules = ZOO | AVERAGES
    if name not in modules:
        raise InputError(f"this version of bayeszoo has no model {name!r}; it has {', '.join(ZOO)}")
    return getattr(import_module(f"bayeszoo.models.{modules[name]}"), name)


def load(path: str | os.PathLike[str], model: type[Model] | None = None) -> Fit:
    """Open a fit that `fit.save` wrote, with its model, data and scaling. No code is unpickled.

    Args:
        model: The model's class, if it is not built in.

    >>> bz.fit(bz.LinearRegression.example()).save("curve.nc")
    >>> bz.load("curve.nc").model.degree
    3
    """
    from bayeszoo.inference.workflow import storage

    def resolve_model_class(name: str) -> type[Model]:
        if model and model.__name__ != name:
            raise InputError(f"{path} holds a {name}, not a {model.__name__}")
        return model or get_model_class(name)

    return Fit(*storage.load_fit(path, resolve_model_class))


def audit(
    sampler: Sampler | Mapping[str, Sampler] = None,
    models: Sequence[str] | None = None,
    seed: int = 0,
    timeout: float = 120,
    jobs: int = 1,
) -> Scorecard:
    """Score a sampler against the exact posteriors of the zoo's examples.

    Args:
        sampler: A function from a `pm.Model` to a DataTree, which is also passed `seed` if it has
            such a parameter. None is `bz.fit`. A dict names several.
        models: Class names, such as "Coin". By default all.
        timeout: The seconds allowed for each run, which executes in a separate process.
        jobs: The number of concurrent runs, as in joblib.

    Returns:
        A Scorecard, with `passed`, and one of `rows` for each sampler and model.

    >>> bz.audit(models=["LinearRegression"]).passed
    True
    """
    from bayeszoo.inference.workflow.audit import score_all

    default_name = "bayeszoo" if sampler is None else getattr(sampler, "__name__", "sampler")
    samplers = sampler if isinstance(sampler, Mapping) else {default_name: sampler}
    are_valid = all(function is None or callable(function) for function in samplers.values())
    if not samplers or not are_valid:
        raise InputError("a sampler must be a function from a pm.Model to draws")
    examples = {name: get_model_class(name).example() for name in models or ZOO}
    seed = validate_integer("seed", seed)
    timeout = validate_positive("timeout", timeout)
    return score_all(samplers, examples, seed, timeout, validate_job_count(jobs))
