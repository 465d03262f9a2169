"""Kernels that integrate over cells and sample within them.

`densities[c]` is the ratio of posterior to prior density in cell c, which is constant there.
"""

import math

import numpy as np

from bayeszoo.inference.families.hyperplane.exact.cells import Cells
from bayeszoo.inference.families.hyperplane.exact.polygons import (
    MOMENT_COUNT,
    clip_polygon,
    compute_offset_bounds,
    compute_prior_mass,
    integrate_polygon,
    project_polygon,
)
from bayeszoo.inference.numerics.jit import jit

BISECTION_STEPS = 40  # resolves the angle to 1e-12 of a cell's span


@jit
def integrate_half_spaces(
    polygon: np.ndarray, cells: Cells, densities: np.ndarray, constraints: np.ndarray, naive: bool
) -> np.ndarray:
    """Integrate `densities` over constraint·vertex > 0, for each of `constraints`.

    `polygon` contains all of `cells`, so a constraint that does not cross it needs no clipping.
    """
    total_mass = 0.0
    for cell in range(len(densities)):
        total_mass += densities[cell] * cells.mass[cell]
    integrals = np.zeros(len(constraints))
    clipped = _allocate_clip_buffer(cells)
    vertices = cells.vertices
    for index in range(len(constraints)):
        a = constraints[index, 0]
        b = constraints[index, 1]
        c = constraints[index, 2]
        low, high = project_polygon(polygon, 0, len(polygon), a, b, c)
        if low >= 0:
            integrals[index] = total_mass
        elif high > 0:
            for cell in range(len(densities)):
                start = cells.start[cell]
                stop = cells.stop[cell]
                low, high = project_polygon(vertices, start, stop, a, b, c)
                if low >= 0:
                    integrals[index] += densities[cell] * cells.mass[cell]
                elif high > 0:
                    end = clip_polygon(vertices, start, stop, (a, b, c), 0.0, clipped, 0)
                    integrals[index] += densities[cell] * compute_prior_mass(clipped, 0, end, naive)
    return integrals


@jit
def integrate_below_offsets(
    cells: Cells, densities: np.ndarray, max_offsets: np.ndarray, naive: bool
) -> np.ndarray:
    """Integrate `densities` over the lines with an offset below each of `max_offsets`."""
    integrals = np.zeros(len(max_offsets))
    vertices = cells.vertices
    for cell in range(len(densities)):
        start = cells.start[cell]
        stop = cells.stop[cell]
        low, high = compute_offset_bounds(vertices, start, stop)
        for index, max_offset in enumerate(max_offsets):
            if high <= max_offset:
                integrals[index] += densities[cell] * cells.mass[cell]
            elif low < max_offset:
                mass = integrate_polygon(vertices, start, stop, naive, max_offset, None, None)
                integrals[index] += densities[cell] * mass
    return integrals


@jit
def integrate_moments(
    cells: Cells, densities: np.ndarray, centre: np.ndarray, naive: bool
) -> np.ndarray:
    """Integrate `densities` × (vertex[j] − centre[j])^p, and return it as entry [j, p − 1]."""
    total = np.zeros((3, MOMENT_COUNT))
    moments = np.empty((3, MOMENT_COUNT))
    for cell in range(len(densities)):
        start = cells.start[cell]
        stop = cells.stop[cell]
        integrate_polygon(cells.vertices, start, stop, naive, 1.0, centre, moments)
        for axis in range(3):
            for power in range(MOMENT_COUNT):
                total[axis, power] += densities[cell] * moments[axis, power]
    return total


@jit
def sample_lines(
    cells: Cells, cell_indices: np.ndarray, uniforms: np.ndarray, naive: bool
) -> np.ndarray:
    """Sample a line from the prior within each of `cell_indices`, by inverse transform sampling.

    uniforms[i, 0] determines the angle, by bisection, and uniforms[i, 1] the offset at that angle.
    """
    lines = np.empty((len(cell_indices), 3))
    clipped = _allocate_clip_buffer(cells)
    vertices = cells.vertices
    for index, cell in enumerate(cell_indices):
        start = cells.start[cell]
        stop = cells.stop[cell]
        # The normal (u, v) is the first vertex's normal (x, y), rotated by arcsin(sine).
        x = u = vertices[start, 0]
        y = v = vertices[start, 1]
        min_sine, max_sine = project_polygon(vertices, start, stop, -y, x, 0.0)
        for _ in range(BISECTION_STEPS):
            sine = (min_sine + max_sine) / 2
            cosine = math.sqrt(1 - sine * sine)
            u = x * cosine - y * sine
            v = y * cosine + x * sine
            end = clip_polygon(vertices, start, stop, (v, -u, 0.0), 0.0, clipped, 0)
            if compute_prior_mass(clipped, 0, end, naive) < uniforms[index, 0] * cells.mass[cell]:
                min_sine = sine
            else:
                max_sine = sine
        # The edges that cross this angle bound the offset.
        low = 1.0
        high = -1.0
        previous = stop - 1
        for row in range(start, stop):
            previous_margin = v * vertices[previous, 0] - u * vertices[previous, 1]
            margin = v * vertices[row, 0] - u * vertices[row, 1]
            if (previous_margin < 0) != (margin < 0):
                x = margin * vertices[previous, 0] - previous_margin * vertices[row, 0]
                y = margin * vertices[previous, 1] - previous_margin * vertices[row, 1]
                z = margin * vertices[previous, 2] - previous_margin * vertices[row, 2]
                offset = min(max(z / (x * u + y * v), -1.0), 1.0)
                low = min(low, offset)
                high = max(high, offset)
            previous = row
        if naive:  # offset·|offset| is uniform under the naive prior
            low = low * abs(low)
            high = high * abs(high)
        offset = low + uniforms[index, 1] * (high - low)
        lines[index, 0] = u
        lines[index, 1] = v
        lines[index, 2] = math.copysign(math.sqrt(abs(offset)), offset) if naive else offset
    return lines


@jit
def _allocate_clip_buffer(cells: Cells) -> np.ndarray:
    """Allocate enough vertex rows for `clip_polygon` on any of `cells`."""
    max_vertex_count = 0
    for cell in range(len(cells.start)):
        max_vertex_count = max(max_vertex_count, cells.stop[cell] - cells.start[cell])
    return np.empty((2 * max_vertex_count, 3))
