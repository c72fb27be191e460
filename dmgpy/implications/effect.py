"""Whether a total effect is identified, and how."""

from dataclasses import dataclass
from itertools import islice, product

import networkx as nx

from dmgpy.graphs.adjustment import BackDoor, Instrument
from dmgpy.implications.half_trek import solved_equations
from dmgpy.mixed.model.identification.rank import identify
from dmgpy.mixed.model.matching import specify
from dmgpy.mixed.model.statements import Model
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import DIRECTED, INTERCEPT, Edge, Expression, Operation

MOST_SETS, MOST_IN_FEEDBACK = 100, 60


@dataclass(frozen=True)
class Effect:
    """What the graph says of the total effect of `source` on `target`. `reason` says why it is identified, or not."""

    source: str
    target: str
    identified: bool | None
    reason: str
    adjustment_sets: list[list[str]]
    instruments: list[Instrument]


def examine_effect(door: BackDoor, lines: list[Edge], latent: list[str], model: Model, warnings: list[str]) -> Effect:
    source, target = door.source, door.target
    sets: list[list[str]] = []
    instruments: list[Instrument] = []
    if source not in latent and target not in latent:
        sets, instruments = list(islice(door.adjustment_sets(), MOST_SETS + 1)), door.instruments()
        if len(sets) > MOST_SETS:
            warnings.append(f"There are over {MOST_SETS} minimal adjustment sets, and the list is cut there.")
        sets = sorted(sets[:MOST_SETS], key=lambda names: (len(names), [door.whole.graph.index[n] for n in names]))

    identified: bool | None = True
    if not door.causal:
        reason = f"no directed path leads from {source} to {target}, so the effect is 0"
    elif sets:
        reason = "by adjustment"
    elif instruments:
        reason = "by an instrument, as the equations are linear"
    elif (identified := _is_identified(door, lines, latent, model.defaults.std_lv)) is None:
        reason = "there is no adjustment set or instrument, and the model is too large for the general check"
    elif identified:
        reason = "locally, by the linear model as a whole"
        if source in latent or target in latent:
            reason += ", in the units that it gives the latents"
    else:
        reason = "models with different effects imply the same covariances"
    return Effect(source, target, identified, reason, sets, instruments)


def _is_identified(door: BackDoor, lines: list[Edge], latent: list[str], std_lv: bool) -> bool | None:
    """Define the effect from the coefficients, and ask whether the observed moments determine that definition."""
    graph = door.whole.graph
    is_unconstrained = not latent and all(line.value is None and not line.label for line in lines)
    if is_unconstrained and solved_equations(graph).issuperset(door.causal):
        return True
    paths = graph.directed.subgraph([door.source, *door.causal]).copy()
    paths.remove_edges_from(list(paths.in_edges(door.source)))
    if max(map(len, nx.strongly_connected_components(paths))) > MOST_IN_FEEDBACK:
        return None
    labels = {(line.source, line.target): line.label for line in lines if line.arrow == DIRECTED and line.label}
    coefficients = {(tail, head): labels.get((tail, head), f"{tail} -> {head}") for tail, head in paths.edges}
    order = [name for k in door.whole.order if (name := graph.vertices[k]) in door.causal and name != door.target]
    definitions = _path_sum(coefficients, door.source, door.target, order)
    observed = [name for name in graph.vertices if name not in latent]
    measured = {INTERCEPT, *door.whole.names(door.whole.ancestors(door.whole.mask(observed))[0])}
    if door.target not in measured:
        return False
    statements = [
        syntax.Cyclic(),
        syntax.Latents(tuple(name for name in latent if name in measured)),
        *(line for line in lines if line.source in measured and line.target in measured),
        *(Edge(tail, DIRECTED, head, label) for (tail, head), label in coefficients.items()),
        *definitions,
    ]
    found = identify(specify(Model(syntax.as_written(statements), std_lv=std_lv), None))
    return None if found.rank is None else definitions[-1].name not in found.names


def _path_sum(
    coefficients: dict[tuple[str, str], str], source: str, target: str, between: list[str]
) -> list[syntax.Definition]:
    """Definitions whose last is the sum over directed walks from source to target of their coefficients' products.

    Each variable k `between` is substituted out in turn: b(i, j) gains b(i, k) b(k, j) / (1 - b(k, k)).
    """
    definitions: list[syntax.Definition] = []
    weights = nx.DiGraph([(*edge, {"name": label}) for edge, label in coefficients.items()])

    def define(expression: Expression) -> str:
        definitions.append(syntax.Definition(f"walks -> {len(definitions)} <-", expression))
        return definitions[-1].name

    def into(tail: str, head: str) -> Expression:
        """With any feedback at the head."""
        name = weights.edges[tail, head]["name"]
        if not weights.has_edge(head, head):
            return name
        return Operation("/", (name, Operation("-", (1.0, weights.edges[head, head]["name"]))))

    for middle in between:
        for tail, head in product(set(weights.pred[middle]) - {middle}, set(weights.succ[middle]) - {middle}):
            through = Operation("*", (into(tail, middle), weights.edges[middle, head]["name"]))
            if weights.has_edge(tail, head):
                through = Operation("+", (weights.edges[tail, head]["name"], through))
            weights.add_edge(tail, head, name=define(through))
        weights.remove_node(middle)
    define(into(source, target))
    return definitions
