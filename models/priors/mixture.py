"""The prior of a Gaussian mixture, over its weights and its components."""

from typing import Any, Literal, NamedTuple

import numpy as np

from bayeszoo.inference.core.draws import Draws, Layout
from bayeszoo.inference.data.columns import ColumnTypes
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.mixture.components import (
    ComponentDistribution,
    build_component_prior,
)
from bayeszoo.inference.families.mixture.problem import Mixture
from bayeszoo.inference.families.mixture.sampler.empirical_bayes import learn_prior
from bayeszoo.inference.families.mixture.weight_priors import MIN_WEIGHT, StickBreaking, WeightPrior
from bayeszoo.inference.utils.arguments import validate_range
from bayeszoo.models.priors.base import Prior, build_layout, describe_units

type Covariance = Literal["full", "diagonal"] | None

# Within these limits, the kernels' products over the columns stay finite.
MAX_ROWS = 50_000
MAX_FEATURES = 20
MAX_SCALED_VALUE = 1e4

# The pseudo-counts of the priors on a component's covariance and mean, if `spread` is passed.
FIXED_STRENGTH = 4.0
FIXED_SHRINKAGE = 0.1

MAX_STICK_FRACTION = 1 - 2**-53
"""The largest double below 1, at which the logit transform is still finite."""


class ComponentSettings(NamedTuple):
    """The validated arguments of a mixture, and the column types and prior that follow."""

    spread: float | None
    shrinkage: float | None
    covariance: Covariance
    learned: dict[str, Any] | None
    columns: ColumnTypes
    prior: ComponentDistribution


def validate_mixture_data(data: Points) -> None:
    """Raise InputError if `data` has too many rows or features, or values that are too large."""
    row_count = len(data.raw)
    if not 1 <= row_count <= MAX_ROWS or data.dimension > MAX_FEATURES:
        raise InputError(
            f"a mixture takes 1 to {MAX_ROWS:,} rows of at most {MAX_FEATURES} features, "
            f"not {row_count:,} of {data.dimension}"
        )
    if np.abs(data.points).max() > MAX_SCALED_VALUE:
        raise InputError(
            f"the prior is for values near 1, and some are beyond ±{MAX_SCALED_VALUE:,.0f}; "
            f"rescale them, or pass standardize=True"
        )


def resolve_component_settings(
    data: Points,
    weights: WeightPrior,
    spread: float | None,
    shrinkage: float | None,
    covariance: Covariance,
    learned: dict[str, Any] | None,
) -> ComponentSettings:
    """Build the components' prior from `spread`, from `learned`, or else by empirical Bayes.

    `weights` is the prior on the weights that empirical Bayes assumes. The other arguments are as
    in `bz.FiniteMixture`.
    """
    if covariance not in (None, "full", "diagonal"):
        raise InputError(f"covariance must be 'full' or 'diagonal', not {covariance!r}")
    if spread is not None:
        spread = validate_range("spread", spread, 0.01, 100)
    if shrinkage is not None:
        shrinkage = validate_range("shrinkage", shrinkage, 1e-4, 100)
    covariance = covariance or ("diagonal" if spread else "full")
    correlated = covariance == "full"
    if spread:
        learned = None
        shrinkage = shrinkage or FIXED_SHRINKAGE
        columns = ColumnTypes.from_dimension(data.dimension)
        prior = build_component_prior(
            np.zeros(data.dimension),
            spread**2 * np.eye(data.dimension),
            FIXED_STRENGTH,
            shrinkage,
            len(columns.binary),
            correlated,
        )
    else:
        learned = learned or learn_prior(data, weights, correlated, shrinkage)
        columns = ColumnTypes(learned["levels"], learned["rounding"])
        prior = build_component_prior(
            learned["centre"],
            learned["covariance"],
            learned["strength"],
            learned["shrinkage"],
            len(columns.binary),
            correlated,
        )
    return ComponentSettings(spread, shrinkage, covariance, learned, columns, prior)


class MixturePrior(Prior):
    """Weights, and components that are Gaussian in continuous columns and Bernoulli in binary ones.

    The variables `mean`, `variance` and `precision` are in scaled units.
    """

    def __init__(self, data: Points, weights: WeightPrior, settings: ComponentSettings) -> None:
        self.weights = weights
        self.settings = settings
        self.columns = settings.columns
        self.components = settings.prior
        self.mixture = Mixture(data, self.columns, self.components, weights)
        self.layout = self._build_layout(data)

    def _build_layout(self, data: Points) -> Layout:
        """Declare the variables that the column types and the covariance structure call for."""
        coords: dict[str, Any] = {"component": range(self.weights.component_count)}
        dims = {"weights": ["component"]}
        continuous_dim = "continuous" if self.columns.binary else "feature"
        if self.columns.continuous:
            coords[continuous_dim] = [data.features[index] for index in self.columns.continuous]
            dims["mean"] = ["component", continuous_dim]
            dims["variance"] = ["component", continuous_dim]
        if self.components.correlated:
            coords["other"] = coords[continuous_dim]
            dims["precision"] = ["component", continuous_dim, "other"]
        if self.columns.binary:
            coords["binary"] = [data.features[index] for index in self.columns.binary]
            dims["chance"] = ["component", "binary"]
        variables = list(dims)
        if isinstance(self.weights, StickBreaking):
            coords["stick"] = range(self.weights.component_count - 1)
            dims["sticks"] = ["stick"]
        dims["y"] = ["row", "feature"] if data.dimension > 1 else ["row"]
        return build_layout(data, variables, dims, coords)

    def sample_parameters(self, count: int, rng: np.random.Generator) -> Draws:
        """Sample the parameters conditional on empty clusters, which is the prior."""
        empty_statistics = np.zeros(
            (count, self.weights.component_count, self.mixture.statistics.shape[1])
        )
        draws, _ = self.mixture.sample_parameters(empty_statistics, rng)
        return draws

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Add a stick-breaking prior's `sticks`: each weight as a fraction of those remaining."""
        if not isinstance(self.weights, StickBreaking):
            return draws
        weights = draws["weights"]
        remaining_weight = np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1]
        sticks = (weights / remaining_weight)[..., :-1]
        return draws | {"sticks": sticks.clip(MIN_WEIGHT, MAX_STICK_FRACTION)}

    def compute_scalars(self, draws: Draws) -> Draws:
        """Compute scalars that are invariant to relabelling the components."""
        return self.mixture.compute_scalars(draws)

    def describe_settings(self, standardized: bool) -> dict[str, str]:
        settings = self.settings
        if settings.learned:
            prior = f"learned from the rows, with {settings.covariance} covariances"
        else:
            units = describe_units(standardized)
            prior = f"sd near {settings.spread:g} in {units}, shrinkage {settings.shrinkage:g}"
            if self.components.correlated:
                prior += ", with full covariances"
        binary = {"two-valued": ", ".join(self.coords["binary"])} if self.columns.binary else {}
        return binary | {"component prior": prior}
