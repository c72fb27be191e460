"""The chapter on a mixed graph model's posterior."""

from collections.abc import Iterator
from dataclasses import replace

from dmgpy.errors import InputError
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.analysis import assess, effects
from dmgpy.mixed.analysis.paths import Paths
from dmgpy.mixed.estimates import parameter_tables, sections
from dmgpy.mixed.held_out import describe_test
from dmgpy.mixed.intraclass import intraclass_tables
from dmgpy.mixed.model.blocks import Block as ModelBlock
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.report import chapter
from dmgpy.report.chapter import Block, Chapter, Figure, Source
from dmgpy.report.diagram import PathDiagram, diagram_panels, path_diagram
from dmgpy.report.evidence import evidence_table, prior_tables, sensitivity_tables
from dmgpy.report.methods import descriptives, methods
from dmgpy.report.moderation import moderation_plot
from dmgpy.report.plots import residual_plot
from dmgpy.report.repeating import length_arguments, repeating
from dmgpy.results import Summary
from dmgpy.tables import MOST_ROWS

MOST_MAPPED, MOST_EFFECTS, MOST_AMONG_COVARIATES = 70, 60, 3
MOST_PANELS = 6


def mixed_chapter(posterior: Posterior, summary: Summary, source: Source | None, raw: bool = False) -> Chapter:
    """`summary` is the run's, as `gibbs --json` prints it. The diagram is standardised, unless `raw`."""
    problem, parameters, level = posterior.problem, summary["parameters"], summary["level"]
    hidden = set(problem.undetermined)
    edges = [p for p in problem.specification.of_kind("coefficient", "covariance") if p.name not in hidden]
    edges = [p for p in edges if p.name not in problem.specification.auxiliary]
    bounds = {
        p.name: [parameters[p.name][f"standardized{end}"] for end in ("", "_lower", "_upper")]
        for p in sorted(edges, key=lambda p: p.kind)
        if p.value != 0
    }
    warnings = list(summary["warnings"])
    numbers, length = length_arguments(summary["length"])
    options = {**summary.get("options", {}), **length, "level": level}
    estimates = parameter_tables(sections(problem, parameters, hidden), level, most=MOST_ROWS)
    parts: dict[str, list[Block]] = {
        "Path diagram": [_diagram(problem, summary, hidden, raw)],
        "Fit": _or_why(_fit(posterior, level, warnings)),
        "Estimates": [
            *estimates,
            *intraclass_tables(posterior.icc, level),
            *posterior.robust_tables(level),
            *chapter.intervals(bounds, "standardised", level),
        ],
        "Indirect effects": _or_why(_effects(posterior, level, warnings)),
        "Moderation": _or_why(_moderation(posterior, level)),
        "Evidence": [evidence_table(posterior, warnings)],
        "Convergence": chapter.traces(parameters, posterior.run.draws),
        "Descriptives": list(descriptives(problem)),
        "Methods": [methods(posterior, summary)],
        "Priors": [*sensitivity_tables(posterior), *prior_tables(problem)],
        "Repeating the run": repeating("gibbs", summary, source, options, numbers),
    }
    facts = problem.facts() | {"Run": chapter.run_facts(summary, posterior.run.draws)}
    facts["Test"] = describe_test(summary["predictive_loglik"])
    return Chapter("gibbs", "Mixed graph model", facts, warnings, parts)


def _or_why(blocks: Iterator[Block]) -> list[Block]:
    try:
        return list(blocks)
    except InputError as error:
        return [f"Not shown: {error}"]


