"""The validated inputs of a comparison, before any evidence is estimated."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.core.model import AnyModel
from bayeszoo.inference.core.results import Evidence, Potentials
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.workflow.compare.result import Comparison, normalize_prior
from bayeszoo.inference.workflow.compare.same_data import validate_same_data
from bayeszoo.inference.workflow.compare.shared_priors import (
    validate_automatic_priors,
    validate_improper_priors,
    validate_reference_priors,
)
from bayeszoo.inference.workflow.compare.transforms import (
    Transform,
    apply_jacobian,
    compute_log_jacobians,
)
from bayeszoo.inference.workflow.fit import Fit
from bayeszoo.inference.workflow.model_input import as_evidence_model


class ModelEntry(NamedTuple):
    """A model, with its posterior draws or its evidence if the user supplied them."""

    model: Any
    idata: Any = None
    evidence: Evidence | None = None


class ComparisonInputs:
    """The arguments of `bz.compare`, validated so that the models' evidences are comparable."""

    def __init__(
        self,
        models: Mapping[str, Any],
        prior: Mapping[str, float] | None,
        null: str | None,
        improper: Sequence[str],
        transforms: Mapping[str, Transform] | None,
        potentials: Potentials,
    ) -> None:
        if not isinstance(models, Mapping) or len(models) < 2:
            raise InputError("compare needs a dict of at least two named models")
        if null is not None and null not in models:
            raise InputError(f"null must be one of {list(models)}, not {null!r}")
        self.null = null
        self.improper = normalize_improper_names(improper)
        if self.improper and transforms:
            raise InputError(
                "an improper prior does not cancel between models on different scales; use proper "
                "priors with transforms"
            )
        self.prior = normalize_prior(prior, list(models))
        self.entries = {
            name: read_model_entry(name, source, self.improper) for name, source in models.items()
        }
        self.models = {name: entry.model for name, entry in self.entries.items()}
        self.potentials = _split_potentials(potentials, self.models)
        self.log_jacobians = compute_log_jacobians(self.models, transforms) if transforms else {}

        untransformed = {
            name: model for name, model in self.models.items() if name not in self.log_jacobians
        }
        roles = list(potentials.values()) if isinstance(potentials, Mapping) else [potentials]
        self.aligned = validate_same_data(untransformed, allow_unobserved="likelihood" in roles)
        self.has_reference_priors = validate_reference_priors(self.models, bool(transforms))
        validate_automatic_priors(self.models)
        if self.improper:
            validate_improper_priors(self.models)

    def build_comparison(self, evidences: Mapping[str, Evidence], seed: int) -> Comparison:
        """Return the Comparison of `evidences`, after applying each transform's Jacobian."""
        if all(evidence.log_evidence == -np.inf for evidence in evidences.values()):
            raise InputError("the data are impossible under every one of these models")
        adjusted_evidences = {
            name: apply_jacobian(evidence, self.log_jacobians.get(name))
            for name, evidence in evidences.items()
        }
        return Comparison(
            self.models,
            adjusted_evidences,
            self.prior,
            seed,
            self.aligned,
            null=self.null,
            factors_only=self.has_reference_priors or bool(self.improper),
        )


def normalize_improper_names(improper: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct names in `improper`, sorted. A string is a single name."""
    return tuple(sorted({improper} if isinstance(improper, str) else set(improper)))


def read_model_entry(name: str, source: Any, improper: tuple[str, ...]) -> ModelEntry:
    """Read `source`: a model, a Fit, an Evidence or a (model, idata) pair. Errors cite `name`."""
    if isinstance(source, Evidence):
        if source.model is None:
            raise InputError(f"the evidence {name!r} has no model, so its data cannot be checked")
        evidence_improper = getattr(source.model, "improper", ())
        if evidence_improper != improper:
            raise InputError(
                f"the evidence {name!r} was computed with improper={list(evidence_improper)}, and "
                f"this comparison has improper={list(improper)}"
            )
        return ModelEntry(source.model, evidence=source)
    if isinstance(source, Fit):
        source = (source.model, source.sample.idata)
    model, idata = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
    try:
        return ModelEntry(as_evidence_model(model, improper), idata)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _split_potentials(potentials: Potentials, models: dict[str, AnyModel]) -> dict[str, Potentials]:
    """Return each model's `potentials` argument. A dict is restricted to that model's names."""
    if not isinstance(potentials, Mapping):
        return dict.fromkeys(models, potentials)
    names_by_model = {
        model_name: {potential.name for potential in model.pymc.potentials}
        for model_name, model in models.items()
    }
    all_names = set().union(*names_by_model.values())
    unknown_names = [name for name in potentials if name not in all_names]
    if unknown_names:
        raise InputError(f"potentials names {unknown_names}, which none of the models has")
    return {
        model_name: {name: role for name, role in potentials.items() if name in names}
        for model_name, names in names_by_model.items()
    }
