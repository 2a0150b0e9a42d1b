"""Renders a scatter plot of a run's clusters, which shows only the points of its projection.

The SVG is written directly, because Matplotlib takes several times as long as storing the run.
"""

from html import escape

import numpy as np

from partita.terminal.labels import wrap_label
from partita.tracking.projection import ProjectionDetail, compute_points
from partita.tracking.ui_view import RUN_COLORS
from partita_core.data_view import DataView
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Ints

_WIDTH, _HEIGHT, _MARGIN = 400, 280, 10
_LEGEND_WIDTH, _LINE_HEIGHT = 130, 20
# The title is large, since the UI shrinks the plot by half to compare three runs.
_TITLE_SIZE, _TITLE_LINE_HEIGHT, _TITLE_LINE_LENGTH = 20, 24, 44
_NOISE_COLOR = "#bbbbbb"
_CAPTIONS = {
    "rows": "Each dot is a row.",
    "averages": f"Each dot is an average of {MIN_ANONYMOUS_ROWS} or more rows.",
}


def render_cluster_svg(
    data: DataView, detail: ProjectionDetail, labels: Ints, run_name: str
) -> bytes | None:
    """Return the SVG file with `run_name` as its title, or None if `data` has no projection."""
    if (points := data.shared(compute_points, detail)) is None:
        return None
    point_paths = data.shared(_build_point_paths, detail)
    point_labels = points.get_majority_labels(labels)
    diameter = np.clip(150 / len(point_paths) ** 0.5, 3, 9)
    elements = [
        _render_path(cluster, diameter, "".join(point_paths[point_labels == cluster].tolist()))
        for cluster in np.unique(point_labels)
    ]
    caption = f"Two principal components. {_CAPTIONS[detail]}"
    title, title_height = _render_title(run_name)
    width, height = _WIDTH + _LEGEND_WIDTH, title_height + _HEIGHT + _LINE_HEIGHT
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="15" '
        f'stroke-linecap="round"><rect width="100%" height="100%" fill="white"/>{title}'
        f'<g transform="translate(0 {title_height})">'
        f"{''.join(elements)}{_render_legend(labels)}</g>"
        f'<text x="{_MARGIN}" y="{height - 6}" fill="#555">{caption}</text></svg>'
    ).encode()


def _render_title(run_name: str) -> tuple[str, int]:
    """Return the title's element and height: two lines or more, so that compared plots align."""
    lines = wrap_label(run_name, _TITLE_LINE_LENGTH, 6).splitlines()
    spans = " ".join(
        f'<tspan x="{_MARGIN}" y="{number * _TITLE_LINE_HEIGHT}">{escape(line)}</tspan>'
        for number, line in enumerate(lines, 1)
    )
    height = max(2, len(lines)) * _TITLE_LINE_HEIGHT + _MARGIN
    return f'<text font-size="{_TITLE_SIZE}">{spans}</text>', height


def _build_point_paths(data: DataView, detail: ProjectionDetail) -> np.ndarray:
    """Return a zero-length SVG path for each point. Outliers are clipped to the border."""
    points = data.shared(compute_points, detail)
    assert points
    low, high = np.quantile(points.coordinates, [0.02, 0.98], axis=0)
    margin = (high - low).max() / 3
    coordinates = points.coordinates.clip(low - margin, high + margin)
    center = (coordinates.min(axis=0) + coordinates.max(axis=0)) / 2
    size = np.array([_WIDTH, _HEIGHT])
    pixel_size = (np.ptp(coordinates, axis=0) / (size - 2 * _MARGIN)).max() or 1.0
    pixels = size / 2 + (coordinates - center) * [1, -1] / pixel_size
    return np.array([f"M{x:.0f} {y:.0f}h0" for x, y in pixels])


def _render_legend(labels: Ints) -> str:
    (clusters, sizes), max_entries = np.unique_counts(labels), _HEIGHT // _LINE_HEIGHT - 2
    lines = [f'<text x="{_WIDTH + 6}" y="{_LINE_HEIGHT}" fill="#555">cluster (rows)</text>']
    for line, cluster in enumerate(clusters[: max_entries + 1], 2):
        text = f"{'noise' if cluster < 0 else cluster} ({sizes[line - 2]:,})"
        if line - 2 == max_entries and len(clusters) > max_entries + 1:
            text = f"and {len(clusters) - max_entries} more"
        else:
            lines.append(_render_path(cluster, 9, f"M{_WIDTH + 12} {line * _LINE_HEIGHT - 4}h0"))
        lines.append(f'<text x="{_WIDTH + 24}" y="{line * _LINE_HEIGHT}">{text}</text>')
    return "".join(lines)


def _render_path(cluster: int, diameter: float, point_paths: str) -> str:
    color = _NOISE_COLOR if cluster < 0 else RUN_COLORS[cluster % len(RUN_COLORS)]
    return f'<path stroke="{color}" stroke-width="{diameter:.1f}" d="{point_paths}"/>'
