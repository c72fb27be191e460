"""The chapter on a mixed graph model's posterior."""

from collections.abc import Iterator

import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.analysis import assess, effects
from dmgpy.mixed.evidence.sensitivity import sensitivity
from dmgpy.mixed.kernels.density import THRESHOLD_VARIANCE
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.report import chapter
from dmgpy.report.chapter import Block, Chapter, Figure, Source, Summary
from dmgpy.report.plots import residual_plot
from dmgpy.report.tables import (
    MOST_ROWS,
    Table,
    effects_table,
    error_text,
    estimates_table,
    first_rows,
    fit_tables,
    fixed,
    number,
)

MOST_MAPPED, MOST_EFFECTS, MOST_SENSITIVE, MOST_AMONG_COVARIATES = 70, 60, 10, 3
_HEADINGS = {
    "coefficient": "Coefficients",
    "covariance": "Error covariances",
    "variance": "Error variances",
    "intercept": "Intercepts",
}


def mixed_chapter(posterior: Posterior, summary: Summary, source: Source | None, raw: bool = False) -> Chapter:
    """`summary` is the run's, as `gibbs --json` prints it. The diagram is standardised, unless `raw`."""
    problem, parameters, level = posterior.problem, summary["parameters"], summary["level"]
    hidden = set() if problem.specification.degrees else set(problem.unidentified)
    edges = [p for p in problem.specification.of_kind("coefficient", "covariance") if p.name not in hidden]
    bounds = {
        p.name: [parameters[p.name][f"standardized{end}"] for end in ("", "_lower", "_upper")]
        for p in sorted(edges, key=lambda p: p.kind)
        if p.value != 0
    }
    warnings = list(summary["warnings"])
    numbers, length = chapter.length_arguments(summary["length"])
    options = {**summary.get("options", {}), **length, "level": level}
    sections = {
        "Path diagram": [_diagram(problem, summary, hidden, raw)],
        "Fit": list(_fit(posterior, level, warnings)),
        "Estimates": [*_estimates(problem, summary, hidden), *chapter.intervals(bounds, "standardised", level)],
        "Indirect effects": list(_effects(posterior, level, warnings)),
        "Convergence": chapter.traces(parameters, posterior.run.draws),
        "Priors": [*_sensitivity(posterior), *_priors(problem)],
        "Repeating the run": chapter.repeating("gibbs", summary, source, options, numbers),
    }
    return Chapter("gibbs", "Mixed graph model", _facts(posterior, summary), warnings, sections)


def _facts(posterior: Posterior, summary: Summary) -> dict[str, str]:
    specification, sample, markers = posterior.problem.specification, posterior.problem.sample, summary["markers"]
    facts = chapter.column_facts(summary, "observed")
    facts["Rows"] += ", as a covariance matrix" * (sample.values is None)
    facts["Rows"] += f", with {sample.n_missing:,} missing cells" * bool(sample.n_missing)
    facts |= {
        "Ordinal": listing((f"{name} ({' < '.join(levels)})" for name, levels in sample.levels.items()), 100),
        "Dummies": listing(f"{name} (against {own[0]})" for name, own in specification.covariates.levels.items()),
        "Latents": listing((n + f" (marker {markers.get(n)})" * (n in markers) for n in specification.latent), 100),
        "Prior": summary["prior"],
        "Run": chapter.run_facts(summary, posterior.run.draws),
    }
    if test := summary["predictive_loglik"]:
        total, error = fixed(test["sum"]), error_text(test["mcse"])
        facts["Test"] = f"predictive log-likelihood of {test['rows']:,} rows: {total} (Monte Carlo error {error})"
    return facts


def _diagram(problem: Problem, summary: Summary, hidden: set[str], raw: bool) -> Block:
    specification, parameters, graph = problem.specification, summary["parameters"], problem.specification.graph
    edges = [p.name for p in specification.of_kind("coefficient", "covariance")]
    means = {name: parameters[name]["mean" if raw else "standardized"] for name in edges}
    labels = {name: chapter.short(mean if raw or mean is None else round(mean, 2)) for name, mean in means.items()}
    labels |= dict.fromkeys(hidden.intersection(edges), "?")
    for name in graph.vertices:
        parents, variance = graph.parents(name), specification.variance(name).name
        is_indicator = (
            name in specification.observed and not graph.children(name) and {*parents} <= {*specification.latent}
        )
        if parents and not is_indicator and variance not in hidden:
            labels[variance] = "R² " + chapter.short(round(1 - parameters[variance]["standardized"], 2))
    dashed = [name for name in edges if chapter.holds_zero(parameters[name])]
    caption = "Posterior means in the data's units." if raw else "Standardised posterior means."
    caption += " A two-headed arrow has the errors' correlation." * bool(graph.bidirected.edges and not raw)
    caption += f" An edge is dashed where its {100 * summary['level']:g}% interval holds 0." * bool(dashed)
    caption += " The data cannot determine one marked ?." * bool(hidden.intersection(edges))
    covariates = {name for name in specification.observed if graph.children(name) and not graph.parents(name)}
    drawn = [edge for edge in graph.bidirected.edges if not covariates.issuperset(edge)]
    if len(graph.bidirected.edges) - len(drawn) > MOST_AMONG_COVARIATES:
        graph = MixedGraph(graph.vertices, graph.directed.edges, drawn)
        caption += " The covariances among the covariates are not drawn."
    return chapter.diagram(graph, caption, labels, dashed, specification.latent)


