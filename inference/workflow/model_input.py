"""Conversion of zoo, PyMC and Bambi models to the input of the evidence estimators."""

import sys
from copy import copy
from typing import Any

from bayeszoo.inference.core.model import AnyModel
from bayeszoo.inference.workflow.user_model import UserModel, as_model


def as_evidence_model(model: Any, improper: tuple[str, ...] = ()) -> AnyModel:
    """Like `as_model`, but also accept a Bambi model, and use an edited graph as it stands.

    `improper` names the variables whose improper priors cancel in a ratio of evidences.
    """
    if "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model):
        from bayeszoo.inference.workflow.bambi_model import BambiModel

        model = BambiModel(model)
    model = as_model(model)
    if model.graph_changed or (improper and not isinstance(model, UserModel)):
        model = UserModel(model.pymc)
    if improper:
        model = copy(model)
        model.improper = improper
    return model
