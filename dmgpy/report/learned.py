"""The chapter on a learned graph, from its run's summary."""

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report import chapter
from dmgpy.report.chapter import Block, Chapter, Source, Summary
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED
from dmgpy.tables import MOST_ROWS, Table, error_text, first_rows, fixed

MOST_CANDIDATES = 30


def learn_chapter(summary: Summary, source: Source | None) -> Chapter:
    shares, chosen = summary["edges"], dict(zip(summary["graph"], summary["graph_edges"], strict=True))
    ends = (
        [(e["source"], e["target"]) for e in chosen.values() if e["arrow"] == own] for own in (DIRECTED, BIDIRECTED)
    )
    graph, what = MixedGraph(summary["variables"], *ends), "support" if summary["kind"] == "mixed" else "probability"
    unsure = [name for name, edge in chosen.items() if edge.get("alike")]
    caption = f"The chosen graph, with each edge's {what}."
    caption += " A dashed edge is of another kind or direction in graphs that score alike." * bool(unsure)

    def table(title: str, names: list[str], most: int) -> list[Block]:
        rows = [
            [
                n,
                " or ".join(chosen.get(n, {}).get("alike") or ()),
                fixed(shares[n]),
                error_text(summary["edges_mcse"][n]),
            ]
            for n in names[:most]
        ]
        header = ["", "scores alike as" * any(row[1] for row in rows), what, "MC error" * any(row[3] for row in rows)]
        return [Table(title, header, rows, first_rows(len(names), most, "the run's JSON has them all"), 2)] * bool(rows)

    options = {"kind": summary["kind"], **summary["options"], "ignore": summary["skipped"] or None}
    others = sorted((name for name in shares if name not in chosen), key=lambda name: -shares[name])
    sections = {
        "Graph": [chapter.diagram(graph, caption, {name: fixed(shares[name], 2) for name in chosen}, unsure)],
        "Edges": table("Chosen", list(chosen), MOST_ROWS) + table("Left out, likeliest first", others, MOST_CANDIDATES),
        "Repeating the run": chapter.repeating("learn", summary, source, options),
    }
    verdict = {True: ": converged", False: ": NOT CONVERGED", None: ""}[summary["converged"]]
    facts = chapter.column_facts(summary) | {"Search": f"{summary['kind']} graphs, seed {summary['seed']}{verdict}"}
    return Chapter("learn", "Learned graph", facts, summary["warnings"], sections)
