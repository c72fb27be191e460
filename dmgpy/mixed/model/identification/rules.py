"""Graphical rules that show a model to be identified, with no rank to find."""

import networkx as nx

from dmgpy.mixed.model.specification import Specification


def meets_the_rules(specification: Specification) -> bool:
    """Whether the graph alone shows the model to be identified, at the cost of one pass.

    A variable is pendant if it has one parent, by a coefficient not fixed at 0, no spouse and only pendant children.
    Three pendant children reveal a latent's covariances up to its origin and units, which a fixed value must then set,
    as for an ordinal variable. What is left is identified if it has no cycle and no pair joined by both kinds of edge
    (Brito and Pearl, 2002): at almost all values, so perhaps not at fixed or tied ones, if it has both kinds.
    """
    graph, directed = specification.graph, specification.graph.directed
    if (
        specification.planes
        or specification.has_levels
        or graph.directed_cycle()
        or any(graph.bidirected.has_edge(*edge) for edge in directed.edges)
    ):
        return False
    if any(variance.value == 0 for variance in specification.of_kind("variance")):
        return False
    cut = {p.target for p in specification.of_kind("coefficient") if p.value == 0}
    pendant: set[str] = set()
    for name in reversed(list(nx.topological_sort(directed))):
        is_plain = len(directed.pred[name]) == 1 and not graph.bidirected[name] and name not in cut
        if is_plain and pendant.issuperset(directed.succ[name]):
            pendant.add(name)
    for name in specification.latent:
        has_units = specification.marker(name) or specification.variance(name).value
        if len(pendant.intersection(directed.succ[name])) < 3 or not has_units:
            return False
    if any(specification.intercept(name).value is None for name in [*specification.latent, *specification.ordinal]):
        return False
    if any(specification.variance(name).value is None for name in specification.ordinal):
        return False
    rest = [p for p in specification.of_kind("coefficient", "covariance") if p.target not in pendant]
    alone = {tie[0] for tie in specification.free_ties() if len(tie) == 1}
    return alone.issuperset(rest) or len({p.kind for p in rest}) == 1
