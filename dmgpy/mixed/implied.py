"""The means and covariances that parameters imply. Values have a row for each draw, in the order of a log's columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import networkx as nx
import numpy as np

from dmgpy.compiled import bare_kernel
from dmgpy.mixed.specification import Specification

BATCH_CELLS = 1_000_000


@dataclass(frozen=True)
class Positions:
    """Where the parameters of one kind stand in a draw, and in their matrix."""

    columns: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


class Equations:
    """Y = B Y + mu + e with e ~ N(0, V), over the observed variables and then the latents. F is (I - B)^-1."""

    def __init__(self, specification: Specification) -> None:
        graph = specification.graph
        self.size, self.n_observed = len(graph.vertices), len(specification.observed)

        def positions(*kinds: str) -> Positions:
            own = [(k, p) for k, p in enumerate(specification.parameters) if p.kind in kinds]
            rows = [(k, graph.index.get(p.source, -1), graph.index[p.target]) for k, p in own]
            return Positions(*np.array(rows, dtype=int).reshape(-1, 3).T)

        self.coefficients, self.intercepts = positions("coefficient"), positions("intercept")
        self.errors = positions("variance", "covariance")
        self._in_order: np.ndarray | None = None
        if nx.is_directed_acyclic_graph(graph.directed):
            rank = {graph.index[name]: k for k, name in enumerate(nx.topological_sort(graph.directed))}
            edges = zip(self.coefficients.columns, self.coefficients.sources, self.coefficients.targets, strict=True)
            self._in_order = np.array(sorted(edges, key=lambda edge: rank[edge[2]]), dtype=int).reshape(-1, 3)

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
        if self._in_order is None and len(parts := list(self.batches(values))) > 1:  # a cycle needs a matrix a draw
            return np.concatenate([self.mean(part) for part in parts])
        intercepts = np.zeros((self.size, 1, len(values)))
        intercepts[self.intercepts.targets, 0] = values[:, self.intercepts.columns].T
        return self._solve(values, intercepts)[:, 0].T

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """F V F', with the shape (draw, variable, variable)."""
        errors, shape = self.errors, (len(values), self.size, self.size)
        if self._in_order is not None:
            result, entries = np.empty(shape), np.column_stack([errors.columns, errors.sources, errors.targets])
            _covariances(
                np.ascontiguousarray(values, dtype=float),
                self._in_order,
                entries,
                result,
                *np.empty((2, self.size, 32)),
            )
            return result
        matrix = np.zeros(shape[::-1])
        matrix[errors.sources, errors.targets] = matrix[errors.targets, errors.sources] = values[:, errors.columns].T
        return np.moveaxis(self._solve(values, self._solve(values, matrix).swapaxes(0, 1)), 2, 0)

    def _solve(self, values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """F times a matrix of the shape (variable, column, draw), which is overwritten."""
        if self._in_order is None:
            a = np.repeat(np.eye(self.size)[None], len(values), axis=0)
            a[:, self.coefficients.targets, self.coefficients.sources] = -values[:, self.coefficients.columns]
            return np.moveaxis(np.linalg.solve(a, np.moveaxis(matrix, 2, 0)), 0, 2)
        coefficients = np.ascontiguousarray(values.T)
        for column, source, target in self._in_order.tolist():
            matrix[target] += coefficients[column] * matrix[source]
        return matrix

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


@bare_kernel
def _covariances(
    values: np.ndarray, edges: np.ndarray, entries: np.ndarray, result: np.ndarray, back: np.ndarray, forth: np.ndarray
) -> None:
    """F (V F') for each draw, a strip of columns at a time, which stays in the cache. `edges`, in topological order,
    and `entries` have the rows (column of a draw, source, target)."""
    size, width = back.shape
    for draw in range(len(values)):
        for first in range(0, size, width):
            own = min(width, size - first)
            for i in range(size):
                for k in range(own):
                    back[i, k], forth[i, k] = i == first + k, 0.0
            for e in range(len(edges) - 1, -1, -1):
                _add(back[edges[e, 1]], values[draw, edges[e, 0]], back[edges[e, 2]], own)
            for e in range(len(entries)):
                value, i, j = values[draw, entries[e, 0]], entries[e, 1], entries[e, 2]
                _add(forth[i], value, back[j], own)
                _add(forth[j], value, back[i], own * (i != j))
            for e in range(len(edges)):
                _add(forth[edges[e, 2]], values[draw, edges[e, 0]], forth[edges[e, 1]], own)
            for i in range(size):
                for k in range(own):
                    result[draw, i, first + k] = forth[i, k]


@bare_kernel
def _add(y: np.ndarray, a: float, x: np.ndarray, size: int) -> None:
    for k in range(size):
        y[k] += a * x[k]
