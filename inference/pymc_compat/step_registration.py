"""PyMC's step method internals, and registration in its global list of step methods."""

from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState

__all__ = ["BlockedStep", "Competence", "StepMethodState", "register_step_method"]


def register_step_method[Step: type](step_class: Step) -> Step:
    """Class decorator: let `pm.sample` assign `step_class` wherever its competence is highest."""
    STEP_METHODS.append(step_class)
    return step_class
