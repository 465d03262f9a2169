"""Checks of a model's graph, before any sampling, for structures that have no valid evidence."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, ancestors
from pytensor.scalar import Cast

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.pymc_compat.families import (
    CUSTOM,
    POINT_MASSES,
    RESCALED_MASS,
    find_components,
    find_float_counts,
    find_joint_variables,
    get_family,
    is_constrained,
    is_discrete,
)
from bayeszoo.inference.pymc_compat.graphs import build_interpreter, get_scalar_op, is_random

IMPROPER_FAMILIES = frozenset({"Flat", "HalfFlat", "ICAR"})


def validate_model_structure(model: pm.Model, improper: Collection[str] = ()) -> None:
    """Raise EvidenceError if the log density of `model` does not define an evidence.

    The variables named in `improper` are allowed an improper prior.
    """
    for rv in model.basic_RVs:
        if not isinstance(rv.type, pt.TensorType):
            raise EvidenceError(
                f"'{rv.name}' comes from the experimental pymc.dims. Use the distribution of the "
                "same name in pymc, with dims=."
            )
        components = find_components(rv, model)
        if components & IMPROPER_FAMILIES and rv.name not in improper:
            family = min(components & IMPROPER_FAMILIES)
            raise EvidenceError(
                f"'{rv.name}' has an improper distribution ({family}), so the "
                "evidence is undefined. Give it a proper one, such as Normal, HalfNormal or CAR. "
                "If all the models share it, name it in bz.compare(..., improper=[...])."
            )
        if "MinibatchRandomVariable" in components or isinstance(rv.owner.op, pm.Simulator):
            raise EvidenceError(
                f"'{rv.name}' has a random log density (total_size or Simulator). "
                "Use the full data and an explicit likelihood."
            )
        if any(map(has_fractional_values, find_float_counts(rv, model))):
            raise EvidenceError(
                f"The number of trials of '{rv.name}' can be a fraction, and then PyMC's "
                "probabilities do not sum to one. Give it a distribution of integers, or round it."
            )
        if rv not in model.observed_RVs:
            for other in find_joint_variables(rv, model.basic_RVs):
                raise EvidenceError(
                    f"'{rv.name}' and '{other.name}' have only a joint density, so the prior of "
                    f"'{rv.name}' is unknown. If you marginalised a variable, leave it in."
                )
            validate_free_variable(rv, components)
        elif model.rvs_to_transforms.get(rv) is not None:
            raise EvidenceError(f"'{rv.name}' is observed, yet has a transform. Remove it.")
        else:
            validate_observed_variable(rv, model.rvs_to_values[rv], components)


def find_improper_potentials(
    model: pm.Model, potentials: list[Variable], improper: Collection[str]
) -> list[Variable]:
    """Return the `potentials` that depend only on the `improper` variables, such as a 1/σ prior.

    Raises EvidenceError if an improper variable depends on a proper one.
    """

    def find_ancestor_names(graph: Variable) -> set[str]:
        return {rv.name for rv in set(ancestors([graph])) & set(model.basic_RVs)}

    for name in improper:
        if parents := find_ancestor_names(model[name]) - set(improper):
            raise EvidenceError(
                f"The improper prior of '{name}' depends on '{min(parents)}', so its missing "
                "constant may too, and would not cancel. Give it a proper prior."
            )
    return [
        potential
        for potential in potentials
        if set() < find_ancestor_names(potential) <= set(improper)
    ]


def has_fractional_values(variable: Variable) -> bool:
    """Return whether `variable`, or one prior draw of it, has a non-integer entry."""
    with suppress(NotImplementedError):  # a custom prior may have no random method
        (value,) = build_interpreter([], [variable])(rng=np.random.default_rng(0))
        return bool((value % 1 > 0).any())
    return False


def validate_observed_variable(rv: Variable, data: Variable, components: set[str]) -> None:
    """Raise EvidenceError if PyMC would compute a wrong likelihood for the `data` of `rv`.

    `components` is the result of `find_components` for `rv`.
    """
    if RESCALED_MASS in components:
        raise EvidenceError(
            f"'{rv.name}' rescales a point mass, whose probability PyMC would stretch as if it "
            "were a density. Censor or round as the last step, and rescale the data to match."
        )
    is_cast = is_discrete(rv) and isinstance(get_scalar_op(data), Cast) and not is_random(data)
    if is_cast and has_fractional_values(data.owner.inputs[0]):
        raise EvidenceError(
            f"The data of '{rv.name}' are not whole numbers, and PyMC would drop their "
            "fractions. Observe counts, or use a continuous distribution."
        )


def validate_free_variable(rv: Variable, components: set[str]) -> None:
    """Raise EvidenceError if the free `rv` has no joint density over all its entries.

    `components` is the result of `find_components` for `rv`.
    """
    if get_family(rv.owner.op) == "PartialObserved":
        if is_constrained(rv.owner.inputs[0]):
            raise EvidenceError(
                f"The missing entries '{rv.name}' are tied to the others by a constraint, such as "
                "a sum, which PyMC's imputation ignores. Leave the incomplete rows out, or "
                "observe their known entries under a distribution of their own."
            )
        if not is_discrete(rv) and components & POINT_MASSES:
            raise EvidenceError(
                f"The missing entries '{rv.name}' mix a density with a point mass, which PyMC "
                "cannot impute. Leave those rows out."
            )
    if not is_discrete(rv) and "round" in components:
        raise EvidenceError(
            f"'{rv.name}' takes whole values, yet is a float, which PyMC samples as if it had a "
            "density. Use a distribution of integers, or round it in a pm.Deterministic."
        )
    if not is_discrete(rv) and components & POINT_MASSES:
        raise EvidenceError(
            f"The prior of '{rv.name}' mixes a density with a point mass. Write it as a Bernoulli "
            "indicator and a continuous variable, or clip it in a pm.Deterministic."
        )
    if is_discrete(rv) and components & {"Multinomial", "DirichletMultinomial"}:
        raise EvidenceError(
            f"The latent counts '{rv.name}' are tied by their sum. "
            "Write them as a chain of Binomial variables."
        )


def list_model_notes(model: pm.Model) -> tuple[str, ...]:
    """Return notes for the user on the corrections and assumptions that apply to `model`."""
    notes = []
    for rv in model.basic_RVs:
        components = find_components(rv, model)
        if "CAR" in components:
            notes.append(f"The constant that PyMC omits from the CAR '{rv.name}' was restored.")
        elif rv not in model.observed_RVs:
            continue
        elif CUSTOM in components:
            notes.append(f"The custom likelihood of '{rv.name}' is taken to be normalised.")
        elif "PartialObserved" in components:
            notes.append(f"The accuracy includes the imputed entries that go with '{rv.name}'.")
    return tuple(notes)
