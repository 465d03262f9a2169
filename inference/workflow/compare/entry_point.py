"""`bz.compare`: validate several models, and estimate their evidences in parallel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from bayeszoo.inference.core.results import Evidence, Potentials
from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.utils.arguments import validate_integer, validate_job_count
from bayeszoo.inference.utils.progress import track_progress
from bayeszoo.inference.workflow.compare.inputs import ComparisonInputs
from bayeszoo.inference.workflow.compare.result import Comparison
from bayeszoo.inference.workflow.compare.transforms import Transform
from bayeszoo.inference.workflow.evidence import evidence


def compare(
    models: Mapping[str, Any],
    prior: Mapping[str, float] | None = None,
    seed: int = 0,
    *,
    null: str | None = None,
    improper: Sequence[str] = (),
    transforms: Mapping[str, Transform] | None = None,
    jobs: int = 1,
    target_error: float | None = None,
    potentials: Potentials = None,
    max_seconds: float | None = None,
) -> Comparison:
    """Compare models of the same observations by their evidence.

    Args:
        models: A dict from names to models (built-in, PyMC or Bambi), fits, `(model, idata)`
            pairs or results of `bz.evidence`.
        prior: A positive weight for each name. By default all are equally likely.
        null: The model in the denominator of the Bayes factors in `table()` and printed output.
        improper: The variables whose improper prior, such as `pm.Flat`, every model shares.
        transforms: For each model that observes a function of the others' data, that function,
            as in `{"log model": np.log}`.
        jobs: The number of evidences to estimate in parallel, through joblib.
        seed, target_error, potentials, max_seconds: As in `bz.evidence`, for each model.

    Returns:
        A Comparison, with `probabilities`, `best`, `bayes_factor(a, b)`, `table(null)` and
        `predict(X)`. If an estimate fails, the error's `finished` contains the other evidences.

    >>> result = bz.compare({"any": bz.Coin("1011001"), "fair": bz.Coin("1011001", bias=0.5)})
    >>> result.best, round(result.bayes_factor("any", "fair").value, 3)
    ('fair', 0.457)
    """
    seed = validate_integer("seed", seed)
    jobs = validate_job_count(jobs)
    inputs = ComparisonInputs(models, prior, null, improper, transforms, potentials)
    options = {"target_error": target_error, "max_seconds": max_seconds}
    return inputs.build_comparison(_estimate_evidences(inputs, seed, options, jobs), seed)


def _estimate_evidences(
    inputs: ComparisonInputs, seed: int, options: dict[str, Any], jobs: int
) -> dict[str, Evidence]:
    """Estimate each evidence missing from `inputs`, passing `options` to `bz.evidence`.

    If any estimate fails, raise the first error, with all the messages and the other evidences.
    """
    from joblib import Parallel, delayed, wrap_non_picklable_objects

    tasks = {
        name: partial(
            _try_estimate_evidence,
            entry.model,
            entry.idata,
            seed + index,  # distinct seeds make the errors independent
            potentials=inputs.potentials[name],
            **options,
        )
        for index, (name, entry) in enumerate(inputs.entries.items())
        if entry.evidence is None
    }
    # The default pickler of joblib's workers cannot serialize a pm.Model's methods.
    calls = (delayed(wrap_non_picklable_objects(task))() for task in tasks.values())
    results = Parallel(jobs, return_as="generator")(calls)
    outcomes = dict(zip(tasks, track_progress(results, "Evidences", len(tasks)), strict=True))
    errors = {
        name: outcome for name, outcome in outcomes.items() if not isinstance(outcome, Evidence)
    }
    evidences = {
        name: entry.evidence or replace(outcomes[name], model=entry.model)
        for name, entry in inputs.entries.items()
        if name not in errors
    }
    if errors:
        first_error = next(iter(errors.values()))
        first_error.args = ("\n".join(f"{name}: {error}" for name, error in errors.items()),)
        first_error.finished = evidences
        if evidences:
            first_error.add_note(
                f"The error's `finished` contains the evidences of {list(evidences)}."
            )
        raise first_error
    return evidences


def _try_estimate_evidence(*arguments: Any, **options: Any) -> Any:
    """Return the result of `bz.evidence`, or its exception so that the other tasks continue.

    The model is removed from the result, to avoid pickling it back to the caller.
    """
    try:
        return replace(evidence(*arguments, **options), model=None)
    except (EvidenceError, InputError) as error:
        return error
