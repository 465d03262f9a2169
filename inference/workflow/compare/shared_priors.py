"""Validate that automatic, improper and reference priors are the same in every model.

Their scales are arbitrary, and affect a Bayes factor unless they cancel.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.core.model import AnyModel
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.workflow.user_model import UserModel

TEST_POINT_COUNT = 8  # random points at which two improper priors are compared
DENSITY_TOLERANCE = 1e-9  # allows for rounding only


class PriorMismatch(NamedTuple):
    """An automatic prior on `term` that some model does not share. `hint` is code that sets it."""

    is_in_all_models: bool
    model_name: str
    term: str
    hint: str


def validate_automatic_priors(models: Mapping[str, AnyModel]) -> None:
    """Raise InputError if one of Bambi's automatic priors is not the same in all `models`."""
    choices = {name: getattr(model, "term_priors", {}) for name, model in models.items()}
    mismatches = []
    for name, model_choices in choices.items():
        for term, choice in model_choices.items():
            if not choice.hint:
                continue
            is_in_all_models = all(term in other for other in choices.values())
            if not is_in_all_models or any(
                other[term].prior != choice.prior for other in choices.values()
            ):
                mismatches.append(PriorMismatch(is_in_all_models, name, term, choice.hint))
    if not mismatches:
        return
    # Report a tested slope first, because its automatic prior also widens the intercept's.
    first = min(mismatches, key=lambda mismatch: mismatch.is_in_all_models)
    hints = {
        mismatch.term: mismatch.hint
        for mismatch in mismatches
        if mismatch.model_name == first.model_name
        and mismatch.is_in_all_models == first.is_in_all_models
    }
    reason = "differs between the models" if first.is_in_all_models else "is under test"
    raise_automatic_prior_error(hints, f"in {first.model_name!r} and {reason}")


def raise_automatic_prior_error(hints: Mapping[str, str], reason: str) -> None:
    """Raise InputError for the terms in `hints`, whose values are code for explicit priors."""
    raise InputError(
        f"Bambi's automatic prior sits on {', '.join(map(repr, hints))}, which is {reason}. "
        f"The Bayes factor would depend on a scale that nobody chose. Pass to bmb.Model\n"
        f"    priors={{{', '.join(hints.values())}}}\n"
        f"with SCALE the size that you would find plausible, in the term's own units"
    )


def validate_improper_priors(models: Mapping[str, UserModel]) -> None:
    """Raise InputError unless the declared improper priors of `models` are the same function."""
    fingerprints = {name: _fingerprint_improper_prior(name, models[name]) for name in models}
    first_name, *other_names = fingerprints
    for name in other_names:
        for description, expected in fingerprints[first_name].items():
            actual = fingerprints[name][description]
            if expected.shape != actual.shape or not np.allclose(
                expected, actual, rtol=DENSITY_TOLERANCE, atol=DENSITY_TOLERANCE, equal_nan=True
            ):
                raise InputError(
                    f"{first_name!r} and {name!r} differ in {description}, so their improper "
                    f"priors do not cancel; give both the same distribution, shape, transform and "
                    f"potential"
                )


def validate_reference_priors(models: Mapping[str, AnyModel], has_transforms: bool) -> bool:
    """Return whether `models` have the reference priors of a default test.

    Raise InputError if only some do, if their densities differ, or if `has_transforms`.
    """
    priors = {name: getattr(model, "reference_prior", None) for name, model in models.items()}
    log_densities = {name: prior.log_density for name, prior in priors.items() if prior}
    if not log_densities:
        return False
    if (
        has_transforms
        or len(log_densities) < len(models)
        or np.ptp(list(log_densities.values())) > DENSITY_TOLERANCE
    ):
        raise InputError(
            f"{min(log_densities)!r} has a default test's flat priors on the intercept and the "
            f"noise, which the other models do not share on the same scale, so the Bayes factor "
            f"would be arbitrary; use bz.t_test or bz.all_subsets, or give every model proper "
            f"priors"
        )
    return True


def _fingerprint_improper_prior(name: str, model: UserModel) -> dict[str, np.ndarray]:
    """Return seeded test points in each improper variable's support, and the log prior at them.

    The keys describe each array for an error message.
    """
    import pytensor.tensor as pt

    from bayeszoo.inference.general.validation.model_structure import find_improper_potentials
    from bayeszoo.inference.pymc_compat.graphs import build_interpreter
    from bayeszoo.inference.pymc_compat.terms import infer_static_shape

    snapshot = model.graph.snapshot
    free_rvs = {rv.name: rv for rv in snapshot.free_rvs}
    missing_names = [variable for variable in model.improper if variable not in free_rvs]
    if missing_names:
        raise InputError(
            f"improper names {missing_names}, which {name!r} does not have. An improper prior "
            f"cancels only if every model has it; the variables of {name!r} are {list(free_rvs)}"
        )
    rvs = [free_rvs[variable] for variable in model.improper]
    potentials = find_improper_potentials(model.pymc, snapshot.potentials, model.improper)
    terms = [*(snapshot.log_densities[rv] for rv in rvs), *snapshot.bind_free_variables(potentials)]
    inputs = [snapshot.placeholders[rv] for rv in rvs]
    evaluate_log_prior = build_interpreter(inputs, [pt.add(*(term.sum() for term in terms))])

    rng = np.random.default_rng(0)
    test_points = {}
    for rv, placeholder in zip(rvs, inputs, strict=True):
        points = 2 * rng.normal(
            size=(
                TEST_POINT_COUNT,
                *(infer_static_shape(snapshot.build_unconstrained_value(rv)) or ()),
            )
        )
        transform = snapshot.transforms[rv]
        if transform:
            graphs = [transform.backward(pt.constant(row), *rv.owner.inputs) for row in points]
            points = np.array(build_interpreter([], snapshot.bind_free_variables(graphs))())
        test_points[f"the shape or range of {rv.name!r}"] = points.astype(placeholder.dtype)
    log_priors = [
        evaluate_log_prior(*point)[0] for point in zip(*test_points.values(), strict=True)
    ]
    return test_points | {f"the density of {list(model.improper)}": np.array(log_priors)}
