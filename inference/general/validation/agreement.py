"""A goodness-of-fit test of a variable's log density against its random draws.

test_sweep.py runs it on the built-in distributions. Custom distributions are tested at run time.
"""

from collections.abc import Callable
from time import process_time

import numpy as np
from pytensor.graph import Variable
from scipy import stats

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.space.coordinates import Space, Values
from bayeszoo.inference.pymc_compat import families
from bayeszoo.inference.pymc_compat.graphs import build_batch_interpreter, build_interpreter
from bayeszoo.inference.pymc_compat.terms import build_log_densities, create_placeholder

# Draws for the preliminary test that the entries are independent.
INDEPENDENCE_DRAW_COUNT = 4
# The budget for one variable: draws, array entries over all draws, and CPU seconds.
MAX_DRAWS = 2048
MAX_VALUES = 2**21
MAX_SECONDS = 2.0
# Entries of one variable whose marginal distributions are tested.
MAX_ENTRIES = 32
# The probability that one test rejects a correct density.
FALSE_POSITIVE_RATE = 1e-9
# The density between adjacent sorted draws is bounded by its values at these relative positions.
PROBE_POSITIONS = (0.01, 0.5, 0.99)

type LogDensity = Callable[[np.ndarray], np.ndarray]
"""A function from values to their elementwise log densities."""


def detect_point_masses(values: np.ndarray, counts: np.ndarray, logps: np.ndarray) -> np.ndarray:
    """Return a mask of the distinct `values` whose `counts` are too high for a continuous density.

    A Poisson test compares them with the ties expected from `logps` under float32 rounding.
    """
    expected = counts.sum() * np.exp(logps) * np.spacing(abs(values).astype("float32"))
    return stats.poisson.sf(counts - 2, 100 * expected) < FALSE_POSITIVE_RATE / counts.sum()


def find_disagreement(draws: np.ndarray, log_density: LogDensity, is_prior: bool) -> str | None:
    """Describe how `draws` (draw_count, entry_count) contradict `log_density`, or return None.

    Each entry's empirical CDF is compared with bounds on the integral of its density. If
    `is_prior`, the density may be unnormalized, and must not have a point mass.
    """
    draws = np.sort(draws, axis=0)
    spacings = np.diff(draws, axis=0)
    is_tied = np.pad(spacings == 0, ((1, 0), (0, 0))) | np.pad(spacings == 0, ((0, 1), (0, 0)))
    is_discrete = (is_tied | (draws == np.round(draws))).all(axis=0)
    probes = [draws[:-1] + position * spacings for position in PROBE_POSITIONS]
    probes = [np.where(is_discrete, np.round(probe), probe).astype(draws.dtype) for probe in probes]
    draw_logps = log_density(draws)
    probe_densities = np.exp([log_density(probe) for probe in probes])
    for entry in range(draws.shape[1]):
        values, indices, counts = np.unique(draws[:, entry], return_index=True, return_counts=True)
        logps = draw_logps[indices, entry]
        if not np.isfinite(logps).all():
            continue  # a draw has rounded to a bound of the support
        is_atom = is_discrete[entry] | detect_point_masses(values, counts, logps)
        if is_prior and draws.dtype.kind == "f" and is_atom.any():
            return f"has a point mass at {values[np.argmax(is_atom * counts)]:g}"
        densities = probe_densities[:, indices[1:] - 1, entry]
        widths = np.maximum(np.diff(values) - is_discrete[entry], 0)
        # An interval adjacent to a point mass may have no continuous mass.
        min_masses = widths * densities.min(axis=0) * ~(is_atom[1:] | is_atom[:-1])
        max_masses = widths * densities.max(axis=0)
        lower_cdf = np.cumsum(is_atom * np.exp(logps) + np.r_[0, min_masses])
        upper_cdf = np.cumsum((is_atom | (counts > 1)) * np.exp(logps) + np.r_[0, max_masses])
        if description := _compare_cdfs(values, counts, lower_cdf, upper_cdf, is_prior):
            return description
    return None


