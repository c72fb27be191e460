"""Where each variable and parameter stands in the kernels' arrays."""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise

import networkx as nx
import numpy as np

from dmgpy.graphs.classes import elimination_order
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.gaussian import Arrows, Panel
from dmgpy.mixed.kernels.rows import LANES, padded
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification


def indices(values: object) -> np.ndarray:
    """Unsigned, which spares compiled code a test for negative indices."""
    return np.array(values, dtype=np.uint32)


def sparse_pattern(rows: Sequence[Sequence[int]]) -> Pattern:
    return Pattern(indices([0, *accumulate(map(len, rows))]), indices([j for row in rows for j in row]))


class Layout:
    """Variables are ordered by block, then by district, and within one by their `ranks`, and then so that the factor
    of V has little fill-in. After those in `order` come the rows of the `given` ones, which have no equation.

    A parameter's slot is its place among the coefficients, then the intercepts, then the factor's entries.
    """

    def __init__(self, specification: Specification, given: Collection[str], ranks: Mapping[str, float]) -> None:
        graph, blocks = specification.graph, specification.blocks
        by_block = [[names for names in block.graph.districts() if names[0] not in given] for block in blocks]
        self.districts = [_fill_reducing_order(graph.bidirected, names, ranks) for block in by_block for names in block]
        self.order = [name for district in self.districts for name in district]
        self.row = row = {name: k for k, name in enumerate([*self.order, *given])}
        self.block_bounds = [0, *accumulate(sum(map(len, block)) for block in by_block)]
        self.observed = [indices([row[name] for name in block.observed]) for block in blocks]
        widths = [k // LANES * LANES + LANES for district in self.districts for k in range(len(district))]
        self.triangle_widths = indices(widths)
        """How far each row reaches, padded, in a matrix that holds a lower triangle for each district."""

        coefficients = sorted(specification.of_kind("coefficient"), key=lambda p: row[p.target])
        child = indices([row[p.target] for p in coefficients])
        latents = sparse_pattern([[row[name] for name in block.latent] for block in blocks])
        self.latent = set(latents.column.tolist())
        self.arrows = Arrows(
            parent=indices([row[p.source] for p in coefficients]),
            child=child,
            into=indices(np.searchsorted(child, np.arange(len(self.order) + 1))),
            latent=latents.column,
            first_latent=latents.start,
            near=_near_latents(specification, self.districts),
        )

        columns = _factor_columns([{row[spouse] for spouse in graph.bidirected[name]} for name in self.order])
        entries = [(i, j) for i, in_row in enumerate(columns) for j in in_row]
        self.pattern = sparse_pattern(columns)

        self.first_intercept, self.first_entry = len(coefficients), len(coefficients) + len(self.order)
        self.n_slots = self.first_entry + len(entries)
        entry_slot = {entry: slot for slot, entry in enumerate(entries, self.first_entry)}
        self.slot: dict[Parameter, int] = {parameter: k for k, parameter in enumerate(coefficients)}
        self.slot |= {specification.intercept(name): k for k, name in enumerate(self.order, self.first_intercept)}
        for parameter in specification.of_kind("variance", "covariance"):
            if parameter.target not in given:
                j, i = sorted((row[parameter.source], row[parameter.target]))
                self.slot[parameter] = entry_slot[i, j]
        self.loops = [[row[name] for name in loop] for loop in graph.loops()]

    def identity_panel(self, size: int) -> Panel:
        """The identity as data: column 0 is the constant, and column c + 1 each block's c-th observed variable."""
        panel = self.new_panel([0] * len(self.observed), size)
        for observed in self.observed:
            panel.z[observed, 1 + np.arange(len(observed))] = 1.0
        return panel

    def new_panel(
        self, counts: Sequence[float], n_columns: int, n_copies: int = 0, bands: Sequence[range] | None = None
    ) -> Panel:
        """An empty panel. It is worked on in these `bands` of rows, one at a time, or else as a whole."""
        if bands is None:
            height, table = len(self.order), [(first, end, 0, 0) for first, end in pairwise(self.block_bounds)]
            first_band = np.arange(len(self.block_bounds))
        else:
            height, skipped = max(map(len, bands), default=1), n_columns // LANES * LANES
            table = [(band.start, band.stop, band.start, 0 if self._has_data(band) else skipped) for band in bands]
            first_band = np.searchsorted([band.start for band in bands], self.block_bounds)
        unit, q = len(self.row), int(np.diff(self.arrows.first_latent).max())
        z, white, weighted, inner = (
            padded(rows, n_columns + q) for rows in (unit + 1 + q + n_copies, height, height, len(self.arrows.latent))
        )
        z[unit, 0], z[unit + 1 : unit + 1 + q, n_columns : n_columns + q] = 1.0, np.eye(q)
        return Panel(
            n_columns,
            unit,
            np.array(counts, dtype=float),
            z,
            white,
            weighted,
            inner,
            widths=np.full(len(self.order), z.shape[1], dtype=np.uint32),
            first_band=indices(first_band),
            bands=indices(table).reshape(-1, 4),
        )

    def parents(self, rows: range) -> list[int]:
        """The source of each edge into these rows."""
        return self.arrows.parent[self.arrows.into[rows.start] : self.arrows.into[rows.stop]].tolist()

    def _has_data(self, band: range) -> bool:
        return not self.latent.issuperset([*band, *self.parents(band)])


def _near_latents(specification: Specification, districts: list[list[str]]) -> np.ndarray:
    number = {name: k for block in specification.blocks for k, name in enumerate(block.latent)}
    parents, spans = specification.graph.directed.pred, []
    for district in districts:
        near = [number[other] for name in district for other in (name, *parents[name]) if other in number]
        spans += [(min(near), max(near) + 1) if near else (0, 0)] * len(district)
    return indices(spans).reshape(-1, 2)


def _fill_reducing_order(graph: nx.Graph, vertices: list[str], ranks: Mapping[str, float]) -> list[str]:
    """By rank: an order with no fill-in if there is one, and otherwise the least connected vertex first."""
    if len(vertices) < 3:
        return vertices
    spouses = {name: set(graph[name]) for name in vertices}
    order = elimination_order(nx.Graph({name: list(graph[name]) for name in vertices}))
    if order and order == sorted(order, key=lambda name: ranks.get(name, 0)):
        return order
    order = []
    while spouses:
        order.append(name := min(spouses, key=lambda vertex: (ranks.get(vertex, 0), len(spouses[vertex]))))
        for other in (later := spouses.pop(name)):
            spouses[other] = (spouses[other] | later) - {name, other}
    return order


def _factor_columns(spouses: list[set[int]]) -> list[list[int]]:
    """The columns of each row of a Cholesky factor: eliminating a vertex joins its later neighbours."""
    later = [{j for j in joined if j > i} for i, joined in enumerate(spouses)]
    columns: list[list[int]] = [[] for _ in spouses]
    for j, below in enumerate(later):
        for i in (j, *below):
            columns[i].append(j)
        if below:
            later[min(below)] |= below - {min(below)}
    return columns
