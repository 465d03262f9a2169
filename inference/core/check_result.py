"""The result of checking a sampler's draws, and the thresholds that it applies."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from bayeszoo.inference.utils.display import Displayed, TextTable

MIN_ESS = 400  # Vehtari et al. (2021): below it, R-hat and MCSE are unreliable
R_HAT_LIMITS = (1.01, 1.05)
# Shared among the rows (Bonferroni). Estimated MCSEs have heavier tails than the normal, so the
# nominal rate is well under the 1% that we promise.
FALSE_ALARM_RATE = 0.002


@dataclass(frozen=True)
class Diagnostic:
    """Convergence diagnostics of the scalar `name`, computed from `chains` chains."""

    name: str
    r_hat: float
    ess_bulk: float
    ess_tail: float
    chains: int

    @property
    def r_hat_limit(self) -> float:
        """The 99.99% quantile of R-hat for converged chains of this ESS, within R_HAT_LIMITS."""
        split_count = 2 * self.chains
        chi_square = chdtri(split_count - 1, 1e-4)
        null_quantile = np.sqrt(1 + chi_square * split_count / (split_count - 1) / self.ess_bulk)
        return float(np.clip(null_quantile, *R_HAT_LIMITS))

    @property
    def problems(self) -> list[str]:
        problems = []
        ess = min(self.ess_bulk, self.ess_tail)
        if not ess >= MIN_ESS:
            problems.append(f"{self.name} has {ess:.0f} effective draws, and needs {MIN_ESS}")
        if self.r_hat > self.r_hat_limit:
            problems.append(f"{self.name} has R-hat {self.r_hat:.3f}: the chains disagree")
        return problems


class CheckRow(NamedTuple):
    """One expectation: its exact value, its estimate, and their difference `z` in MCSEs."""

    quantity: str
    statistic: str
    exact: float
    estimate: float
    mcse: float
    z: float


@dataclass(frozen=True, repr=False)
class Check(Displayed):
    """`rows` compare the draws with the exact answer; `no_exact` says why there are none."""

    rows: list[CheckRow]
    diagnostics: list[Diagnostic]
    divergences: int = 0
    no_exact: str | None = None
    defects: tuple[str, ...] = ()

    @property
    def z_limit(self) -> float:
        return float(-ndtri(FALSE_ALARM_RATE / (2 * max(len(self.rows), 1))))

    @property
    def worst_z(self) -> float:
        return max((abs(row.z) for row in self.rows), default=np.nan)

    @property
    def problems(self) -> list[str]:
        problems = [*self.defects, *(text for row in self.diagnostics for text in row.problems)]
        if self.divergences:
            problems.append(f"{self.divergences:,} transitions diverged")
        for row in sorted(self.rows, key=lambda row: -abs(row.z)):
            if not abs(row.z) <= self.z_limit:
                problems.append(
                    f"{row.quantity} is {row.estimate:.6g}, not {row.exact:.6g} (z = {row.z:.1f})"
                )
        return problems

    @property
    def passed(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        if problems := self.problems:
            more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
            return f"Check FAILED: {'; '.join(problems[:3])}{more}."
        if self.no_exact:
            return f"Check passed on R-hat and ESS alone, with no exact answer: {self.no_exact}."
        return (
            f"Check passed: all {len(self.rows)} quantities match the exact answer "
            f"(largest |z| {self.worst_z:.1f}, limit {self.z_limit:.1f})."
        )

    @property
    def tables(self) -> list[TextTable]:
        comparison_rows = [
            [
                row.quantity,
                f"{row.exact:.6g}",
                f"{row.estimate:.6g}",
                f"{row.mcse:.2g}",
                f"{row.z:+.2f}",
            ]
            for row in self.rows
        ]
        diagnostic_rows = [
            [row.name, f"{row.r_hat:.3f}", f"{row.ess_bulk:.0f}", f"{row.ess_tail:.0f}"]
            for row in self.diagnostics
        ]
        return [
            TextTable(["quantity", "exact", "estimate", "MCSE", "z"], comparison_rows),
            TextTable(["variable", "R-hat", "bulk ESS", "tail ESS"], diagnostic_rows),
        ]
