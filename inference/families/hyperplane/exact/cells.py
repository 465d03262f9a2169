"""Kernels that partition a polygon of lines into cells of constant error count.

Row i of `constraints` is y_i·(x_i, −1), scaled: a line classifies point i correctly where
constraints[i]·vertex > 0. A point is *undecided* in a polygon whose lines disagree on it.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.families.hyperplane.exact.polygons import (
    clip_polygon,
    compute_extent,
    compute_prior_mass,
    project_polygon,
)
from bayeszoo.inference.numerics.jit import jit, jit_helper

# The columns of the depth-first stack in `enumerate_cells`.
VERTEX_START, VERTEX_STOP, POINT_START, POINT_STOP, ERROR_COUNT = range(5)


class Cells(NamedTuple):
    """Cell c is rows `start[c]:stop[c]` of `vertices`, with prior mass `mass[c]`."""

    vertices: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    error_counts: np.ndarray
    mass: np.ndarray


@jit_helper
def _filter_undecided(
    vertices: np.ndarray,
    start: int,
    stop: int,
    constraints: np.ndarray,
    tolerance: float,
    points: np.ndarray,
    point_start: int,
    point_stop: int,
    out: np.ndarray,
    out_index: int,
) -> tuple[int, int]:
    """Copy the undecided among points[point_start:point_stop] to `out`, from `out_index` on.

    Returns the index after the last copy, and the count of points that the polygon misclassifies.
    """
    error_count = 0
    for index in range(point_start, point_stop):
        point = points[index]
        a = constraints[point, 0]
        b = constraints[point, 1]
        c = constraints[point, 2]
        low, high = project_polygon(vertices, start, stop, a, b, c)
        is_undecided = (low < -tolerance) & (high > tolerance)
        out[out_index] = point
        out_index += is_undecided
        error_count += (low + high < 0) & (not is_undecided)
    return out_index, error_count


@jit
def restrict_polygon(
    polygon: np.ndarray,
    constraint: np.ndarray,
    constraints: np.ndarray,
    points: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Clip `polygon` to constraint·vertex ≥ 0.

    Returns its vertices, the `points` that remain undecided, and its error count on the others.
    """
    clipped = np.empty((2 * len(polygon), 3))
    coefficients = (constraint[0], constraint[1], constraint[2])
    stop = clip_polygon(polygon, 0, len(polygon), coefficients, tolerance, clipped, 0)
    undecided = np.empty(len(points) + 1, np.int32)
    undecided_count, error_count = _filter_undecided(
        clipped, 0, stop, constraints, tolerance, points, 0, len(points), undecided, 0
    )
    return clipped[:stop].copy(), undecided[:undecided_count].copy(), error_count


@jit
def enumerate_cells(
    polygon: np.ndarray,
    constraints: np.ndarray,
    error_count: int,
    row_count: int,
    max_errors: int,
    tolerance: float,
    naive: bool,
) -> Cells:
    """List the cells of `polygon` that have at most `max_errors` in either orientation.

    `constraints` are those of the undecided points, in random order. `error_count` is the number
    of errors on the rest of the `row_count` points. The search is a depth-first binary partition.
    """
    point_count = len(constraints)
    max_cells = point_count * (point_count + 1) // 2 + 1
    cell_vertices = np.empty((4 * max_cells + len(polygon), 3))
    bounds = np.zeros(max_cells + 1, np.int64)
    error_counts = np.empty(max_cells, np.int64)
    masses = np.empty(max_cells)
    # Each stack entry refers to a slice of the `vertices` arena and one of the `points` arena.
    vertices = np.empty(((point_count + 2) * (2 * len(polygon) + point_count + 4), 3))
    points = np.empty((point_count + 2) * (point_count + 2), np.int32)
    stack = np.empty((point_count + 2, 5), np.int64)
    for row in range(len(polygon)):
        for axis in range(3):
            vertices[row, axis] = polygon[row, axis]
    for point in range(point_count):
        points[point] = point
    stack[0, VERTEX_START] = 0
    stack[0, VERTEX_STOP] = len(polygon)
    stack[0, POINT_START] = 0
    stack[0, POINT_STOP] = point_count
    stack[0, ERROR_COUNT] = error_count
    depth = 1
    cell_count = 0
    while depth:
        depth -= 1
        start = stack[depth, VERTEX_START]
        stop = stack[depth, VERTEX_STOP]
        point_start = stack[depth, POINT_START]
        point_stop = stack[depth, POINT_STOP]
        error_count = stack[depth, ERROR_COUNT]
        if min(error_count, row_count - error_count - (point_stop - point_start)) > max_errors:
            continue
        if point_start == point_stop:
            span, low, high = compute_extent(vertices, start, stop)
            mass = compute_prior_mass(vertices, start, stop, False)
            # Collinear points leave a cell of rounding error, whose likelihood can be very large.
            is_degenerate = 4 * math.pi * mass <= tolerance * (span + high - low) / 4
            if is_degenerate or low >= 1 - tolerance or high <= tolerance - 1:
                continue
            masses[cell_count] = compute_prior_mass(vertices, start, stop, True) if naive else mass
            error_counts[cell_count] = error_count
            for row in range(start, stop):
                for axis in range(3):
                    cell_vertices[bounds[cell_count] + row - start, axis] = vertices[row, axis]
            bounds[cell_count + 1] = bounds[cell_count] + stop - start
            cell_count += 1
            continue
        point = points[point_start]
        child_start = stop
        child_point_start = point_stop
        for sign in (1.0, -1.0):
            constraint = (
                sign * constraints[point, 0],
                sign * constraints[point, 1],
                sign * constraints[point, 2],
            )
            child_stop = clip_polygon(
                vertices, start, stop, constraint, tolerance, vertices, child_start
            )
            child_point_stop, new_errors = _filter_undecided(
                vertices,
                child_start,
                child_stop,
                constraints,
                tolerance,
                points,
                point_start + 1,
                point_stop,
                points,
                child_point_start,
            )
            stack[depth, VERTEX_START] = child_start
            stack[depth, VERTEX_STOP] = child_stop
            stack[depth, POINT_START] = child_point_start
            stack[depth, POINT_STOP] = child_point_stop
            stack[depth, ERROR_COUNT] = error_count + new_errors + (sign < 0)
            depth += 1
            child_start = child_stop
            child_point_start = child_point_stop
    return Cells(
        cell_vertices,
        bounds[:cell_count],
        bounds[1 : cell_count + 1],
        error_counts[:cell_count],
        masses[:cell_count],
    )
