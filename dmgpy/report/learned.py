"""The chapter on a learned graph, from its run's summary."""

from collections.abc import Sequence

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.learning.results import LearnedGraph, edge_tables, learned_facts
from dmgpy.report import chapter
from dmgpy.report.chapter import Block, Chapter, Source
from dmgpy.report.diagram import path_diagram
from dmgpy.report.repeating import repeating
from dmgpy.report.svg import Svg
from dmgpy.results import Summary
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED
from dmgpy.tables import MOST_ROWS

SURE = 0.9


def learned_diagram(result: LearnedGraph) -> Svg:
    labels, dashed = _edge_styles(result.chosen.to_dict("index"))
    return path_diagram(result.graph, labels=labels, dashed=dashed)


def _edge_styles(chosen: Summary) -> tuple[dict[str, str], list[str]]:
    """Each chosen edge's label, and those to dash: the unsure ones, and those whose kind or direction is open."""
    labels, dashed = {}, []
    for name, edge in chosen.items():
        is_open = bool(set(edge.get("alike", ())) - {"absent"})
        sureness = edge.get("adjacency", edge["probability"])
        labels[name] = f"{sureness:.2f} ?" if is_open else f"{sureness:.2f}"
        if is_open or sureness < SURE:
            dashed.append(name)
    return labels, dashed


def learn_chapter(summary: Summary, source: Source | None) -> Chapter:
    chosen = dict(zip(summary["graph"], summary["graph_edges"], strict=True))
    directed, bidirected = (
        [(edge["source"], edge["target"]) for edge in chosen.values() if edge["arrow"] == arrow]
        for arrow in (DIRECTED, BIDIRECTED)
    )
    graph, (labels, dashed) = MixedGraph(summary["variables"], directed, bidirected), _edge_styles(chosen)
    caption = f"The chosen graph, with each edge's {'probability' if summary['kind'] == 'bidirected' else 'support'}."
    if summary.get("factors"):
        caption += " The common factors, which bear on every variable, are not drawn."
    if dashed:
        caption += f" An edge is dashed if that is under {SURE}, or if its kind or direction is open, which adds a ?."
    options = {"kind": summary["kind"], **summary["options"], "ignore": summary["skipped"] or None}
    sections: dict[str, Sequence[Block]] = {
        "Graph": [chapter.diagram(graph, caption, labels, dashed)],
        "Edges": edge_tables(summary, MOST_ROWS),
        "Repeating the run": repeating("learn", summary, source, options),
    }
    facts = learned_facts(summary, chapter.MOST_NAMES)
    return Chapter("learn", "Learned graph", facts, summary["warnings"], sections)
