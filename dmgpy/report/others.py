"""The chapters on a covariance graph, a chain graph and a learned graph, each made from its run's summary."""

import math
from collections.abc import Sequence

import numpy as np

from dmgpy.errors import listing
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report import chapter
from dmgpy.report.chapter import Block, Chapter, Source, Summary
from dmgpy.report.tables import MOST_ROWS, Table, error_text, estimates_table, first_rows, fixed, number
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT

MOST_CANDIDATES = 30
_CHAIN_TABLES = {"R": "Partial correlations", "D": "Direct effects", "M": "Marginal effects", "P": "Precision matrix"}


def covariance_chapter(summary: Summary, draws: np.ndarray | None, source: Source | None, raw: bool = False) -> Chapter:
    """`draws` has the shape (chain, draw, quantity), here and below."""
    from dmgpy.covariance.estimators import ESTIMATORS

    parameters, estimate, settings = summary["parameters"], summary["estimate"], summary["options"]
    level, position = settings.get("level", 0.95), {name: k for k, name in enumerate(parameters)}
    ends = [(a, b) if f"{a} <-> {b}" in parameters else (b, a) for a, b in summary["edges"]]
    labels, bounds = {}, {}
    for a, b in ends:
        name = f"{a} <-> {b}"
        correlation = estimate[a][b] / math.sqrt(estimate[a][a] * estimate[b][b])
        labels[name] = chapter.short(estimate[a][b] if raw else round(correlation, 2))
        if draws is not None:
            own, first, second = (draws[:, :, position[key]] for key in (name, f"{a} <-> {a}", f"{b} <-> {b}"))
            own = own / np.sqrt(first * second)
            bounds[name] = [own.mean(), *np.quantile(own, [(1 - level) / 2, (1 + level) / 2])]
    dashed = [name for name in labels if chapter.holds_zero(parameters[name])]
    caption = f"The estimate's {'covariances' if raw else 'correlations'}."
    caption += f" An edge is dashed where its {100 * level:g}% interval holds 0." * bool(dashed)

    fit = []
    if summary["df"] and summary["deviance"] is not None:
        fit += [["Deviance at maximum likelihood", fixed(summary["deviance"], 2), ""]]
        fit += [["Degrees of freedom", str(summary["df"]), ""], ["p-value", f"{summary['p_value']:.2g}", ""]]
    if summary["log_marginal_likelihood"] is not None:
        fit += [
            [
                "Log marginal likelihood",
                fixed(summary["log_marginal_likelihood"]),
                error_text(summary["standard_error"]),
            ]
        ]
    priors: list[Block] = []
    if prior := summary["prior"]:
        rows = [[name, number(prior["scale"][name]), number(prior["alpha"][name])] for name in summary["order"]]
        note = f"{settings['prior']}, with c = {settings['c']:.4g} and tau = {settings['tau']:.4g}."
        priors = [Table("Scales and shapes, in the order of elimination", ["", "U", "alpha"], rows[:MOST_ROWS], note)]
    sections: dict[str, Sequence[Block]] = {
        "Graph": [chapter.diagram(MixedGraph(summary["variables"], [], ends), caption, labels, dashed)],
        "Estimates": [
            estimates_table("Variances and covariances", parameters, level),
            *chapter.intervals(bounds, "correlation", level),
        ],
        "Fit": [Table("Against the complete graph", ["", "value", "MC error"], fit)] * bool(fit),
        "Convergence": chapter.traces(parameters, draws),
        "Priors": priors,
        "Repeating the run": _repeating_covariance(summary, draws is not None, source),
    }
    facts = {"Estimate": f"{ESTIMATORS[settings['estimator']]} ({summary['method']})"}
    facts = chapter.column_facts(summary) | facts | {"Run": chapter.run_facts(summary, draws)}
    return Chapter("covariance", "Covariance graph", facts, summary["warnings"], sections)


def _repeating_covariance(summary: Summary, sampled: bool, source: Source | None) -> list[Block]:
    settings = summary["options"]
    numbers, options = chapter.length_arguments(settings)
    options |= {key: settings.get(key) for key in ("n", "estimator", "restarts", "shrink", "level")}
    options |= {"ignore": summary["skipped"] or None, "order": summary["order"]}
    if summary["prior"]:
        options |= {"draws": sampled, "no_draws": not sampled}
        options |= {"marginal_likelihood": bool(summary["standard_error"])}
        options |= (
            {}
            if settings["prior"] == "default"
            else dict(zip(("scale", "alpha"), settings["prior"].split(", "), strict=False))
        )
    return chapter.repeating("covariance fit", summary, source, options, numbers)


def chain_chapter(summary: Summary, draws: np.ndarray | None, source: Source | None) -> Chapter:
    responses, settings = summary["responses"], summary.get("options", {})
    predictors, level = [name for name in summary["predictors"] if name != INTERCEPT], settings.get("level", 0.95)
    links = {f"{a} -- {b} (partial)": (a, b) for k, a in enumerate(responses) for b in responses[k + 1 :]}
    arrows = {f"{x} -> {y}": (x, y) for y in responses for x in predictors}
    if parameters := summary.get("parameters"):
        links = {(n if n in parameters else f"{b} -- {a} (partial)"): (a, b) for n, (a, b) in links.items()}
        groups = {
            title: {name: row for name, row in parameters.items() if row["column"].split(".")[1] == letter}
            for letter, title in _CHAIN_TABLES.items()
        }
        shown = {n: row["mean"] for n, row in parameters.items() if row["lower"] > 0 or row["upper"] < 0}
        caption = f"Posterior means, where the {100 * level:g}% interval excludes 0."
    else:
        mode = summary["map"]
        shown = {name: mode["partial_correlations"][a][b] for name, (a, b) in links.items()}
        shown |= {name: mode["direct_effects"][x][y] for name, (x, y) in arrows.items()}
        groups = {
            _CHAIN_TABLES[key]: {n: {"estimate": shown[n]} for n in own} for key, own in (("R", links), ("D", arrows))
        }
        caption = "The joint mode."
    graph = MixedGraph(summary["variables"], *([own[n] for n in own if shown.get(n)] for own in (arrows, links)))
    labels = {name: chapter.short(shown[name]) for name in arrows if name in shown}
    labels |= {f"{a} <-> {b}": chapter.short(shown[name]) for name, (a, b) in links.items() if name in shown}
    caption += " An arrow has a direct effect, and a line has a partial correlation."
    estimates: list[Block] = [estimates_table(title, own, level) for title, own in groups.items() if own]
    for name, what, own in [("intervals", "partial correlation", links), ("effects", "direct effect", arrows)]:
        if parameters:
            bounds = {n.removesuffix(" (partial)"): [parameters[n][k] for k in ("mean", "lower", "upper")] for n in own}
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
    facts = {
        "Rows": f"{summary['n']:,}",
        "Predictors": listing(predictors, 100),
        "Responses": listing(responses, 100),
        "Prior": prior["kind"] + (f", df {prior['df']:g}" if prior["df"] is not None else ""),
        "Run": chapter.run_facts(summary, draws),
    }
    return Chapter("chain", "Chain graph", facts, summary["warnings"], sections)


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
