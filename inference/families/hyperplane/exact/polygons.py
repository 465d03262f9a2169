"""Convex sets of lines in the plane, and their prior mass.

A line is a vertex (cos φ, sin φ, offset), with the offset in units of the prior's radius. The lines
that put a point x on the positive side are those with (x₁, x₂, −1)·vertex > 0, so every set that
the data define is a convex polygon on this cylinder. A polygon is rows `start:stop` of `vertices`,
and spans an angle of at most π/4.
"""

import math

import numpy as np

from bayeszoo.inference.numerics.jit import jit_helper

# Along an edge every integrand is analytic, and these Gauss-Legendre rules are exact to rounding.
MAX_SHORT_EDGE_SINE = 0.01  # sine of the angle that an edge spans
SHORT_EDGE_RULE = np.array(np.polynomial.legendre.leggauss(4))
LONG_EDGE_RULE = np.array(np.polynomial.legendre.leggauss(12))
MOMENT_COUNT = 4


@jit_helper
def project_vertex(vertices: np.ndarray, row: int, a: float, b: float, c: float) -> float:
    """Compute (a, b, c)·vertices[row]."""
    return a * vertices[row, 0] + b * vertices[row, 1] + c * vertices[row, 2]


@jit_helper
def project_polygon(
    vertices: np.ndarray, start: int, stop: int, a: float, b: float, c: float
) -> tuple[float, float]:
    """Compute the minimum and maximum of (a, b, c)·vertex over the polygon's vertices."""
    low = high = project_vertex(vertices, start, a, b, c)
    for row in range(start + 1, stop):
        value = project_vertex(vertices, row, a, b, c)
        low = min(low, value)
        high = max(high, value)
    return low, high


@jit_helper
def clip_polygon(
    vertices: np.ndarray,
    start: int,
    stop: int,
    constraint: tuple[float, float, float],
    tolerance: float,
    out: np.ndarray,
    out_row: int,
) -> int:
    """Clip the polygon to constraint·vertex ≥ 0, by the Sutherland-Hodgman algorithm.

    Writes the result to `out` from `out_row` on, and returns the row after its last vertex.
    """
    a, b, c = constraint
    previous = stop - 1
    previous_margin = project_vertex(vertices, previous, a, b, c)
    for row in range(start, stop):
        margin = project_vertex(vertices, row, a, b, c)
        if min(previous_margin, margin) < -tolerance and max(previous_margin, margin) > tolerance:
            fraction = previous_margin / (previous_margin - margin)
            x = vertices[previous, 0] + fraction * (vertices[row, 0] - vertices[previous, 0])
            y = vertices[previous, 1] + fraction * (vertices[row, 1] - vertices[previous, 1])
            z = vertices[previous, 2] + fraction * (vertices[row, 2] - vertices[previous, 2])
            scale = 1 / math.sqrt(x * x + y * y)
            out[out_row, 0] = x * scale
            out[out_row, 1] = y * scale
            out[out_row, 2] = z * scale
            out_row += 1
        if margin >= -tolerance:
            for axis in range(3):
                out[out_row, axis] = vertices[row, axis]
            out_row += 1
        previous = row
        previous_margin = margin
    return out_row


@jit_helper
def compute_extent(vertices: np.ndarray, start: int, stop: int) -> tuple[float, float, float]:
    """Compute the polygon's angular span, and the minimum and maximum offset of its vertices."""
    min_sine, max_sine = project_polygon(
        vertices, start, stop, -vertices[start, 1], vertices[start, 0], 0.0
    )
    low, high = project_polygon(vertices, start, stop, 0.0, 0.0, 1.0)
    return max_sine - min_sine, low, high


