"""Figures for Neal's argument about priors over lines, for classifiers with two features."""

from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.families.hyperplane.exact.lines import Lines
from bayeszoo.inference.families.hyperplane.sampler.rejection import Rejection
from bayeszoo.inference.utils.arguments import create_rng
from bayeszoo.models.hard_classifier import HardClassifier
from bayeszoo.models.priors.hyperplane import PriorName
from bayeszoo.models.unions import LinearClassifier
from bayeszoo.reports.figures.plane import create_plane_axes, draw_lines, draw_points
from bayeszoo.reports.style import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    RED,
    add_legend,
    apply_style,
    create_axes,
)

PRIOR_RADIUS = 3
PRIOR_NAMES: tuple[PriorName, ...] = ("naive", "corrected")
TEST_DISC_RADIUS = 0.05
"""The radius of the small disc through which `line_density` counts lines."""
MIN_RELATIVE_DENSITY = 0.004
"""Cells with a smaller fraction of the maximum posterior density are too faint to draw."""


def _build_empty_model(prior: PriorName = "corrected") -> HardClassifier:
    """A classifier with no data, whose posterior is `prior`."""
    return HardClassifier([], [], PRIOR_RADIUS, prior)


def _create_disc_axes(model: HardClassifier) -> tuple[Figure, Axes]:
    """Axes with equal scales, showing the circle that every prior line intersects."""
    figure, axes = create_plane_axes(model)
    axes.set_aspect("equal")
    axes.add_patch(Circle((0, 0), PRIOR_RADIUS, fill=False, color=GREY, linestyle="--"))
    return figure, axes


@apply_style
def closest_point(r: float = 1.8, angle: float = 0.7) -> Figure:
    """Plot a line and its closest point to the origin, c = `r`·u, with u at `angle` radians."""
    model = _build_empty_model()
    figure, axes = _create_disc_axes(model)
    u = np.array([np.cos(angle), np.sin(angle)])
    tangent = np.array([-u[1], u[0]])
    draw_lines(axes, model, {"normal": u[None], "offset": np.array([r])}, color=BLUE, linewidth=2.2)
    axes.plot(*np.array([0 * u, r * u]).T, "o-", color=BLACK, markersize=5)
    right_angle_mark = r * u + 0.25 * np.array([-u, tangent - u, tangent])
    axes.plot(*right_angle_mark.T, color=BLACK, linewidth=0.8)
    axes.annotate("", tuple(u), (0, 0), arrowprops={"color": RED, "width": 1.5, "headwidth": 8})
    label_positions = {
        "c = r·u": (r + 0.15) * u,
        "u": 0.5 * u - 0.4 * tangent,
        "origin": np.array([-1, -0.45]),
    }
    for label, (x, y) in label_positions.items():
        axes.text(x, y, label, color=RED if label == "u" else BLACK, size=12)
    return figure


@apply_style
def prior_lines(prior: PriorName = "corrected", count: int = 300, seed: int = 0) -> Figure:
    """Plot `count` lines sampled from `prior`, which is "naive" or "corrected"."""
    model = _build_empty_model(prior)
    figure, axes = _create_disc_axes(model)
    draws = model.sample_prior(count, create_rng(seed))
    colour = RED if prior == "naive" else BLUE
    draw_lines(axes, model, draws, color=colour, linewidth=0.55, alpha=0.6)
    axes.set_title(f"{prior} prior")
    return figure


@apply_style
def wedge(degrees: float = 5) -> Figure:
    """Plot the region of the closest points of all lines within `degrees` of vertical."""
    figure, axes = _create_disc_axes(_build_empty_model())
    for angle in (0, 180):
        axes.add_patch(
            Wedge((0, 0), PRIOR_RADIUS, angle - degrees, angle + degrees, color=ORANGE, alpha=0.6)
        )
    for x in (0.5, 2.5):
        axes.axvspan(x - 0.25, x + 0.25, color=BLUE, alpha=0.15, linewidth=0)
        axes.axvline(x, color=BLUE)
    return figure