def _diagram(problem: Problem, summary: Summary, hidden: set[str], raw: bool) -> Block:
    specification, parameters, graph = problem.specification, summary["parameters"], problem.specification.graph
    edges = [p.name for p in specification.of_kind("coefficient", "covariance")]
    means = {name: parameters[name]["mean" if raw else "standardized"] for name in edges}
    labels = {name: chapter.short(mean if raw or mean is None else round(mean, 2)) for name, mean in means.items()}
    by_latent = [
        [p for p in specification.loadings(name) if p.target in specification.observed] for name in specification.latent
    ]
    fixed = [loading for loadings in by_latent if all(p.value is not None for p in loadings) for loading in loadings]
    labels |= {loading.name: f"{loading.value:.4g}".replace("-", "−") for loading in fixed}
    labels |= dict.fromkeys(hidden.intersection(edges), "?")
    for name in graph.vertices:
        parents, variance = graph.parents(name), specification.variance(name).name
        is_indicator = (
            name in specification.observed and not graph.children(name) and {*parents} <= {*specification.latent}
        )
        if parents and not is_indicator and variance not in hidden | specification.auxiliary:
            labels[variance] = "R² " + chapter.short(round(1 - parameters[variance]["standardized"], 2))
    dashed = [name for name in edges if chapter.holds_zero(parameters[name])]
    caption = "Posterior means in the data's units." if raw else "Standardised posterior means."
    if fixed and not raw:
        caption += " A latent whose loadings are all fixed shows their values."
    if graph.bidirected.edges and not raw:
        caption += " A two-headed arrow has the errors' correlation."
    if dashed:
        caption += f" An edge is dashed where its {100 * summary['level']:g}% credible interval holds 0."
    if hidden.intersection(edges):
        caption += " The data cannot determine one marked ?."
    blocks = specification.blocks[:MOST_PANELS]
    graphs = [_drawn_graph(block) for block in blocks]
    if any(
        len(drawn.bidirected.edges) < len(b.graph.bidirected.edges) for b, drawn in zip(blocks, graphs, strict=True)
    ):
        caption += " The covariances among the covariates are not drawn."
    if len(blocks) < len(specification.blocks):
        caption += f" These are the first {len(blocks)} groups of {len(specification.blocks)}."
    panels: dict[str, PathDiagram] = {}
    for block, drawn in zip(blocks, graphs, strict=True):
        if reason := chapter.too_large(drawn):
            return reason
        names = {block.table[k].name: block.table[k].written_name for k in block.columns}
        panels[block.name] = path_diagram(
            drawn,
            [without_block(name, block.name) for name in block.latent],
            {written: labels[name] for name, written in names.items() if name in labels},
            [names[name] for name in dashed if name in names],
        )
    return Figure("diagram", diagram_panels(panels) if len(panels) > 1 else panels[blocks[0].name], caption)


def _drawn_graph(block: ModelBlock) -> MixedGraph:
    """Under the written names, and without the covariates' covariances if they are many."""
    covariances = list(block.graph.bidirected.edges)
    others = [edge for edge in covariances if not block.exogenous.issuperset(edge)]
    drawn = others if len(covariances) - len(others) > MOST_AMONG_COVARIATES else covariances
    name = {vertex: without_block(vertex, block.name) for vertex in block.graph.vertices}
    arrows = [edge for edge in block.graph.directed.edges if edge[1] not in block.products]
    directed, bidirected = ([(name[a], name[b]) for a, b in edges] for edges in (arrows, drawn))
    return MixedGraph(name.values(), directed, bidirected)


def _fit(posterior: Posterior, level: float, warnings: list[str]) -> Iterator[Block]:
    result = assess(posterior, level=level)
    warnings += result.warnings
    yield from result.tables()
    if len(result.residuals) > 1 and len(result.observed) <= MOST_MAPPED:
        caption = "Residual correlations: blue where the data's is above the model's, and red where it is below."
        yield Figure("residuals", residual_plot(result.residual_correlations), caption)


def _effects(posterior: Posterior, level: float, warnings: list[str]) -> Iterator[Block]:
    directed = Paths(posterior.problem).arrows
    if sources := [name for name in directed if any(directed.succ[child] for child in directed.succ[name])]:
        result = effects(posterior, sources[:MOST_EFFECTS], level=level)
        index = result.table.index
        pairs = index.droplevel("effect")
        if (mediated := pairs.isin(pairs[index.get_level_values("effect") == "indirect"])).any():
            warnings += result.warnings
            yield replace(result, table=result.table[mediated]).tables()[0]


def _moderation(posterior: Posterior, level: float) -> Iterator[Block]:
    if posterior.problem.specification.products:
        result = effects(posterior, level=level)
        yield from result.tables()[1:]
        caption = "Effects by the value of a moderator. A band is darker, or a point filled, where it excludes 0."
        yield Figure("moderation", moderation_plot(result), caption)
