"""Plots of a fit: a 2D projection of the rows, the cluster profiles and the evidence for k."""

import io
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
lazy from sklearn.decomposition import PCA

from partita.interpretation.contrasts import FeatureContrasts
from partita.interpretation.front_plot import draw_front
from partita.interpretation.number_format import format_values
from partita.storage.outputs import write_atomically
from partita_core.data_view import DataView
from partita_core.errors import InputError
from partita_core.evidence import Evidence
from partita_core.multi_objective import ParetoFront
from partita_core.scaled_table import ScaledTable
from partita_core.training import TrainingResult
from partita_numerics.arrays import Floats, Ints

_MAX_POINTS = 5_000
_MAX_FEATURES = 10
_MAX_ANNOTATED_CLUSTERS = 12  # With more, the heatmap's cells are too narrow for text.
_MAX_NAME_LENGTH = 28
_STYLE: Any = {"text.parse_math": False, "font.size": 9}  # Column names may contain "$".
_TAIL_FRACTION, _MARGIN = (
    0.02,
    0.5,
)  # Axis limits: the inner range, plus this relative margin.


def check_plot_path(path: Path) -> None:
    """Raise InputError unless the extension of `path` is a supported image format."""
    if path.suffix.lower().lstrip(".") not in {"png", "svg", "pdf", "jpg", "jpeg", "webp"}:
        raise InputError(f"The plot path {path} must end in .png, .svg, .pdf, .jpg or .webp.")


def plot_fit(
    scaled: ScaledTable,
    fit: TrainingResult,
    evidence: Evidence | None,
    path: Path,
) -> None:
    """Save one figure with the rows, the profiles and, if given, the evidence and the front."""
    check_plot_path(path)
    front = fit.front
    with matplotlib.rc_context(_STYLE):
        widths = [5.5, 5.5] + [4] * bool(evidence) + [4.5] * bool(front)
        figure = Figure(figsize=(sum(widths), 4.8), dpi=130, layout="constrained")
        subplots = figure.subplots(1, len(widths), width_ratios=widths)
        _draw_rows(subplots[0], scaled, fit)
        _draw_profiles(subplots[1], scaled, fit)
        if evidence:
            _draw_evidence(subplots[2], evidence)
        if front:
            draw_front(subplots[-1], front)
        _save_figure(figure, path)


def plot_front(front: ParetoFront, path: Path | None) -> Figure:
    """Return a figure of `front`, and save it if `path` is given."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(5.5, 4.5), dpi=130, layout="constrained")
        draw_front(figure.subplots(), front)
        if path:
            check_plot_path(path)
            _save_figure(figure, path)
    return figure


def _save_figure(figure: Figure, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix.lower().lstrip("."))


def render_scatter_plot(
    scaled: ScaledTable, fit: TrainingResult, *, is_thumbnail: bool = False
) -> bytes:
    """Return the rows by cluster as PNG bytes, sized for narrow screens."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(
            figsize=(3, 2.2) if is_thumbnail else (4, 3.4), dpi=200, layout="constrained"
        )
        _draw_rows(axes := figure.subplots(), scaled, fit)
        if is_thumbnail:
            axes.set(title="", xlabel="", ylabel="", xticks=[], yticks=[])
            if legend := axes.get_legend():
                legend.remove()
        figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def _clip_outliers(points: Floats) -> Floats:
    """Return `points` clipped to the range of the inliers plus a margin."""
    tail = max(int(_TAIL_FRACTION * len(points)), len(points) > 10)
    low, high = np.sort(points, axis=0)[[tail, -1 - tail]]
    margin = np.where(high > low, _MARGIN * (high - low), np.inf)
    return points.clip(low - margin, high + margin)


def _truncate_name(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - 1] + "…"


def _project_rows(
    sample: DataView, raw: Floats, labels: Ints, features: list[str]
) -> tuple[Floats, list[str]]:
    """Return 2D coordinates of the rows, shape (n_rows, 2), and the two axis labels."""
    if len(features) == 2 and not np.isnan(raw).any():
        return raw, [_truncate_name(name) for name in features]
    if sample.n_features == 1 or sample.count_distinct_rows(2) < 2:
        heights = labels + np.random.default_rng(0).uniform(-0.3, 0.3, len(labels))
        if len(features) == 1 and not np.isnan(raw).any():
            return np.column_stack([raw, heights]), [_truncate_name(features[0]), "cluster"]
        return np.column_stack([sample.X[:, 0], heights]), ["the scaled feature", "cluster"]

    pca = PCA(2, random_state=0).fit(_clip_outliers(sample.X_normalized))
    variance_ratios = enumerate(pca.explained_variance_ratio_, 1)
    names = [
        f"principal component {axis} ({share:.0%} of variance)" for axis, share in variance_ratios
    ]
    return pca.transform(sample.X_normalized), names


