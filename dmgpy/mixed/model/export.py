"""A matched model as the statements of a graph, which say all that its options and its data decided."""

import math
from collections.abc import Iterator

from dmgpy.mixed.model.ranks import not_ranked
from dmgpy.mixed.model.roles import loadings_by_shape, loadings_of
from dmgpy.mixed.model.specification import Specification
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge, Statement

_KEPT = (
    Edge,
    syntax.Threshold,
    syntax.Constraint,
    syntax.Definition,
    syntax.DistributionPrior,
    syntax.ClassPrior,
    syntax.Group,
    syntax.Cluster,
    syntax.Weights,
    syntax.Equal,
    syntax.Free,
    syntax.Wiggle,
)
"""The statements that a .graph text keeps as they are."""


def graph_statements(specification: Specification) -> list[Statement]:
    graph, written = specification.graph, specification.written_name
    lines: list[Statement] = []
    if latent := specification.written_names(specification.latent):
        lines.append(syntax.Latents(tuple(latent)))
    unjoined = (name for name in specification.observed if not (graph.directed.degree[name] or graph.bidirected[name]))
    if alone := specification.written_names(unjoined):
        lines.append(syntax.Variables(tuple(alone)))
    if graph.directed_cycle():
        lines.append(syntax.Cyclic())
    by_levels: dict[tuple[str, ...], list[str]] = {}
    for name, levels in {written(name): specification.ordinal[name] for name in not_ranked(specification)}.items():
        by_levels.setdefault(levels, []).append(name)
    lines += [syntax.Ordinals(tuple(names), levels) for levels, names in by_levels.items()]
    if ranked := specification.written_names(specification.ranked):
        lines.append(syntax.Ranks(tuple(ranked)))

    kept: list[Statement] = [line for line in specification.statements if isinstance(line, _KEPT)]
    has_class_prior = any(isinstance(line, syntax.ClassPrior) and _is_coefficient_prior(line) for line in kept)
    if has_class_prior and loadings_of(specification) != loadings_by_shape(specification):
        kept = [line for line in kept if not _is_coefficient_prior(line)]
        kept += dict.fromkeys(_coefficient_priors(specification))
    standardized = (name for name in specification.latent if specification.variance(name).by_default)
    variances = [Edge(name, BIDIRECTED, name, value=1.0) for name in specification.written_names(standardized)]
    return [*lines, *kept, *variances]


def _is_coefficient_prior(line: Statement) -> bool:
    if isinstance(line, syntax.ClassPrior):
        return line.kind in ("loadings", "regressions")
    return isinstance(line, syntax.DistributionPrior) and line.arrow == DIRECTED and line.source != INTERCEPT


def _coefficient_priors(specification: Specification) -> Iterator[Statement]:
    """A line for each coefficient, where a graph's one arrow would put some of them in the wrong class."""
    covariates, written = specification.covariates, specification.written_name
    uncoded = {coded: name for name in [*covariates.levels, *covariates.products] for coded in covariates.coded([name])}
    for edge in specification.of_kind("coefficient"):
        if edge.value is None and isinstance(edge.prior, tuple):
            mean, variance = edge.prior
            normal, source = syntax.Distribution("normal", (mean, math.sqrt(variance))), written(edge.source)
            yield syntax.DistributionPrior(
                uncoded.get(source, source), DIRECTED, written(edge.target), normal, group=edge.block or None
            )
