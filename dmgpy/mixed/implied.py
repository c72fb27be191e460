"""The means and covariances that parameters imply. Values have a row for each draw, in the order of a log's columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import networkx as nx
import numpy as np

from dmgpy.mixed.specification import Specification

BATCH_CELLS = 1_000_000


@dataclass(frozen=True)
class Positions:
    """Where the parameters of one kind stand in a draw, and in their matrix."""

    columns: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


class Equations:
    """Y = B Y + mu + e with e ~ N(0, V), over the observed variables and then the latents. F is (I - B)^-1.

    F is applied edge by edge, on an acyclic graph. There, a variable in a loop has an inlet, a node that takes its
    error and its parents from outside, and is the sum of the loop's inlets times the loop's own (I - B)^-1.
    """

    def __init__(self, specification: Specification) -> None:
        graph, parameters = specification.graph, specification.parameters
        self.size, self.n_observed = len(graph.vertices), len(specification.observed)
        self._n_parameters = len(parameters)

        def positions(*kinds: str) -> Positions:
            own = [(k, p) for k, p in enumerate(parameters) if p.kind in kinds]
            rows = [(k, graph.index.get(p.source, -1), graph.index[p.target]) for k, p in own]
            return Positions(*np.array(rows, dtype=int).reshape(-1, 3).T)

        self.coefficients, self.intercepts = positions("coefficient"), positions("intercept")
        self.errors = errors = positions("variance", "covariance")
        edges = self._unroll([np.array([graph.index[name] for name in loop]) for loop in graph.loops()])
        self._graph: nx.DiGraph = nx.empty_graph(self.size + sum(size for size, _ in self._loops), nx.DiGraph)
        self._graph.add_weighted_edges_from(edges[:, [1, 2, 0]].tolist(), weight="column")
        self._order = np.array(list(nx.topological_sort(self._graph)))
        rank = self._order.argsort()
        edges[:, 1:] = rank[edges[:, 1:]]
        self._edges = edges[edges[:, 2].argsort(kind="stable")]
        rows = np.column_stack([errors.columns, rank[self._inlet[errors.sources]], rank[self._inlet[errors.targets]]])
        self._entries = np.vstack([rows, rows[rows[:, 1] != rows[:, 2]].take([0, 2, 1], axis=1)])

    def batches(self, values: np.ndarray, cells: int = 0) -> Iterator[np.ndarray]:
        """The draws, a few at a time, so that a matrix for each (or else so many `cells`) takes little memory."""
        return _batches(values, max(self.size**2, cells))

    def total_effects(self, values: np.ndarray) -> np.ndarray:
        """F, with the shape (draw, to, from)."""
        identity = np.zeros((len(self._order), self.size, len(values)))
        identity[self._inlet, range(self.size)] = 1.0
        return np.moveaxis(self._solve(values, identity), 2, 0)

    def effects_of(self, values: np.ndarray, sources: Iterable[int]) -> Iterator[dict[int, np.ndarray]]:
        """For each source, its column of F by draw, at its descendants alone. The loops take `loop_cells` a draw."""
        weights, rank, graph = np.ascontiguousarray(self._weights(values).T), self._order.argsort(), self._graph
        for inlet in self._inlet[list(sources)].tolist():
            totals = {inlet: np.ones(len(values))}
            for node in sorted(nx.descendants(graph, inlet), key=rank.__getitem__):
                into = [(parent, k) for parent, _, k in graph.in_edges(node, data="column") if parent in totals]
                totals[node] = np.asarray(sum(weights[k] * totals[parent] for parent, k in into))
            yield totals

    def mean(self, values: np.ndarray) -> np.ndarray:
        """F mu, with the shape (draw, variable)."""
        means = [np.empty((0, self.size))]
        for part in _batches(values, self.loop_cells):
            intercepts = np.zeros((len(self._order), len(part)))
            intercepts[self._inlet[self.intercepts.targets]] = part[:, self.intercepts.columns].T
            means.append(self._solve(part, intercepts).T)
        return np.concatenate(means)

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """F V F', with the shape (draw, variable, variable)."""
        return self._sums(self._weights(values)[:, None])[0]

    def summed_covariance(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of F V F' over the draws, and each one's diagonal, without holding a matrix for each."""
        total, diagonals = np.zeros((self.size, self.size)), []
        for part in _batches(values, self.loop_cells):
            (summed,), (variances,) = self._sums(self._weights(part)[None])
            total += summed
            diagonals.append(variances)
        return total, np.concatenate(diagonals)

    def _unroll(self, loops: list[np.ndarray]) -> np.ndarray:
        """The acyclic graph's edges, as rows (column of `_weights`, source, target). Inlets follow the variables."""
        own = self.coefficients
        edges, unrolled = np.column_stack([own.columns, own.sources, own.targets]), []
        self._inlet, self.loop_cells = np.arange(self.size), 0
        self._loops: list[tuple[int, Positions]] = []
        for members in loops:
            size, inside = len(members), np.isin(edges[:, 1:], members).all(axis=1)
            self._inlet[members] = self._inlet.max() + 1 + np.arange(size)
            self._loops.append((size, Positions(edges[inside, 0], *members.searchsorted(edges[inside, 1:].T))))
            columns = self._n_parameters + self.loop_cells + np.arange(size**2)
            unrolled.append(np.column_stack([columns, np.tile(self._inlet[members], size), members.repeat(size)]))
            edges, self.loop_cells = edges[~inside], self.loop_cells + size**2
        edges[:, 2] = self._inlet[edges[:, 2]]
        return np.vstack([edges, *unrolled])

    def _weights(self, values: np.ndarray) -> np.ndarray:
        """The parameters, and then the entries of each loop's (I - B)^-1."""
        inverses = []
        for size, inside in self._loops:
            a = np.repeat(np.eye(size)[None], len(values), axis=0)
            a[:, inside.targets, inside.sources] = -values[:, inside.columns]
            inverses.append(np.linalg.inv(a).reshape(len(values), size**2))
        return np.hstack([values[:, : self._n_parameters], *inverses]) if inverses else values

    def _sums(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from dmgpy.mixed.kernels.implied import STRIP, sum_covariances  # only now, as `check` needs no compiler
        from dmgpy.mixed.kernels.rows import padded

        n_nodes, groups = len(self._order), np.ascontiguousarray(groups, dtype=float)
        sums, variances = np.empty((len(groups), n_nodes, n_nodes)), np.empty((*groups.shape[:2], n_nodes))
        work, live = padded(3 * n_nodes, min(STRIP, n_nodes)), np.empty(3 * n_nodes, dtype=bool)
        sum_covariances(groups, self._edges, self._entries, self._order, sums, variances, work, live)
        return sums[:, : self.size, : self.size], variances[:, :, : self.size]

    def _solve(self, values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """F times a matrix that is given at the inlets, with the shape (node, ..., draw). It is overwritten."""
        weights, order = np.ascontiguousarray(self._weights(values).T), self._order.tolist()
        for column, source, target in self._edges.tolist():
            matrix[order[target]] += weights[column] * matrix[order[source]]
        return matrix[: self.size]

    def standardize(self, values: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """The parameters with every variable scaled by its implied `sd`, as lavaan's `std.all`: so an error variance
        is the share left unexplained, and an error covariance is the errors' correlation."""
        coefficients, intercepts, errors = self.coefficients, self.intercepts, self.errors
        standardized = values.copy()
        standardized[:, coefficients.columns] *= sd[:, coefficients.sources] / sd[:, coefficients.targets]
        standardized[:, intercepts.columns] /= sd[:, intercepts.targets]
        own, error_sd = errors.sources == errors.targets, np.empty_like(sd)
        error_sd[:, errors.targets[own]] = np.sqrt(values[:, errors.columns[own]])
        standardized[:, errors.columns[own]] /= sd[:, errors.targets[own]] ** 2
        standardized[:, errors.columns[~own]] /= error_sd[:, errors.sources[~own]] * error_sd[:, errors.targets[~own]]
        return standardized


def _batches(values: np.ndarray, cells: int) -> Iterator[np.ndarray]:
    """The draws in parts, given the cells that each one needs."""
    size = max(1, BATCH_CELLS // cells if cells else len(values))
    return (values[start : start + size] for start in range(0, len(values), size))
