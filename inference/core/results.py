"""Result records for a log evidence and a point estimate."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.utils.display import Displayed, TextTable, format_with_error

if TYPE_CHECKING:
    from xarray import DataTree

type Role = Literal["likelihood", "prior"]
type Potentials = Role | Mapping[str, Role] | None
"""What a model's `pm.Potential` terms stand for: all of them, or each by its name."""


type Estimator = Callable[[int, float | None], Evidence]
"""Called with a seed, and with the target standard error or None."""


class PointEstimate(NamedTuple):
    """One value for each variable. `note` says so if it lies on a boundary or a plateau."""

    values: Draws
    note: str = ""


class Modes(NamedTuple):
    """The maxima of the posterior density and of the likelihood."""

    map: PointEstimate
    ml: PointEstimate


@dataclass(frozen=True, repr=False)
class Evidence(Displayed):
    """A log evidence in nats, its standard error (0 when exact) and how it was reached.

    `accuracy` is the posterior mean of the log likelihood. `notes` lists, as sentences, what the
    estimator had to correct or add. `draws()` gives posterior draws that cover every mode found,
    in proportion, in the model's own variables and dims.

    `error` combines, in quadrature, `sampling_error` and `unseen_error`: an allowance for mass
    that the sample may have missed.

    `model` and `seed` are the estimator's inputs. In a comparison, `log_jacobian` is the part of
    the log evidence that a declared transform of the data adds, and `factors_only` says that an
    improper prior has left an arbitrary constant in it.
    """

    log_evidence: float
    error: float
    method: str
    accuracy: float
    accuracy_error: float
    draws: Callable[[], DataTree] = field(repr=False, compare=False)
    notes: tuple[str, ...] = ()
    unseen_error: float = 0.0
    model: Any = field(default=None, compare=False)
    seed: int | None = field(default=None, compare=False)
    log_jacobian: float | None = None
    factors_only: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A PyMC model holds local functions, which only cloudpickle can store."""
        import cloudpickle

        return vars(self) | {"model": cloudpickle.dumps(self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, model=pickle.loads(state["model"]))

    @property
    def sampling_error(self) -> float:
        """The part of `error` that is the estimate's standard deviation over seeds."""
        return math.sqrt(max(self.error**2 - self.unseen_error**2, 0))

    @property
    def complexity(self) -> float:
        """KL divergence from prior to posterior: log evidence = accuracy − complexity."""
        return math.nan if self.factors_only else self.accuracy - self.log_evidence

    @property
    def headline(self) -> str:
        value = format_with_error(self.log_evidence, self.error)
        if self.factors_only:
            value = "undefined, as a prior is improper: only Bayes factors have a meaning"
        return " ".join([f"Log evidence {value} ({self.method}).", *self.notes])

    @property
    def tables(self) -> list[TextTable]:
        if self.log_evidence == -math.inf or self.factors_only:
            return []
        complexity_error = math.hypot(self.error, self.accuracy_error)
        rows = [
            ["accuracy", format_with_error(self.accuracy, self.accuracy_error)],
            ["complexity", format_with_error(self.complexity, complexity_error)],
        ]
        tables = [TextTable(["log evidence = accuracy − complexity", "nats"], rows)]
        if self.unseen_error:
            error_rows = [
                ["sampling", f"{self.sampling_error:.2g}"],
                ["allowance for unseen mass", f"{self.unseen_error:.2g}"],
            ]
            tables.append(TextTable(["error", "nats"], error_rows))
        return tables
