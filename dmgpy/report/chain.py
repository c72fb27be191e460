"""The chapters on a chain graph and on a design, from their summaries."""

import numpy as np

from dmgpy.chain.experiments.results import design_facts, design_tables, runs_table
from dmgpy.chain.tables import fit_facts, fit_tables
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report import chapter
from dmgpy.report.chapter import Block, Chapter, Listing, Source
from dmgpy.report.repeating import length_arguments, repeating
from dmgpy.results import Summary
from dmgpy.syntax.statements import INTERCEPT
from dmgpy.tables import MOST_ROWS

MOST_LABELLED = 15
"""A diagram of more edges shows their sizes by width alone."""

Edges = dict[tuple[str, str], float]


def chain_chapter(summary: Summary, draws: np.ndarray | None, source: Source | None) -> Chapter:
    """`draws` has the shape (chain, draw, quantity)."""
    responses, settings, parameters = summary["responses"], summary["options"], summary.get("parameters", {})
    estimates: list[Block] = [*fit_tables(summary, MOST_ROWS)]
    for name, what, pairs in zip(
        ("intervals", "effects"), ("partial correlation", "direct effect"), _pairs(summary), strict=True
    ):
        rows = {key.removesuffix(" (partial)"): parameters[key] for key in pairs if parameters}
        bounds = {key: [row["mean"], row["lower"], row["upper"]] for key, row in rows.items()}
        estimates += chapter.intervals(bounds, what, settings.get("level", 0.95), name)

    prior = summary["prior"]
    options = {
        "predictors": summary["coding"]["columns"] or None,
        "responses": responses + [settings["log_ratio"]] if settings.get("log_ratio") else responses,
    }
    options |= {key: value for key, value in settings.items() if key not in ("intercept", "zeros", "ess")}
    options |= length_arguments(settings)[1] | {"prior": prior["kind"], "mode_only": draws is None}
    options |= {
        "no_intercept": INTERCEPT not in summary["predictors"],
        "zero": tuple(settings.get("zeros") or ()) or None,
    }
    options |= {"fdr": None if settings.get("fdr") == 0.05 else settings.get("fdr")}
    options |= {"chains": None if summary.get("chains") == 4 else summary.get("chains")}
    sections = {
        "Graph": [_network(summary)],
        "Estimates": estimates,
        "Convergence": chapter.traces(parameters, draws),
        "Repeating the run": repeating("chain fit", summary, source, options),
    }
    facts = fit_facts(summary, 0 if draws is None else draws.shape[1])
    return Chapter("chain", "Chain graph", facts, summary["warnings"], sections)


def design_chapter(summary: Summary) -> Chapter:
    runs: list[Block] = [runs_table(summary).head(MOST_ROWS, "the sheet has them all")]
    if command := summary.get("fit_command"):
        runs.append(Listing("Fill in the sheet, and run this where the design was made", command))
    sections: dict[str, list[Block]] = {"Runs": runs, "What the design gains": [*design_tables(summary)]}
    return Chapter("chain-design", "Design", design_facts(summary), summary["warnings"], sections)


def _pairs(summary: Summary) -> tuple[dict[str, tuple[str, str]], dict[str, tuple[str, str]]]:
    """The ends of each possible link and direct effect, by the name of its parameter."""
    responses = summary["responses"]
    links = {f"{a} -- {b} (partial)": (a, b) for k, a in enumerate(responses) for b in responses[k + 1 :]}
    return links, {f"{x} -> {y}": (x, y) for y in responses for x in summary["predictors"] if x != INTERCEPT}


def _network(summary: Summary) -> Block:
    """The responses, with the discoveries among them and the predictors that have any."""
    links, arrows, caption = _discovered(summary) if "discoveries" in summary else _untested(summary)
    ends = [*(x for x, _ in arrows), *summary["responses"], *(b for _, b in [*links, *arrows])]
    values = {f"{a} <-> {b}": value for (a, b), value in links.items()}
    values |= {f"{x} -> {y}": value for (x, y), value in arrows.items()}
    labels = {name: chapter.short(value) for name, value in values.items()} if len(values) <= MOST_LABELLED else {}
    caption += " A line is a link and an arrow a direct effect: blue if positive, and red if negative."
    graph = MixedGraph(list(dict.fromkeys(ends)), list(arrows), list(links))
    return chapter.diagram(graph, caption, labels, (), undirected=True, weights=values)


def _discovered(summary: Summary) -> tuple[Edges, Edges, str]:
    links, arrows = (
        {(row["a"], row["b"]): row["partial"] for row in summary["discoveries"][family]["found"].values()}
        for family in ("links", "effects")
    )
    beyond = " beyond closure" if summary["options"]["log_ratio"] else ""
    rate = f"{100 * summary['options']['fdr']:g}%"
    return links, arrows, f"What the rows show{beyond} at a false discovery rate of {rate}, with partial correlations."


def _untested(summary: Summary) -> tuple[Edges, Edges, str]:
    """For a run that was saved without tests, the estimates whose intervals exclude 0."""
    rows = {name: row for name, row in summary.get("parameters", {}).items() if row["lower"] > 0 or row["upper"] < 0}
    links, arrows = (
        {pair: rows[name]["mean"] for name, pair in pairs.items() if name in rows} for pairs in _pairs(summary)
    )
    caption = "Posterior means whose intervals exclude 0. To control false discoveries, run `dmgpy chain fit` again."
    return links, arrows, caption
