"""Validate that models describe the same observations, so that their evidences are comparable."""

from collections.abc import Mapping

import numpy as np

from bayeszoo.inference.core.model import Model
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.errors import InputError


def validate_same_data(models: Mapping[str, Model], allow_unobserved: bool) -> bool:
    """Raise InputError if the observations of `models` differ. Return whether their rows align.

    `allow_unobserved` skips a model with no observed variable, whose data are in a Potential.
    """
    observations = {name: model.get_observations() for name, model in models.items()}
    if allow_unobserved:
        observations = {name: data for name, data in observations.items() if len(data.values)}
    # An ordered model is the reference if there is one, so that all ordered models must agree.
    names = sorted(observations, key=lambda name: not observations[name].ordered)
    aligned = len(observations) == len(models) and len({model.n for model in models.values()}) == 1
    for name in names[1:]:
        reference = observations[names[0]]
        difference = _describe_difference(reference, observations[name])
        if difference:
            raise InputError(
                f"{names[0]!r} and {name!r} are models of different observations, so the ratio of "
                f"their evidences means nothing: {difference}"
            )
        aligned = aligned and np.array_equal(reference.values, observations[name].values)
    return aligned


def _describe_difference(first: Observations, second: Observations) -> str | None:
    """Describe how `first` and `second` differ in size, base measure, values or order, if so."""
    if first.size != second.size:
        return (
            f"one has {first.size:,} values and the other {second.size:,} "
            f"(a count of heads is not its sequence of tosses)"
        )
    if first.discrete_count != second.discrete_count or (
        first.discrete_count < first.size
        and not np.array_equal(first.discrete_values, second.discrete_values)
        and np.array_equal(np.sort(first.values), np.sort(second.values))
    ):
        return (
            f"one gives a probability to values that the other gives a density "
            f"({first.discrete_count:,} and {second.discrete_count:,} of the {first.size:,} values "
            f"have a probability)"
        )
    if first.ordered and second.ordered and np.array_equal(first.values, second.values):
        return None
    if not all(
        map(
            np.array_equal,
            first.count_distinct_values(),
            second.count_distinct_values(),
            strict=True,
        )
    ):
        return "the values differ"
    if first.ordered and second.ordered:
        return "the values come in a different order; give both models the same rows"
    return None
