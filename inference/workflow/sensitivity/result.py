"""Bayes factors as a function of a prior's scale."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bayeszoo.inference.utils.display import Displayed, TextTable
from bayeszoo.inference.utils.escaping import replace_unprintable
from bayeszoo.inference.workflow.compare import BayesFactor, Comparison
from bayeszoo.inference.workflow.compare.table import PLAIN_TEXT, format_relative_error

if TYPE_CHECKING:
    import pandas as pd

MAX_DISPLAYED_MODELS = 4  # each takes two table columns and one curve


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Displayed):
    """The result of `bz.sensitivity`.

    `factors[name]` lists that model's Bayes factor over `null` at each of the ascending `values`.
    `comparisons` has the Comparison at each value, unless `build` returned Bayes factors.
    """

    values: Sequence[float]
    factors: Mapping[str, Sequence[BayesFactor]]
    null: str
    label: str
    comparisons: Sequence[Comparison] = ()

    @property
    def displayed_names(self) -> list[str]:
        """The models that are printed and plotted: those with the largest maximum Bayes factor."""
        maxima = {name: max(factors) for name, factors in self.factors.items()}
        return sorted(maxima, key=maxima.__getitem__, reverse=True)[:MAX_DISPLAYED_MODELS]

    @property
    def headline(self) -> str:
        """The range of the best model's Bayes factor, and whether its direction is constant."""
        name = self.displayed_names[0]
        factors = self.factors[name]
        if all(factor.log > 2 * factor.error for factor in factors):
            conclusion = f"The data favour “{name}” at every value tried."
        elif all(factor.log < -2 * factor.error for factor in factors):
            conclusion = f"The data favour “{self.null}” at every value tried."
        else:
            conclusion = "Neither is favoured at every value tried."
        minimum = PLAIN_TEXT.format_factor(min(factors))
        maximum = PLAIN_TEXT.format_factor(max(factors))
        return (
            f"As the {self.label} goes from {self.values[0]:.3g} to {self.values[-1]:.3g}, the "
            f"Bayes factor for “{name}” over “{self.null}” lies between {minimum} and {maximum}. "
            f"{conclusion}"
        )

    @property
    def tables(self) -> list[TextTable]:
        header = [self.label]
        rows = [[f"{value:.4g}"] for value in self.values]
        for name in self.displayed_names:
            header += [replace_unprintable(f"BF₁₀ ({name} over {self.null})"), "Error"]
            for row, factor in zip(rows, self.factors[name], strict=True):
                row += [PLAIN_TEXT.format_factor(factor), format_relative_error(factor.error)]
        return [TextTable(header, rows)]

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each model and value. `error` is that of `log_BF10`."""
        import pandas as pd

        rows = [
            [value, name, self.null, factor.value, factor.log, factor.error]
            for name, factors in self.factors.items()
            for value, factor in zip(self.values, factors, strict=True)
        ]
        columns = ["value", "model", "null", "BF10_model_over_null", "log_BF10", "error"]
        return pd.DataFrame(rows, columns=columns)