def _estimates(problem: Problem, summary: Summary, hidden: set[str]) -> Iterator[Table]:
    specification, has_means = problem.specification, problem.sample.values is not None
    groups = {
        heading: [
            p.name for p in specification.of_kind(kind) if kind != "intercept" or (has_means and not p.by_default)
        ]
        for kind, heading in _HEADINGS.items()
    }
    groups["Thresholds"] = [name for own in problem.thresholds.values() for name in own]
    groups["Defined"] = [definition.name for definition in specification.definitions]
    for heading, names in groups.items():
        rows = {name: summary["parameters"][name] for name in names if name not in hidden}
        note = f"Not identified: {listing(n for n in names if n in hidden)}." * (len(rows) < len(names))
        if names:
            yield estimates_table(heading, rows, summary["level"], note)


def _fit(posterior: Posterior, level: float, warnings: list[str]) -> Iterator[Block]:
    try:
        result = assess(posterior, level=level)
    except InputError as error:
        yield f"Not shown: {error}"
        return
    warnings += result.warnings
    yield from fit_tables(result)
    if len(result.residuals) > 1 and len(result.observed) <= MOST_MAPPED:
        caption = "Residual correlations: blue where the data's is above the model's, and red where it is below."
        yield Figure("residuals", residual_plot(result.residual_correlations), caption)


def _effects(posterior: Posterior, level: float, warnings: list[str]) -> Iterator[Block]:
    directed = posterior.problem.specification.graph.directed
    if sources := [name for name in directed if any(directed.succ[child] for child in directed.succ[name])]:
        result = effects(posterior, sources[:MOST_EFFECTS], level=level)
        table = effects_table(result, MOST_EFFECTS, "dmgpy effects gives them all", indirect_only=True)
        warnings += result.warnings * bool(table.rows)
        yield from [table] * bool(table.rows)


def _sensitivity(posterior: Posterior) -> Iterator[Block]:
    if len(posterior.values) < 32 or (table := sensitivity(posterior)).empty:
        return
    order = np.lexsort([-table["shift"].abs(), table["diagnosis"] == ""])
    shown = table.iloc[order[: min(MOST_ROWS, max(MOST_SENSITIVE, (table["diagnosis"] != "").sum()))]]
    rows = [
        [
            name,
            row["diagnosis"],
            *(f for key in ("shift", "share") for f in (fixed(row[key], 2), error_text(row[f"{key}_mcse"]))),
        ]
        for name, row in shown.to_dict("index").items()
    ]
    note = (
        "By power scaling. The shift is how far the prior moves the mean, in posterior standard deviations; the share "
        "is the prior's part of the posterior precision."
    )
    yield Table("Where the prior matters most", ["", "", "shift", "MC error", "share", "MC error"], rows, note, 2)


def _priors(problem: Problem) -> Iterator[Block]:
    """Parameters with the same prior share a row."""
    prior, gaussians = problem.prior, dict[tuple[str, ...], list[str]]()
    for parameter, own in prior.gaussians.items():
        if parameter.kind != "intercept" or problem.sample.values is not None:
            figures = "of the centred variables" * own.centred, f"{own.mean:.6g}", number(own.variance**0.5)
            gaussians.setdefault(figures, []).append(parameter.name)
    if problem.thresholds:
        gaussians["in order", "0", number(THRESHOLD_VARIANCE**0.5)] = ["thresholds"]
    rows = [[listing(names, 200), *figures] for figures, names in gaussians.items()]
    more = first_rows(len(rows), MOST_ROWS, "dmgpy check prints them all")
    yield Table("Gaussian priors", ["", "", "mean", "sd"], rows[:MOST_ROWS], more, n_labels=2)
    rows = [
        [name, str(k), f"{district.a:g}", *(["", number(prior.scales[name])] if np.isnan(u) else [f"{u:.6g}", ""])]
        for k, district in enumerate(prior.districts, 1)
        for name, u in zip(district.vertices, district.u.diagonal(), strict=True)
    ]
    note = (
        "On each district, V has a density in proportion to |V|^(-a/2) exp(-tr(V^-1 U) / 2). An entry of U that is not "
        "given has an exponential prior, whose mean is (a - 2 - the number of spouses) times the scale squared."
    )
    yield Table(
        "Priors of the error variances and covariances", ["", "district", "a", "U", "scale"], rows[:MOST_ROWS], note
    )
