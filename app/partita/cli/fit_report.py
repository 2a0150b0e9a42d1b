"""`partita fit --report`: a fit's explanation, evidence and alternatives as one HTML page."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from partita.cli.fit_alternatives import SHORT_KEYWORD_COUNT, Segmentation
from partita.cli.fit_summary import FitSummary, format_headline
from partita.interpretation.contrasts import FeatureContrasts
from partita.interpretation.evidence_table import build_evidence_rows, explain_evidence
from partita.interpretation.explanation import Explanation
from partita.interpretation.fit_plot import render_scatter_plot
from partita.interpretation.profiles import ClusterProfile, build_profiles
from partita.interpretation.separation import measure_separation
from partita.interpretation.stability import Stability
from partita.interpretation.topics import has_only_texts
from partita.report.markup import render_page
from partita.storage.outputs import write_atomically
from partita.tables.scaling_summary import describe_scaling
from partita_core.scaled_table import ScaledTable

_TRAITS_PER_CLUSTER = 2


class _Card(NamedTuple):
    """A segmentation as the page shows it beside the others."""

    segmentation: Segmentation
    profiles: list[ClusterProfile]
    picture: bytes
    keywords: dict[Any, list[str]]


def _build_card(segmentation: Segmentation, scaled: ScaledTable) -> _Card:
    fit = segmentation.run.fit
    contrasts = FeatureContrasts(scaled.table, fit.labels, fit.model.cluster_ids.tolist())
    trait_count = 0 if has_only_texts(fit.model) else _TRAITS_PER_CLUSTER
    return _Card(
        segmentation,
        build_profiles(contrasts, trait_count, list(segmentation.sizes)),
        render_scatter_plot(scaled, fit, is_thumbnail=True),
        segmentation.get_keywords(SHORT_KEYWORD_COUNT),
    )


def write_report(
    path: Path,
    dataset: str,
    summary: FitSummary,
    explanation: Explanation,
    stability: Stability | None,
    alternatives: list[Segmentation],
    neighbors: list[Segmentation],
) -> None:
    """Write the page. The first of `alternatives` is the fit that the others derive from."""
    run, scaled = summary.run, summary.scaled
    separation = (
        stability.separation
        if stability
        else measure_separation(run.method, scaled, run.fit.labels)
    )
    evidence, given_k = run.evidence or separation.evidence, None if run.evidence else run.k
    cards = [_build_card(segmentation, scaled) for segmentation in alternatives]
    cards_by_k = [cards[0], *(_build_card(segmentation, scaled) for segmentation in neighbors)]
    page = render_page(
        "fit.html",
        dataset=dataset,
        run=run,
        summary=explanation.summary or f"{separation.description}, and stability was not measured.",
        lines=[format_headline(summary), *run.warnings],
        picture=render_scatter_plot(scaled, run.fit),
        # The page's first sentence says the same.
        explanation=replace(explanation, summary=None, warning=None),
        evidence=evidence,
        evidence_rows=build_evidence_rows(evidence, given_k),
        evidence_notes=explain_evidence(evidence),
        alternatives=cards,
        neighbors=sorted(cards_by_k, key=lambda card: len(card.profiles)),
        notes=[*scaled.table.notes, *describe_scaling(scaled)],
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, "utf-8")
