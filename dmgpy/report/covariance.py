"""The chapter on a covariance graph, from its run's summary."""

import math
from collections.abc import Sequence

import numpy as np

from dmgpy.covariance.results import fit_facts, parameter_table
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report import chapter
from dmgpy.report.chapter import Block, Chapter, Source
from dmgpy.report.repeating import length_arguments, repeating
from dmgpy.results import Summary
from dmgpy.tables import MOST_ROWS, Table, number


def covariance_chapter(summary: Summary, draws: np.ndarray | None, source: Source | None, raw: bool = False) -> Chapter:
    """`draws` has the shape (chain, draw, quantity)."""
    parameters, estimate, settings = summary["parameters"], summary["estimate"], summary["options"]
    level, position = settings.get("level", 0.95), {name: k for k, name in enumerate(parameters)}
    ends = [(a, b) if f"{a} <-> {b}" in parameters else (b, a) for a, b in summary["edges"]]
    labels, bounds = {}, {}
    for a, b in ends:
        name = f"{a} <-> {b}"
        correlation = estimate[a][b] / math.sqrt(estimate[a][a] * estimate[b][b])
        labels[name] = chapter.short(estimate[a][b] if raw else round(correlation, 2))
        if draws is not None:
            covariances, first, second = (draws[:, :, position[key]] for key in (name, f"{a} <-> {a}", f"{b} <-> {b}"))
            correlations = covariances / np.sqrt(first * second)
            bounds[name] = [correlations.mean(), *np.quantile(correlations, [(1 - level) / 2, (1 + level) / 2])]
    dashed = [name for name in labels if chapter.holds_zero(parameters[name])]
    caption = f"The estimate's {'covariances' if raw else 'correlations'}."
    if dashed:
        caption += f" An edge is dashed where its {100 * level:g}% credible interval holds 0."

    priors: list[Block] = []
    if prior := summary["prior"]:
        rows = [[name, number(prior["scale"][name]), number(prior["alpha"][name])] for name in summary["order"]]
        note = f"{settings['prior']}, with c = {settings['c']:.4g} and tau = {settings['tau']:.4g}."
        priors = [Table("Scales and shapes, in the order of elimination", ["", "U", "alpha"], rows[:MOST_ROWS], note)]
    sections: dict[str, Sequence[Block]] = {
        "Graph": [chapter.diagram(MixedGraph(summary["variables"], [], ends), caption, labels, dashed)],
        "Estimates": [
            parameter_table(summary, MOST_ROWS),
            *chapter.intervals(bounds, "correlation", level),
        ],
        "Convergence": chapter.traces(parameters, draws),
        "Priors": priors,
        "Repeating the run": _repeating_covariance(summary, draws is not None, source),
    }
    facts = fit_facts(summary, chapter.MOST_NAMES)
    return Chapter("covariance", "Covariance graph", facts, summary["warnings"], sections)


def _repeating_covariance(summary: Summary, sampled: bool, source: Source | None) -> list[Block]:
    settings = summary["options"]
    numbers, options = length_arguments(settings)
    options |= {key: settings.get(key) for key in ("n", "estimator", "restarts", "shrink", "level")}
    options |= {"ignore": summary["skipped"] or None, "order": summary["order"]}
    if summary["prior"]:
        options |= {"draws": sampled, "no_draws": not sampled}
        options |= {"marginal_likelihood": bool(summary["standard_error"])}
        if settings["prior"] != "default":
            options["scale"], options["alpha"] = settings["prior"].split(", ")
        elif "scale" not in settings:  # a run that does not record its default's scale had the diagonal one
            options["scale"], options["alpha"] = f"diagonal:{settings['tau']!r}", f"alpha2:{settings['c']!r}"
    return repeating("covariance fit", summary, source, options, numbers)
