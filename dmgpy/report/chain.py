"""The chapter on a chain graph, from its run's summary."""

import numpy as np

from dmgpy.chain.tables import fit_facts, mode_tables, posterior_tables
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report import chapter
from dmgpy.report.chapter import Block, Chapter, Source, Summary
from dmgpy.syntax.statements import INTERCEPT
from dmgpy.tables import MOST_ROWS


def chain_chapter(summary: Summary, draws: np.ndarray | None, source: Source | None) -> Chapter:
    """`draws` has the shape (chain, draw, quantity)."""
    responses, settings = summary["responses"], summary.get("options", {})
    predictors, level = [name for name in summary["predictors"] if name != INTERCEPT], settings.get("level", 0.95)
    links = {f"{a} -- {b} (partial)": (a, b) for k, a in enumerate(responses) for b in responses[k + 1 :]}
    arrows = {f"{x} -> {y}": (x, y) for y in responses for x in predictors}
    if parameters := summary.get("parameters"):
        links = {(n if n in parameters else f"{b} -- {a} (partial)"): (a, b) for n, (a, b) in links.items()}
        estimates: list[Block] = [*posterior_tables(parameters, level, MOST_ROWS)]
        shown = {n: row["mean"] for n, row in parameters.items() if row["lower"] > 0 or row["upper"] < 0}
        caption = f"Posterior means, where the {100 * level:g}% interval excludes 0."
    else:
        mode = summary["map"]
        shown = {name: mode["partial_correlations"][a][b] for name, (a, b) in links.items()}
        shown |= {name: mode["direct_effects"][x][y] for name, (x, y) in arrows.items()}
        estimates = [*mode_tables(mode, MOST_ROWS)]
        caption = "The joint mode."
    graph = MixedGraph(summary["variables"], *([edges[n] for n in edges if shown.get(n)] for edges in (arrows, links)))
    labels = {name: chapter.short(shown[name]) for name in arrows if name in shown}
    labels |= {f"{a} <-> {b}": chapter.short(shown[name]) for name, (a, b) in links.items() if name in shown}
    caption += " An arrow has a direct effect, and a line has a partial correlation."
    for name, what, edges in [("intervals", "partial correlation", links), ("effects", "direct effect", arrows)]:
        if parameters:
            bounds = {
                n.removesuffix(" (partial)"): [parameters[n][k] for k in ("mean", "lower", "upper")] for n in edges
            }
            estimates += chapter.intervals(bounds, what, level, name)

    prior = summary["prior"]
    options = {
        "predictors": summary["coding"]["columns"],
        "responses": responses + [settings["log_ratio"]] if settings.get("log_ratio") else responses,
    }
    options |= {key: value for key, value in settings.items() if key not in ("intercept", "zeros", "ess")}
    options |= chapter.length_arguments(settings)[1] | {"prior": prior["kind"], "mode_only": draws is None}
    options |= {
        "no_intercept": INTERCEPT not in summary["predictors"],
        "zero": tuple(settings.get("zeros") or ()) or None,
    }
    options |= {"chains": None if summary.get("chains") == 4 else summary.get("chains")}
    sections = {
        "Graph": [chapter.diagram(graph, caption, labels, (), undirected=True)],
        "Estimates": estimates,
        "Convergence": chapter.traces(parameters or {}, draws),
        "Repeating the run": chapter.repeating("chain fit", summary, source, options),
    }
    facts = fit_facts(summary, 0 if draws is None else draws.shape[1])
    return Chapter("chain", "Chain graph", facts, summary["warnings"], sections)
