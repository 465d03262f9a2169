"""The Bayes factor of a point, order or interval hypothesis within one model."""

from bayeszoo.inference.workflow.hypothesis.entry_point import hypothesis

__all__ = ["hypothesis"]
