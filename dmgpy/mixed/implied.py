"""The means and covariances that parameters imply. Values have a row for each draw, in the order of a log's columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.specification import Specification

BATCH_CELLS = 1_000_000


@dataclass(frozen=True)
class Positions:
    """Where the parameters of one kind stand in a draw, and in their matrix."""

    columns: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


def _strong_parts(graph: MixedGraph, edges: Positions) -> Iterator[tuple[np.ndarray, list[list[int]], np.ndarray]]:
    """Each strongly connected part, in a topological order: its variables, the edges (column, source, target) that
    enter it, and as three rows those within it, whose ends count from the part's first variable."""
    parts, rows = nx.condensation(graph.directed), np.column_stack([edges.columns, edges.sources, edges.targets])
    part_of = np.array([parts.graph["mapping"][name] for name in graph.vertices])
    for part in nx.topological_sort(parts):
        members, own = np.flatnonzero(part_of == part), rows[part_of[edges.targets] == part]
        inside = part_of[own[:, 1]] == part
        yield members, own[~inside].tolist(), np.vstack([own[inside, 0], members.searchsorted(own[inside, 1:].T)])


class Equations:
    """Y = B Y + mu + e with e ~ N(0, V), over the observed variables and then the latents. F is (I - B)^-1."""

    def __init__(self, specification: Specification) -> None:
        self._graph = graph = specification.graph
        self.size, self.n_observed = len(graph.vertices), len(specification.observed)

        def positions(*kinds: str) -> Positions:
            own = [(k, p) for k, p in enumerate(specification.parameters) if p.kind in kinds]
            rows = [(k, graph.index.get(p.source, -1), graph.index[p.target]) for k, p in own]
            return Positions(*np.array(rows, dtype=int).reshape(-1, 3).T)

        self.coefficients, self.intercepts = positions("coefficient"), positions("intercept")
        self.errors = positions("variance", "covariance")
        self._order: np.ndarray | None = None
        if nx.is_directed_acyclic_graph(graph.directed):
            self._order = np.array([graph.index[name] for name in nx.topological_sort(graph.directed)])
            edges, errors, rank = self.coefficients, self.errors, self._order.argsort()
            rows = np.column_stack([edges.columns, rank[edges.sources], rank[edges.targets]])
            self._edges = rows[rows[:, 2].argsort(kind="stable")]
            rows = np.column_stack([errors.columns, rank[errors.sources], rank[errors.targets]])
            self._entries = np.vstack([rows, rows[rows[:, 1] != rows[:, 2]].take([0, 2, 1], axis=1)])

    def batches(self, values: np.ndarray, cells: int = 0) -> Iterator[np.ndarray]:
        """The draws, a few at a time, so that a matrix for each (or else so many `cells`) takes little memory."""
        size = max(1, BATCH_CELLS // max(self.size**2, cells))
        return (values[start : start + size] for start in range(0, len(values), size))

    def total_effects(self, values: np.ndarray) -> np.ndarray:
        """F, with the shape (draw, to, from)."""
        identity = np.repeat(np.eye(self.size)[:, :, None], len(values), axis=2)
        return np.moveaxis(self._solve(values, identity), 2, 0)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """F mu, with the shape (draw, variable)."""
        if self._order is None and len(parts := list(self.batches(values))) > 1:  # a cycle needs a matrix a draw
            return np.concatenate([self.mean(part) for part in parts])
        intercepts = np.zeros((self.size, 1, len(values)))
        intercepts[self.intercepts.targets, 0] = values[:, self.intercepts.columns].T
        return self._solve(values, intercepts)[:, 0].T

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """F V F', with the shape (draw, variable, variable)."""
        if self._order is not None:
            return self._acyclic_sums(values[:, None])[0]
        errors, matrix = self.errors, np.zeros((self.size, self.size, len(values)))
        matrix[errors.sources, errors.targets] = matrix[errors.targets, errors.sources] = values[:, errors.columns].T
        return np.moveaxis(self._solve(values, self._solve(values, matrix).swapaxes(0, 1)), 2, 0)

    def summed_covariance(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of F V F' over the draws, and each one's diagonal, without holding a matrix for each."""
        if self._order is not None:
            sums, variances = self._acyclic_sums(values[None])
            return sums[0], variances[0]
        total, diagonals = np.zeros((self.size, self.size)), []
        for covariance in map(self.covariance, self.batches(values)):
            total += covariance.sum(axis=0)
            diagonals.append(covariance.diagonal(0, 1, 2).copy())
        return total, np.concatenate(diagonals)

    def _acyclic_sums(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from dmgpy.mixed.kernels.implied import STRIP, sum_covariances  # only now, as `check` needs no compiler
        from dmgpy.mixed.kernels.rows import padded

        assert self._order is not None
        sums, variances = np.empty((len(groups), self.size, self.size)), np.empty((*groups.shape[:2], self.size))
        groups = np.ascontiguousarray(groups, dtype=float)
        work, live = padded(3 * self.size, min(STRIP, self.size)), np.empty(3 * self.size, dtype=bool)
        sum_covariances(groups, self._edges, self._entries, self._order, sums, variances, work, live)
        return sums, variances

    def _solve(self, values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """F times a matrix of the shape (variable, column, draw), which is overwritten."""
        coefficients = np.ascontiguousarray(values.T)
        for members, entering, (columns, sources, targets) in self._parts:
            for column, source, target in entering:
                matrix[target] += coefficients[column] * matrix[source]
            if len(members) > 1:
                a = np.repeat(np.eye(len(members))[None], len(values), axis=0)
                a[:, targets, sources] = -values[:, columns]
                matrix[members] = np.moveaxis(np.linalg.solve(a, np.moveaxis(matrix[members], 2, 0)), 0, 2)
        return matrix

    @cached_property
    def _parts(self) -> list[tuple[np.ndarray, list[list[int]], np.ndarray]]:
        return list(_strong_parts(self._graph, self.coefficients))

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
