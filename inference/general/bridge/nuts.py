"""One nutpie NUTS chain on the compiled density, with the integer columns fixed."""

import numpy as np
from nutpie import sample
from nutpie.compiled_pyfunc import from_pyfunc

from bayeszoo.inference.general.space.density import Target

TUNING_STEPS = 250
# A chain that finishes tuning in a funnel can get stuck, and is then restarted.
MAX_ATTEMPTS = 3
# A chain is stuck unless more than this fraction of its transitions move.
MIN_MOVE_FRACTION = 0.5


def run_nuts(
    target: Target, initial_point: np.ndarray, draw_count: int, rng: np.random.Generator
) -> np.ndarray | None:
    """Return draws (draw, column) from `initial_point`, or None if NUTS fails or stays stuck."""
    for _ in range(MAX_ATTEMPTS):
        draws = run_nuts_chain(target, initial_point, draw_count, rng)
        if draws is None or np.diff(draws, axis=0).any(axis=1).mean() > MIN_MOVE_FRACTION:
            return draws
    return None


def run_nuts_chain(
    target: Target, initial_point: np.ndarray, draw_count: int, rng: np.random.Generator
) -> np.ndarray | None:
    """Run one chain. Return None if `target` has no usable gradient, or if nutpie fails."""
    dimension = target.continuous_dimension
    if not dimension:
        return None
    # nutpie initializes its mass matrix from the gradient, which is exactly zero at a mode.
    initial_position = initial_point[:dimension] + 1e-4 * rng.standard_normal(dimension)
    point = initial_point[None].copy()
    point[0, :dimension] = initial_position
    initial_log_density, initial_gradient, _ = target.evaluate_points(point)
    if initial_log_density[0] == -np.inf or not initial_gradient.all():
        return None

    def evaluate_position(position: np.ndarray) -> tuple[float, np.ndarray]:
        point[0, :dimension] = position
        log_densities, gradients, _ = target.evaluate_points(point)
        # nutpie aborts if it restarts its adaptation where a derivative is exactly zero.
        return log_densities[0], gradients[0] + 1e-30

    positions = []

    def record_position(position: np.ndarray) -> dict[str, np.ndarray]:
        positions.append(np.array(position))
        return {"position": positions[-1]}

    compiled_model = from_pyfunc(
        dimension,
        lambda: evaluate_position,
        lambda *_: record_position,
        [np.dtype("float64")],
        [(dimension,)],
        ["position"],
        make_initial_point_fn=lambda _: initial_position,
    )
    try:
        sampler = sample(
            compiled_model,
            draws=draw_count,
            tune=TUNING_STEPS,
            chains=1,
            cores=1,
            seed=int(rng.integers(1, 2**31)),
            maxdepth=8,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,  # a blocking call suppresses KeyboardInterrupt
        )
        try:
            sampler.wait()
        except KeyboardInterrupt:
            sampler.abort()
            raise
    except RuntimeError:
        return None
    draws = np.tile(initial_point, (draw_count, 1))
    draws[:, :dimension] = positions[-draw_count:]
    return draws
