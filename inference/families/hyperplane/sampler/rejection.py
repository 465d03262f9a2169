"""Neal's rejection sampler: propose boundaries from the prior, and accept by their likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.families.hyperplane.problem import BoundaryProblem
from bayeszoo.inference.utils.display import Displayed


@dataclass(frozen=True, repr=False, eq=False)
class Rejection(Displayed):
    """Prior `proposals`, each with its sign drawn by likelihood, and the mask `is_accepted`.

    `error` is the standard error of `log_evidence`, and is infinite with under two acceptances.
    """

    proposals: Draws
    is_accepted: np.ndarray
    log_evidence: float
    error: float

    @property
    def accepted(self) -> int:
        """The number of accepted proposals."""
        return int(self.is_accepted.sum())

    @property
    def draws(self) -> Draws:
        """Independent posterior draws."""
        return {name: values[self.is_accepted] for name, values in self.proposals.items()}

    @property
    def headline(self) -> str:
        return (
            f"Kept {self.accepted:,} of {len(self.is_accepted):,} prior boundaries: "
            f"log evidence {self.log_evidence:.3f} ± {self.error:.3f}."
        )


def rejection_sample(problem: BoundaryProblem, count: int, rng: np.random.Generator) -> Rejection:
    """Rejection sample from `count` prior proposals, and estimate the evidence from the rate.

    As in the lecture, each boundary is tried with both signs, so 8 of 200 gives Z = 8/200/2.
    """
    row_count = len(problem.data.signs)
    planes = problem.sample_prior_planes(count, rng)
    error_counts = problem.count_errors(planes)
    reversed_counts = row_count - error_counts
    unique_counts, index = np.unique(np.stack([error_counts, reversed_counts]), return_inverse=True)
    log_forward, log_reversed = problem.compute_collapsed_log_likelihood(unique_counts)[index]
    log_likelihood = np.logaddexp(log_forward, log_reversed)
    # The likelihood is convex in the error count, so a boundary with no errors is the maximum.
    log_bound = logsumexp(problem.compute_collapsed_log_likelihood(np.array([0, row_count])))
    is_accepted = -rng.standard_exponential(count) < log_likelihood - log_bound
    # The sign is sampled by the Gumbel-max method.
    is_reversed = log_reversed + rng.gumbel(size=count) > log_forward + rng.gumbel(size=count)
    planes[is_reversed] *= -1
    error_counts = np.where(is_reversed, reversed_counts, error_counts)
    epsilon = problem.condition_noise(error_counts).ppf(rng.random(count))
    accepted_count = int(is_accepted.sum())
    log_evidence = np.log(accepted_count / count / 2) + log_bound if accepted_count else -np.inf
    error = np.sqrt(1 / accepted_count - 1 / count) if accepted_count > 1 else np.inf
    proposals = problem.build_draws(planes, epsilon)
    return Rejection(proposals, is_accepted, float(log_evidence), float(error))