def _compare_cdfs(
    values: np.ndarray,
    counts: np.ndarray,
    lower_cdf: np.ndarray,
    upper_cdf: np.ndarray,
    normalize: bool,
) -> str | None:
    """Describe how the empirical CDF of `counts` violates the CDF bounds at `values`, if it does.

    If `normalize`, the bounds are divided by the total mass. Otherwise that mass must be 1.
    """
    draw_count = counts.sum()
    # An upper confidence bound on the mass outside the range of the draws.
    max_tail_mass = -np.log(FALSE_POSITIVE_RATE) / draw_count
    min_total = lower_cdf[-1]
    max_total = upper_cdf[-1]
    if normalize:
        lower_cdf = lower_cdf / max_total
        upper_cdf = upper_cdf / min_total
    elif min_total > 1 + max_tail_mass / 2 or max_total < 1 - 1.5 * max_tail_mass:
        mass = np.clip(1, min_total, max_total)
        return f"has a density whose total over its own random draws is {mass:.3g}, not 1"
    empirical_cdf = np.cumsum(counts) / draw_count
    violations = np.maximum(lower_cdf - empirical_cdf, empirical_cdf - upper_cdf)
    # The Dvoretzky-Kiefer-Wolfowitz inequality.
    if violations.max() > np.sqrt(max_tail_mass / 2) + max_tail_mass:
        index = violations.argmax()
        nearest_cdf = np.clip(empirical_cdf, lower_cdf, upper_cdf)
        return (
            f"has {empirical_cdf[index]:.0%} of its own random draws at or below "
            f"{values[index]:.4g}, where its density puts {nearest_cdf[index]:.0%}"
        )
    return None


def check_variable(
    space: Space, rv: Variable, parent_values: Values, rng: np.random.Generator
) -> str | None:
    """Run `find_disagreement` on draws of `rv` given `parent_values`.

    Returns None without testing if `rv` cannot be drawn or its entries are dependent.
    """
    value = create_placeholder(rv)
    parents = space.find_parents(rv.owner.inputs)
    inputs = [space.placeholders[parent] for parent in parents]
    arguments = [parent_values[parent.name] for parent in parents]
    logp = build_log_densities(space.bindings | {rv: value.astype(rv.dtype)})[rv]
    if logp.ndim != value.ndim:
        return None
    try:
        draw_value = space.build_sampler(rv)
        draws = [draw_value(*arguments, rng=rng)[0] for _ in range(INDEPENDENCE_DRAW_COUNT)]
        evaluate_logp = build_interpreter([value, *inputs], [logp])
        if not has_independent_entries(
            np.array(draws), lambda draw: evaluate_logp(draw, *arguments)[0], rng
        ):
            return None
        deadline = process_time() + MAX_SECONDS
        max_draws = min(MAX_DRAWS, MAX_VALUES // draws[0].size)
        while len(draws) < max_draws and process_time() < deadline:
            draws.append(draw_value(*arguments, rng=rng)[0])
        flat_draws = np.reshape(draws, (len(draws), -1))
        entries = rng.permutation(flat_draws.shape[1])[:MAX_ENTRIES]
        evaluate_batch = build_batch_interpreter([value], [logp], shared=inputs)

        def evaluate_entries(entry_values: np.ndarray) -> np.ndarray:
            rows = flat_draws[: len(entry_values)].copy()
            rows[:, entries] = entry_values
            (logps,) = evaluate_batch(rows.reshape(-1, *draws[0].shape), *arguments)
            return logps.reshape(rows.shape)[:, entries]

        is_prior = rv in space.placeholders
        return find_disagreement(flat_draws[:, entries], evaluate_entries, is_prior)
    except Exception:  # the random method may be missing, or user-defined and raise
        return None


def has_independent_entries(
    draws: np.ndarray, log_density: LogDensity, rng: np.random.Generator
) -> bool:
    """Return whether shuffling each entry across `draws` only permutes its `log_density`."""
    logps = np.array([log_density(draw) for draw in draws])
    order = rng.random(draws.shape).argsort(axis=0)
    shuffled_draws = np.take_along_axis(draws, order, axis=0)
    shuffled_logps = np.array([log_density(draw) for draw in shuffled_draws])
    return logps.shape == draws.shape and np.allclose(
        shuffled_logps, np.take_along_axis(logps, order, axis=0), equal_nan=True
    )


def needs_check(space: Space, rv: Variable) -> bool:
    """Return whether `rv` is custom or has nested point masses, which test_sweep.py omits."""
    if families.find_joint_variables(rv, space.model.basic_RVs):
        return False
    components = families.find_components(rv, space.model)
    point_masses = components & (families.POINT_MASSES - {"_Hurdle"})
    return families.CUSTOM in components or len(point_masses) > 1


def validate_density_agreement(
    space: Space, point: np.ndarray, noncentring: np.ndarray, seed: int
) -> None:
    """Raise EvidenceError if a variable fails `check_variable` at the posterior draw `point`."""
    rng = np.random.default_rng([seed, 1])
    for rv in space.model.basic_RVs:
        if not needs_check(space, rv):
            continue
        decoded = space.decode_points(point[None], noncentring)
        values = {name: draws[0] for name, draws in decoded.items()}
        if description := check_variable(space, rv, values, rng):
            raise EvidenceError(
                f"'{rv.name}' {description}, so its log density does not describe it. Correct its "
                "logp, or build it from PyMC's own distributions, with an integer type for what is "
                "discrete."
            )