@apply_style
def line_density(count: int = 200_000, seed: int = 0) -> Figure:
    """Plot the percentage of `count` prior lines that cross a small disc, by its distance."""
    figure, axes = create_axes(
        4.4,
        xlabel="distance from the origin",
        ylabel=f"lines through a disc of radius {TEST_DISC_RADIUS}, %",
    )
    distances = np.linspace(0, PRIOR_RADIUS - TEST_DISC_RADIUS, 30)
    for prior, line_format, colour in zip(PRIOR_NAMES, ("s--", "o-"), (RED, BLUE), strict=True):
        draws = _build_empty_model(prior).sample_prior(count, create_rng(seed))
        percentages = []
        for distance in distances:
            line_distances = np.abs(draws["normal"][:, 0] * distance - draws["offset"])
            percentages.append(100 * np.mean(line_distances < TEST_DISC_RADIUS))
        label = f"{prior} prior"
        axes.plot(distances, percentages, line_format, color=colour, markersize=4, label=label)
    axes.set_ylim(bottom=0)
    add_legend(axes)
    return figure


@apply_style
def survivors(model: LinearClassifier, rejection: Rejection | None = None) -> Figure:
    """Plot the data of `model`, and any proposals of `rejection` with the accepted ones in bold."""
    figure, axes = create_plane_axes(model)
    draw_points(axes, model)
    if rejection is not None:
        draw_lines(axes, model, rejection.proposals, color=GREY, linewidth=0.4, alpha=0.6)
        draw_lines(axes, model, rejection.draws, color=BLUE, linewidth=2.2)
    add_legend(axes)
    return figure


def _compute_angles(normals: np.ndarray, centre_angle: float) -> np.ndarray:
    """The angles of `normals` in degrees, within a half turn of `centre_angle` radians."""
    rotated = (normals[..., 0] + 1j * normals[..., 1]) * np.exp(-1j * centre_angle)
    return np.degrees(centre_angle + np.angle(rotated))


def _build_cell_polygons(model: LinearClassifier, centre_angle: float) -> PolyCollection:
    """The cells of constant exact posterior density, in (angle, offset) coordinates."""
    exact = model.exact()
    outlines = []
    colours = []
    edge_fractions = np.linspace(0, 1, 12)[:, None]  # edges are curved in these coordinates
    for _, cells, densities in cast(Lines, exact.geometry).iterate_cells(exact.density):
        relative_densities = densities / exact.density.max()
        for start, stop, density in zip(cells.start, cells.stop, relative_densities, strict=True):
            if density > MIN_RELATIVE_DENSITY:
                vertices = cells.vertices[start:stop, None]
                edges = np.roll(vertices, -1, axis=0) - vertices
                outline = (vertices + edge_fractions * edges).reshape(-1, 3)
                offsets = np.clip(outline[:, 2] / np.hypot(outline[:, 0], outline[:, 1]), -1, 1)
                angles = np.unwrap(_compute_angles(outline, centre_angle), period=360)
                outlines.append(np.column_stack([angles, offsets * model.radius]))
                colours.append(to_rgba(ORANGE, 0.85 * density**0.4))
    return PolyCollection(outlines, facecolors=colours, antialiaseds=False, rasterized=True)


@apply_style
def posterior_region(posterior: Posterior[LinearClassifier]) -> Figure:
    """Plot the draws of `posterior` over the exact density of (angle of the normal, offset)."""
    draws = posterior.thin_draws()
    mean_x, mean_y = draws["normal"].mean(axis=0)
    centre_angle = np.arctan2(mean_y, mean_x)
    figure, axes = create_axes(4.4, xlabel="angle of the normal, degrees", ylabel="offset")
    axes.fill([], [], color=ORANGE, alpha=0.85, label="exact posterior")  # for the legend
    axes.add_collection(_build_cell_polygons(posterior.model, centre_angle))
    angles = _compute_angles(draws["normal"], centre_angle)
    axes.scatter(
        angles, draws["offset"], 4, BLACK, linewidths=0, label=posterior.source, rasterized=True
    )
    add_legend(axes)
    return figure