def _draw_rows(axes: Axes, scaled: ScaledTable, fit: TrainingResult) -> None:
    data, labels, ids = scaled.view, fit.labels, fit.model.cluster_ids
    sample, rows = data.sample(_MAX_POINTS)
    sample_labels, k = labels[rows], int(labels.max()) + 1
    points, names = _project_rows(sample, scaled.raw[rows], sample_labels, scaled.table.features)
    points, unclipped_points = _clip_outliers(points), points
    is_clipped = (points != unclipped_points).any(axis=1)
    palette: Any = matplotlib.colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    size = float(np.clip(6_000 / len(rows), 3, 22))
    cluster_colors = palette[(np.arange(k) if ids.dtype == object else ids) % 20]
    colors = cluster_colors[sample_labels]
    axes.scatter(
        points[~is_clipped, 0],
        points[~is_clipped, 1],
        s=size,
        c=colors[~is_clipped],
        linewidths=0,
        alpha=0.8,
    )
    if is_clipped.any():
        legend_label = f"{is_clipped.sum():,} outliers, clipped to the axis limits"
        clipped_points = points[is_clipped]
        axes.scatter(
            clipped_points[:, 0],
            clipped_points[:, 1],
            s=24,
            c=colors[is_clipped],
            marker="x",
            label=legend_label,
        )
        axes.legend(fontsize=8)
    for cluster in np.unique(sample_labels):
        # The label goes on the member nearest to the median, which may lie outside the cluster.
        members = points[sample_labels == cluster]
        offsets = (members - np.median(members, axis=0)) / (points.std(axis=0) + 1e-300)
        x, y = members[(offsets**2).sum(axis=1).argmin()]
        box_style = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": cluster_colors[cluster]}
        axes.text(x, y, str(ids[cluster]), ha="center", va="center", bbox=box_style)
    title = f"{k} cluster{'s' * (k > 1)} in {data.n_rows:,} rows"
    sample_note = f" ({len(rows):,} shown)" if sample is not data else ""
    axes.set(title=title + sample_note, xlabel=names[0], ylabel=names[1])
    axes.spines[["top", "right"]].set_visible(False)


def _draw_profiles(axes: Axes, scaled: ScaledTable, fit: TrainingResult) -> None:
    ids = fit.model.cluster_ids
    contrasts = FeatureContrasts(scaled.table, fit.labels, ids.tolist())
    sizes, features = contrasts.sizes, contrasts.rank_features()[:_MAX_FEATURES]
    signed_contrasts = (contrasts.upper_excess - contrasts.lower_excess)[:, features].T
    image = axes.imshow(signed_contrasts, cmap="RdBu_r", vmin=-1.2, vmax=1.2, aspect="auto")
    colorbar = axes.figure.colorbar(image, label="relative to the other rows", aspect=35)
    colorbar.set_ticks([-1, 0, 1], labels=["all lower", "similar", "all higher"])
    axes.set_yticks(range(len(features)), [_truncate_name(contrasts.names[j]) for j in features])
    title, feature_count = (
        "Medians in original units, and category proportions",
        contrasts.feature_count,
    )
    if feature_count > _MAX_FEATURES:
        title += f"\n(the {_MAX_FEATURES} most distinctive of {feature_count:,} features)"
    axes.set(title=title, xlabel="cluster")
    if len(sizes) > _MAX_ANNOTATED_CLUSTERS:
        step = len(ids) // _MAX_ANNOTATED_CLUSTERS + 1
        axes.set_xticks(range(0, len(ids), step), map(str, ids[::step]))
        return
    font_size = 8 if len(sizes) <= 6 else 6
    ticks = [f"{cluster}\n({size:,})" for cluster, size in zip(ids, sizes, strict=True)]
    axes.set_xticks(range(len(sizes)), ticks, size=font_size)
    axes.set_xlabel("cluster (rows)")
    for row, j in enumerate(features):
        for cluster, text in enumerate(
            format_values(
                contrasts.compute_medians(j), contrasts.is_binary[j], contrasts.decoded[j]
            )
        ):
            text_color = "white" if abs(signed_contrasts[row, cluster]) > 0.7 else "black"
            axes.text(
                cluster, row, text, ha="center", va="center", color=text_color, size=font_size
            )


def _draw_evidence(axes: Axes, evidence: Evidence) -> None:
    axes.plot(list(evidence.support), list(evidence.support.values()), "o-", color="0.4", ms=4)
    if evidence.k in evidence.support:
        axes.plot(evidence.k, evidence.support[evidence.k], "o", color="tab:red", ms=9)
    title = f"Evidence for k: {evidence.k} chosen" + ", no clear clusters" * (not evidence.clear)
    axes.set(title=title, xlabel="k", ylabel="support: 0 for the best k, lower is worse")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
