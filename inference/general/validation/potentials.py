"""Assignment of each `pm.Potential` to the prior or the likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from pytensor.graph import Variable, ancestors

from bayeszoo.inference.core.results import Potentials
from bayeszoo.inference.errors import EvidenceError, InputError

if TYPE_CHECKING:
    import pymc as pm

ROLES = ("prior", "likelihood")


class PotentialsByRole(NamedTuple):
    prior: list[Variable]
    likelihood: list[Variable]


def split_potentials(model: pm.Model, potentials: Potentials) -> PotentialsByRole:
    """Partition the potentials of `model` by `potentials`: one role, or a dict of roles by name.

    Raises InputError for an unknown role or name, and EvidenceError for a missing role or a prior
    potential that depends on an observed variable.
    """
    names = [potential.name for potential in model.potentials]
    is_mapping = isinstance(potentials, Mapping)
    roles = (
        dict(potentials) if isinstance(potentials, Mapping) else dict.fromkeys(names, potentials)
    )
    for role in roles.values() if is_mapping else [potentials]:
        if role is not None and not (isinstance(role, str) and role in ROLES):
            raise InputError(
                f'potentials must be "likelihood", "prior" or a dict of those, not {role!r}.'
            )
    if unknown_names := [name for name in roles if name not in names]:
        raise InputError(
            f"potentials names {unknown_names}, and the model's potentials are {names}."
        )
    if unassigned := ", ".join(f"'{name}'" for name in names if not roles.get(name)):
        raise EvidenceError(
            f"The evidence depends on what the pm.Potential {unassigned} stands for. Pass "
            'potentials="likelihood" if it is the log probability of data, or potentials="prior" '
            "if it reshapes the prior, which is then renormalised. A dict gives each name its own."
        )
    prior = [term for term in model.potentials if roles[term.name] == "prior"]
    likelihood = [term for term in model.potentials if roles[term.name] == "likelihood"]
    for potential in prior:
        for rv in set(ancestors([potential])) & set(model.observed_RVs):
            raise EvidenceError(
                f"The potential '{potential.name}' depends on the observed '{rv.name}', so it is "
                'no prior. Declare it as "likelihood", or give it the values as constants.'
            )
    return PotentialsByRole(prior, likelihood)
