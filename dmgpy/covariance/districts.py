"""A graph's districts as arrays. Every distribution and estimator here is a product over districts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from dmgpy.errors import InputError
from dmgpy.graphs import classes


@dataclass(frozen=True, eq=False)
class District:
    """A connected component with its vertices in an order. `places` are their numbers in the whole graph.

    Vertex i's parents are its earlier neighbours, n_i in number, and c_i counts its later ones.
    """

    names: list
    places: np.ndarray
    adjacent: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def n_earlier(self) -> np.ndarray:
        return np.tril(self.adjacent).sum(axis=1)

    @cached_property
    def n_later(self) -> np.ndarray:
        return np.triu(self.adjacent).sum(axis=1)

    @cached_property
    def degrees(self) -> np.ndarray:
        return self.adjacent.sum(axis=1)

    @cached_property
    def spouses(self) -> tuple[np.ndarray, np.ndarray]:
        """Each vertex's neighbours, as `sparse_rows` gives them."""
        return sparse_rows(self.adjacent)

    @cached_property
    def closed(self) -> np.ndarray:
        """Where a covariance matrix may be other than zero."""
        return self.adjacent | np.eye(len(self), dtype=bool)

    @cached_property
    def entries(self) -> tuple[np.ndarray, ...]:
        """The rows and columns of a covariance matrix's free entries: the upper triangle, row by row."""
        return np.nonzero(np.triu(self.closed))

    @cached_property
    def is_hasse(self) -> bool:
        """Whether the order is a Hasse order, so that the closed forms hold."""
        return classes.is_hasse_order(self._neighbours, range(len(self)))

    @cached_property
    def is_elimination(self) -> bool:
        """Whether the order is an elimination order, so that Sigma = L D L' has its zeros in L."""
        return classes.is_elimination_order(self._neighbours, range(len(self)))

    @property
    def _neighbours(self) -> list[list[int]]:
        return [np.flatnonzero(row).tolist() for row in self.adjacent]

    @cached_property
    def twin_classes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each class of vertices with the same neighbourhood, with the parents that they share: those below it.

        A member's parents are these and the earlier members. Only outside a Hasse order does that split a class.
        """
        twins: dict[tuple[bytes, int], list[int]] = {}
        seen: Counter[bytes] = Counter()
        for vertex, key in enumerate(map(np.ndarray.tobytes, self.closed)):
            twins.setdefault((key, self.n_earlier[vertex] - seen[key]), []).append(vertex)
            seen[key] += 1
        return [(np.flatnonzero(self.adjacent[group[0], : group[0]]), np.array(group)) for group in twins.values()]

    def block(self, matrix: np.ndarray) -> np.ndarray:
        """The district's part of a matrix, or of a stack of matrices, on the whole graph."""
        return np.ascontiguousarray(block(matrix, self.places, self.places))

    def matrix(self, entries: np.ndarray) -> np.ndarray:
        """The symmetric matrix, or stack of them, with these free entries."""
        (rows, columns), matrix = self.entries, np.zeros((*entries.shape[:-1], len(self), len(self)))
        matrix[..., rows, columns] = matrix[..., columns, rows] = entries
        return matrix

    def reordered(self, order: Sequence[int]) -> "District":
        chosen = np.asarray(order)
        adjacent = np.ascontiguousarray(block(self.adjacent, chosen, chosen))
        return District([self.names[vertex] for vertex in order], self.places[chosen], adjacent)


def split(graph: nx.Graph, order: Sequence | None = None) -> list[District]:
    """The districts, with their vertices in `order`: by default a Hasse or elimination order where one exists."""
    if graph.is_directed() or not len(graph):
        raise InputError("the graph is directed or has no vertices", "Give an undirected networkx graph")
    order = classes.search_order(graph) if order is None else order
    place, rank = ({vertex: number for number, vertex in enumerate(vertices)} for vertices in (graph, order))
    districts = []
    for component in nx.connected_components(graph):
        names = sorted(component, key=rank.__getitem__)
        local = {vertex: number for number, vertex in enumerate(names)}
        adjacent = np.zeros((len(names), len(names)), dtype=bool)
        for number, vertex in enumerate(names):
            adjacent[number, [local[other] for other in graph[vertex] if other != vertex]] = True
        districts.append(District(names, np.array([place[vertex] for vertex in names]), adjacent))
    return districts


def join(districts: Sequence[District], blocks: Sequence[np.ndarray]) -> np.ndarray:
    """The matrix, or stack of matrices, that has these blocks on the districts and zeros between them."""
    size = sum(map(len, districts))
    matrix = np.zeros((*blocks[0].shape[:-2], size, size), dtype=blocks[0].dtype)
    for district, part in zip(districts, blocks, strict=True):
        matrix[..., district.places[:, None], district.places] = part
    return matrix


def block(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix[..., rows[:, None], columns]


def sparse_rows(pattern: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For kernels: row i of the pattern is true at `members[starts[i]:starts[i + 1]]`."""
    return np.concatenate([[0], np.cumsum(pattern.sum(axis=1))]), np.nonzero(pattern)[1].copy()
