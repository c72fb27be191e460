"""Where each variable and parameter stands in the kernels' arrays."""

from itertools import accumulate

import networkx as nx
import numpy as np

from dmgpy.graphs.classes import elimination_order
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.gaussian import Arrows
from dmgpy.mixed.kernels.rows import LANES
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification


def indices(values: object) -> np.ndarray:
    """Unsigned, which spares compiled code a test for negative indices."""
    return np.array(values, dtype=np.uint32)


def _pattern(rows: list[list[int]]) -> Pattern:
    return Pattern(indices([0, *accumulate(map(len, rows))]), indices([j for row in rows for j in row]))


class Layout:
    """Variables are ordered by district, and within one so that the factor of V has little fill-in.

    A parameter's slot is its place among the coefficients, then the intercepts, then the factor's entries.
    """

    def __init__(self, specification: Specification) -> None:
        graph = specification.graph
        self.districts = [_fill_reducing_order(graph.bidirected, vertices) for vertices in graph.districts()]
        self.order = [name for district in self.districts for name in district]
        self.row = row = {name: k for k, name in enumerate(self.order)}
        self.triangle_widths = indices([k // LANES * LANES + LANES for own in self.districts for k in range(len(own))])
        """How far each row reaches, padded, in a matrix that holds a lower triangle for each district."""
        self.observed = indices([row[name] for name in specification.observed])

        coefficients = sorted(specification.of_kind("coefficient"), key=lambda p: row[p.target])
        parent, child = (indices([row[getattr(p, end)] for p in coefficients]) for end in ("source", "target"))
        into = indices(np.searchsorted(child, np.arange(len(row) + 1)))
        latent = indices([row[name] for name in specification.latent])
        self.arrows = Arrows(parent, child, latent, into, _near_latents(specification, self.districts))

        columns = _factor_columns([{row[spouse] for spouse in graph.bidirected[name]} for name in self.order])
        entries = [(i, j) for i, own in enumerate(columns) for j in own]
        self.pattern = _pattern(columns)

        self.first_intercept, self.first_entry = len(coefficients), len(coefficients) + len(row)
        self.n_slots = self.first_entry + len(entries)
        entry_slot = {entry: slot for slot, entry in enumerate(entries, self.first_entry)}
        self.slot: dict[Parameter, int] = {parameter: k for k, parameter in enumerate(coefficients)}
        self.slot |= {p: self.first_intercept + row[p.target] for p in specification.of_kind("intercept")}
        for parameter in specification.of_kind("variance", "covariance"):
            j, i = sorted((row[parameter.source], row[parameter.target]))
            self.slot[parameter] = entry_slot[i, j]

        self.loops = _pattern([[row[name] for name in loop] for loop in graph.loops()])
        self.looped = np.full(len(row), -1)
        self.looped[self.loops.column] = np.arange(len(self.loops.column))


def _near_latents(specification: Specification, districts: list[list[str]]) -> np.ndarray:
    number = {name: k for k, name in enumerate(specification.latent)}
    parents, spans = specification.graph.directed.pred, []
    for district in districts:
        near = [number[other] for name in district for other in (name, *parents[name]) if other in number]
        spans += [(min(near), max(near) + 1) if near else (0, 0)] * len(district)
    return indices(spans)


def _fill_reducing_order(graph: nx.Graph, vertices: list[str]) -> list[str]:
    """An order with no fill-in if there is one, and otherwise the least connected vertex first."""
    if len(vertices) < 3:
        return vertices
    spouses = {name: set(graph[name]) for name in vertices}
    if order := elimination_order(nx.Graph({name: list(graph[name]) for name in vertices})):
        return order
    order = []
    while spouses:
        order.append(name := min(spouses, key=lambda vertex: len(spouses[vertex])))
        for other in (later := spouses.pop(name)):
            spouses[other] = (spouses[other] | later) - {name, other}
    return order


def _factor_columns(spouses: list[set[int]]) -> list[list[int]]:
    """The columns of each row of a Cholesky factor: eliminating a vertex joins its later neighbours."""
    later = [{j for j in own if j > i} for i, own in enumerate(spouses)]
    columns: list[list[int]] = [[] for _ in spouses]
    for j, own in enumerate(later):
        for i in (j, *own):
            columns[i].append(j)
        if own:
            later[min(own)] |= own - {min(own)}
    return columns
