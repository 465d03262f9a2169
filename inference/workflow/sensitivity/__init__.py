"""How a Bayes factor changes with a prior's scale."""

from bayeszoo.inference.workflow.sensitivity.result import Sensitivity
from bayeszoo.inference.workflow.sensitivity.sweep import sensitivity

__all__ = ["Sensitivity", "sensitivity"]
