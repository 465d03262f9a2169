"""`bz.sensitivity`: a comparison at each value of a prior's scale, sharing work between values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeszoo.inference.core.results import Evidence, Potentials
from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.utils.arguments import validate_integer, validate_positive, validate_real
from bayeszoo.inference.utils.progress import track_progress
from bayeszoo.inference.workflow.compare import BayesFactor, Comparison
from bayeszoo.inference.workflow.compare.inputs import ComparisonInputs
from bayeszoo.inference.workflow.compare.transforms import Transform
from bayeszoo.inference.workflow.evidence import evidence
from bayeszoo.inference.workflow.sensitivity.result import Sensitivity
from bayeszoo.inference.workflow.user_model import UserModel

MAX_VALUES = 1000  # the models of every value are in memory at once


def sensitivity(
    build: Callable[[float], Any],
    values: Iterable[float],
    seed: int = 0,
    *,
    null: str | None = None,
    label: str = "prior scale",
    improper: Sequence[str] = (),
    transforms: Mapping[str, Transform] | None = None,
    target_error: float | None = None,
    potentials: Potentials = None,
) -> Sensitivity:
    """Compute the Bayes factor at each value of a prior's scale.

    Args:
        build: A function from one value to a dict of models, as `bz.compare` takes. It may also
            return a Comparison or a BayesFactor, but then no work is shared between values.
        values: The scales to evaluate, such as `np.geomspace(0.1, 2, 12)`.
        null: The model in the denominator: by default the Comparison's null, or else the last
            model.
        label: The name of the varied quantity, for the table and the figure.
        seed, improper, transforms, target_error, potentials: As in `bz.compare`.

    Returns:
        A Sensitivity, with `values`, `factors[name]`, `comparisons` and `to_pandas()`.
        `bz.report` plots it.

    >>> def build_coins(a):
    ...     return {"any": bz.Coin("1011001", a, a), "fair": bz.Coin("1011001", bias=0.5)}
    >>> [round(factor.value, 2) for factor in bz.sensitivity(build_coins, [1, 10]).factors["any"]]
    [0.46, 0.87]
    """
    seed = validate_integer("seed", seed)
    if target_error is not None:
        target_error = validate_positive("target_error", target_error)
    if not callable(build) or not isinstance(values, Iterable):
        raise InputError(
            f"build must be a function of one value and values must be iterable, not "
            f"{type(build).__name__} and {type(values).__name__}"
        )
    scales = sorted({validate_real("each value", value) for value in values})
    if not 2 <= len(scales) <= MAX_VALUES:
        raise InputError(
            f"values must contain from 2 to {MAX_VALUES:,} different values, not {len(scales):,}"
        )

    results: list[Any] = []
    for scale in track_progress(scales, "Building the models", len(scales), "give fewer values"):
        result = build(scale)
        if isinstance(result, Mapping):
            null_name = _resolve_null(null, result)
            result = ComparisonInputs(result, None, null_name, improper, transforms, potentials)
        elif not isinstance(result, Comparison | BayesFactor):
            raise InputError(
                'build must return a dict of models, as in {"effect": model, "null": null}, a '
                f"Comparison or a BayesFactor, not a {type(result).__name__}"
            )
        if results and not _has_same_models(result, results[0]):
            raise InputError(f"build gave other models at {scale:g} than at {scales[0]:g}")
        results.append(result)

    if isinstance(results[0], BayesFactor):
        return Sensitivity(scales, {"hypothesis": results}, null or "alternative", str(label))
    if isinstance(results[0], ComparisonInputs):
        results = _build_comparisons(results, scales, seed, target_error)
    names = list(results[0].prior)
    null = _resolve_null(results[0].null if null is None else null, names)
    factors = {name: [result.bayes_factor(name, null) for result in results] for name in names}
    del factors[null]
    return Sensitivity(scales, factors, null, str(label), results)


def _has_same_models(first: Any, second: Any) -> bool:
    """Return whether two results of `build` have the same type and the same model names."""
    if type(first) is not type(second):
        return False
    return isinstance(first, BayesFactor) or list(first.prior) == list(second.prior)


def _resolve_null(null: str | None, names: Iterable[str]) -> Any:
    """Return `null`, or if it is None the last of `names`, or None if there are no names."""
    if null is not None:
        return null
    return next(reversed(list(names)), None)


def _build_comparisons(
    all_inputs: list[ComparisonInputs], values: list[float], seed: int, target_error: float | None
) -> list[Comparison]:
    """Return the Comparison at each of `values`, whose models are in `all_inputs`."""
    evidences = {
        name: _estimate_model_evidences(name, all_inputs, values, seed + index, target_error)
        for index, name in enumerate(all_inputs[0].models)
    }
    return [
        inputs.build_comparison({name: evidences[name][index] for name in evidences}, seed)
        for index, inputs in enumerate(all_inputs)
    ]


def _estimate_model_evidences(
    name: str,
    all_inputs: list[ComparisonInputs],
    values: list[float],
    seed: int,
    target_error: float | None,
) -> list[Evidence]:
    """Return the evidence of the model `name` at each of `values`. PyMC models are reweighted."""
    entries = [inputs.entries[name] for inputs in all_inputs]
    potentials = [inputs.potentials[name] for inputs in all_inputs]
    cache: dict[int, Evidence] = {}

    def estimate_evidence(index: int) -> Evidence:
        entry = entries[index]
        if entry.evidence is not None:
            return entry.evidence
        if id(entry.model) not in cache:
            try:
                cache[id(entry.model)] = evidence(
                    entry.model,
                    entry.idata,
                    seed,
                    target_error=target_error,
                    potentials=potentials[index],
                )
            except (EvidenceError, InputError) as error:
                error.args = (f"{name}, at {values[index]:g}: {error}",)
                raise
        return cache[id(entry.model)]

    if all(isinstance(entry.model, UserModel) and not entry.evidence for entry in entries):
        from bayeszoo.inference.workflow.sensitivity.reweighting import estimate_evidence_sequence

        models = [entry.model for entry in entries]
        rng = np.random.default_rng(seed)
        estimates = estimate_evidence_sequence(
            models, potentials, estimate_evidence, target_error, rng
        )
        return [
            replace(estimate, model=model)
            for estimate, model in zip(estimates, models, strict=True)
        ]
    indices = track_progress(range(len(entries)), "Evidences", len(entries))
    return [estimate_evidence(index) for index in indices]
