"""`bz.hypothesis`, which imports PyMC only when it is called."""

from collections.abc import Sequence
from typing import Any

from bayeszoo.inference.core.results import Potentials
from bayeszoo.inference.utils.arguments import validate_integer, validate_positive
from bayeszoo.inference.workflow.compare import BayesFactor
from bayeszoo.inference.workflow.compare.inputs import normalize_improper_names, read_model_entry


def hypothesis(
    model: Any,
    text: str,
    seed: int = 0,
    *,
    against: str | None = None,
    improper: Sequence[str] = (),
    target_error: float | None = None,
    potentials: Potentials = None,
) -> BayesFactor:
    """Compute the Bayes factor of a hypothesis on a model's variables against the full model.

    The prior under the hypothesis is the model's prior, conditioned on the constraints. The result
    remains accurate when the constrained region is far in a tail of the posterior.

    Args:
        model: Any object that `bz.compare` accepts as one model.
        text: A point such as "mu = 0", an order such as "a < b < c", an interval such as
            "-0.1 < d < 0.1", or several joined by "and". It may use + - * /, deterministics and
            entries such as `b[0]` or `b[label]`. It is parsed, never executed.
        against: Another hypothesis, to use in the denominator instead of the full model.
        improper: The variables with an improper prior, such as `pm.Flat`. None may be under test.
        target_error: The target standard error of the log Bayes factor. By default under 0.02.
        seed, potentials: As in `bz.evidence`.

    Returns:
        A BayesFactor, with `value`, `log`, its `error`, and `inverse`. A value above 1 favours the
        hypothesis. Raises EvidenceError if no estimate passes its diagnostics.

    >>> round(bz.hypothesis(bz.Coin("1011001"), "mu = 0.5").value, 4)
    2.1875
    """
    from bayeszoo.inference.workflow.hypothesis.encompassing import EncompassingModel

    seed = validate_integer("seed", seed)
    if target_error is not None:
        target_error = validate_positive("target_error", target_error)
    entry = read_model_entry("the model", model, normalize_improper_names(improper))
    encompassing_model = EncompassingModel(entry, potentials, seed, target_error)
    return encompassing_model.compute_bayes_factor(text, against)