@jit_helper
def compute_offset_bounds(vertices: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """Compute lower and upper bounds on the offset over the polygon, including its edges."""
    span, low, high = compute_extent(vertices, start, stop)
    overshoot = span * span * max(-low, high)  # edges are sinusoids, so extrema can be interior
    return low - overshoot, high + overshoot


@jit_helper
def compute_prior_mass(vertices: np.ndarray, start: int, stop: int, naive: bool) -> float:
    """Compute the polygon's prior mass, in closed form where the prior is uniform on it."""
    if stop - start < 3:
        return 0.0
    low, high = compute_offset_bounds(vertices, start, stop)
    if naive or high > 1 or low < -1:
        return integrate_polygon(vertices, start, stop, naive, 1.0, None, None)
    # Offsets are relative to a sinusoid through the first vertex, so small polygons keep precision.
    a = -vertices[start, 2] * vertices[start, 0]
    b = -vertices[start, 2] * vertices[start, 1]
    area = 0.0
    previous = stop - 1
    for row in range(start, stop):
        sine = project_vertex(vertices, row, -vertices[previous, 1], vertices[previous, 0], 0.0)
        cosine = project_vertex(vertices, row, vertices[previous, 0], vertices[previous, 1], 0.0)
        previous_offset = project_vertex(vertices, previous, a, b, 1.0)
        offset = project_vertex(vertices, row, a, b, 1.0)
        area += (previous_offset + offset) * sine / (1 + cosine)
        previous = row
    return abs(area) / (4 * math.pi)


@jit_helper
def integrate_polygon(
    vertices: np.ndarray,
    start: int,
    stop: int,
    naive: bool,
    max_offset: float,
    centre: np.ndarray | None,
    moments: np.ndarray | None,
) -> float:
    """Compute the prior mass of the polygon's lines below `max_offset`, by Green's theorem.

    If `moments` is passed, fills moments[j, p − 1] with the integral of (vertex[j] − centre[j])^p.
    """
    base = min(max(vertices[start, 2], -1.0), max_offset)
    total = 0.0
    previous = stop - 1
    if moments is not None:
        moments.fill(0.0)
    for row in range(start, stop):
        x = vertices[previous, 0]
        y = vertices[previous, 1]
        z = vertices[previous, 2]
        dx = vertices[row, 0] - x
        dy = vertices[row, 1] - y
        dz = vertices[row, 2] - z
        sine = x * dy - y * dx
        rule = SHORT_EDGE_RULE if abs(sine) < MAX_SHORT_EDGE_SINE else LONG_EDGE_RULE
        # The integrand is not smooth where the offset is clipped or changes sign.
        breakpoints = (
            *_find_level_crossings(x, y, z, dx, dy, dz, 1.0),
            *_find_level_crossings(x, y, z, dx, dy, dz, max_offset),
            -z / dz,
        )
        left = 0.0
        while left < 1:
            right = 1.0
            for candidate in breakpoints:
                if left < candidate < right:
                    right = candidate
            for node in range(rule.shape[1]):
                fraction = left + (right - left) * (rule[0, node] + 1) / 2
                u = x + fraction * dx
                v = y + fraction * dy
                scale = 1 / math.sqrt(u * u + v * v)
                offset = min(max((z + fraction * dz) * scale, -1.0), max_offset)
                weight = rule[1, node] * (right - left) / 2 * sine * scale * scale / (4 * math.pi)
                offset_mass = offset * abs(offset) - base * abs(base) if naive else offset - base
                mass = weight * offset_mass
                total += mass
                if moments is not None and centre is not None:
                    for power in range(1, MOMENT_COUNT + 1):
                        moments[0, power - 1] += mass * (u * scale - centre[0]) ** power
                        moments[1, power - 1] += mass * (v * scale - centre[1]) ** power
                        moments[2, power - 1] += weight * (
                            _compute_antiderivative(offset, centre[2], power, naive)
                            - _compute_antiderivative(base, centre[2], power, naive)
                        )
            left = right
        previous = row
    if moments is not None and total < 0:
        for axis in range(3):
            for power in range(MOMENT_COUNT):
                moments[axis, power] *= -1
    return abs(total)


@jit_helper
def _find_level_crossings(
    x: float, y: float, z: float, dx: float, dy: float, dz: float, level: float
) -> tuple[float, float]:
    """Solve for the t at which (x, y, z) + t·(dx, dy, dz) has offset ±`level`; NaN if none."""
    quadratic = dz * dz - level * level * (dx * dx + dy * dy)
    half_linear = z * dz - level * level * (x * dx + y * dy)
    discriminant = (
        (z * dx - x * dz) ** 2 + (z * dy - y * dz) ** 2 - (level * (x * dy - y * dx)) ** 2
    )
    q = -(half_linear + math.copysign(level * np.sqrt(discriminant), half_linear))
    return q / quadratic, (z * z - level * level) / q


@jit_helper
def _compute_antiderivative(offset: float, centre: float, power: int, naive: bool) -> float:
    """Evaluate an antiderivative of (offset − centre)^power × twice the offset's prior density."""
    deviation = offset - centre
    if not naive:
        return deviation ** (power + 1) / (power + 1)
    value = deviation ** (power + 2) / (power + 2) + centre * deviation ** (power + 1) / (power + 1)
    if offset * centre < 0 or (centre == 0 and offset < 0):
        # The density |offset| changes branch at 0, which lies between `centre` and `offset`.
        value_at_zero = (-centre) ** (power + 2) * (1 / (power + 2) - 1 / (power + 1))
        value = 2 * value_at_zero - value
    return 2 * value if centre >= 0 else -2 * value
