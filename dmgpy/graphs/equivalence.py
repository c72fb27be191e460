"""Edges that can be reversed, or swapped between -> and <->, with no change in the covariances that a model allows.

Put X's equation into Y's. The edge X -> Y goes, Y's error comes to covary with X's, and Y gains X's parents and
spouses. If it had them already, X -> Y and X <-> Y are two ways to write one model, provided that the parameters which
change are free. An edge can be reversed if it can be swapped both ways. The rule is sufficient, with latents and cycles
too; in a DAG it finds every reversal.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge

Key = tuple[str, str, str]


class Replacement(NamedTuple):
    """Any one of the edges `by` may stand in place of `edge`."""

    edge: str
    by: list[str]


def replacements(
    graph: MixedGraph, lines: Sequence[Edge], latent: Collection[str], categorical: Collection[str] = ()
) -> list[Replacement]:
    """`lines` are the model's, which say what is fixed or tied. A `categorical` covariate keeps its edges."""
    constrained = _constrained(lines, latent)

    def can_swap(x: str, y: str) -> bool:
        """Whether x -> y and x <-> y are the same model."""
        parents, spouses = set(graph.directed.pred[x]) - {y}, set(graph.bidirected[x]) - {y}
        if not (parents <= graph.directed.pred[y].keys() and spouses <= graph.bidirected[y].keys()):
            return False
        changed = [_key(other, DIRECTED, y) for other in (*parents, x, INTERCEPT)]
        changed += [_key(other, BIDIRECTED, y) for other in (*spouses, x, y)]
        return constrained.isdisjoint(changed)

    def alternatives(x: str, arrow: str, y: str) -> Iterator[str]:
        if arrow == BIDIRECTED:
            yield from (f"{tail} -> {head}" for tail, head in [(x, y), (y, x)] if can_swap(tail, head))
        elif can_swap(x, y):
            if can_swap(y, x):
                yield f"{y} -> {x}"
            yield f"{x} <-> {y}"

    edges = [(x, DIRECTED, y) for x, y in graph.directed.edges]
    edges += [(x, BIDIRECTED, y) for x, y in graph.bidirected.edges]
    n_edges = Counter(frozenset((x, y)) for x, _, y in edges)
    single = [(x, arrow, y) for x, arrow, y in edges if n_edges[frozenset((x, y))] == 1]
    single = [(x, arrow, y) for x, arrow, y in single if x not in categorical and y not in categorical]
    return [Replacement(" ".join(edge), by) for edge in single if (by := list(alternatives(*edge)))]


def _key(source: str, arrow: str, target: str) -> Key:
    return (max(source, target), arrow, min(source, target)) if arrow == BIDIRECTED else (source, arrow, target)


def _constrained(lines: Sequence[Edge], latent: Collection[str]) -> set[Key]:
    """The parameters that are fixed or tied, but for those that only choose a latent's units or origin."""
    keyed = [(_key(line.source, line.arrow, line.target), line) for line in lines]
    sharing = Counter(label for _, label in {(key, line.label) for key, line in keyed if line.label})
    tied = {key for key, line in keyed if line.label and sharing[line.label] > 1}
    nonzero = {key for key, line in keyed if line.value}
    zero = {key for key, line in keyed if line.value == 0 and (line.is_variance or line.source == INTERCEPT)}
    constrained = tied | nonzero | zero

    origins = {_key(INTERCEPT, DIRECTED, name) for name in latent}
    if any(key[0] == INTERCEPT for key in (constrained - origins) | tied):  # The means are modelled.
        constrained |= origins - {key for key, line in keyed if line.free}
    else:
        constrained -= origins

    scaled = {name: {key for key in tied | nonzero if name in key[::2]} for name in latent}
    while units := [name for name, keys in scaled.items() if len(keys) == 1 and keys.isdisjoint(tied)]:
        chosen = {key for name in units for key in scaled.pop(name)}
        constrained -= chosen
        scaled = {name: keys - chosen for name, keys in scaled.items()}
    return constrained
