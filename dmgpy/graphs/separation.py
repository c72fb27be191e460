"""m-separation in a mixed graph, which may have cycles, for many questions at once.

A and B are m-separated by Z if Z blocks every path between them: at a vertex in Z that is no collider, or at a collider
with no descendant in Z. Equivalently, every walk among the ancestors of A, B and Z passes through some vertex of Z
that is no collider there. In a linear model, cyclic or not, that is exactly when the partial covariance of A and B
given Z is zero for all values of the parameters.

Questions come as boolean arrays of the shape (questions, vertices). Inside, a vertex has one integer whose bits stand
for the questions, so that a pass over the edges serves them all.
"""

from collections.abc import Iterable, Iterator

import networkx as nx
import numpy as np

from dmgpy.graphs.mixed import MixedGraph

Bits = list[int]


class Separation:
    """Answers questions of m-separation in one graph."""

    def __init__(self, graph: MixedGraph) -> None:
        self.graph, index = graph, graph.index
        parts = nx.condensation(graph.directed)
        sorted_parts = (parts.nodes[part]["members"] for part in nx.topological_sort(parts))
        self.order = [index[name] for members in sorted_parts for name in graph.in_order(members)]
        """The vertices' numbers, with parents before children except within a cycle."""
        self._parents, self._children, self._spouses = (
            [[index[other] for other in neighbours[name]] for name in graph.vertices]
            for neighbours in (graph.directed.pred, graph.directed.succ, graph.bidirected.adj)
        )

    def mask(self, names: Iterable[str]) -> np.ndarray:
        """A set of vertices, as one row."""
        row = np.zeros((1, len(self.order)), dtype=bool)
        row[0, [self.graph.index[name] for name in names]] = True
        return row

    def names(self, row: np.ndarray) -> list[str]:
        return [self.graph.vertices[k] for k in row.nonzero()[0].tolist()]

    def ancestors(self, sets: np.ndarray) -> np.ndarray:
        """Each set with its ancestors."""
        return _unpack(self._ancestors(_pack(sets)), len(sets))

    def separated(self, first: np.ndarray, second: np.ndarray, given: np.ndarray) -> np.ndarray:
        """For each row, whether `given` separates `first` from `second`. A single row stands for all."""
        first, second, given = np.broadcast_arrays(first, second, given)
        reached = self._reach(_pack(first), self._ancestors(_pack(first | second | given)), _pack(given))
        return ~(_unpack(reached, len(first)) & second).any(axis=1)

    def nearest(self, first: np.ndarray, second: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, whether some `allowed` vertices separate the two, and the minimal such set nearest to `first`.

        If any set does, the allowed ancestors of the two do. Of those, the ones that stop a walk from `first` are
        enough, and of these the ones that stop a walk from `second` are needed.
        """
        first, second, allowed = np.broadcast_arrays(first, second, allowed)
        inside = self._ancestors(_pack(first | second))
        from_first = _unpack(self._reach(_pack(first), inside, _pack(allowed & ~first & ~second)), len(first))
        enough = from_first & allowed & ~first & ~second
        from_second = _unpack(self._reach(_pack(second), inside, _pack(enough)), len(first))
        return ~(from_first & second).any(axis=1), enough & from_second

    def minimal_separators(self, first: str, second: str, allowed: Iterable[str]) -> Iterator[list[str]]:
        """Every minimal separator among the `allowed` vertices, once, with a polynomial delay between them.

        Given the one nearest to `first`, each other lacks some earliest member of it and keeps those before that.
        """
        ends = self.mask([first]), self.mask([second])
        branches = [(self.mask(allowed), self.mask([]))]
        while branches:
            usable, kept = branches.pop()
            exists, separators = self.nearest(*ends, usable)
            for k in np.flatnonzero(exists & (separators >= kept).all(axis=1)):
                yield self.names(separators[k])
                dropped = np.eye(len(self.order), dtype=bool)[separators[k] & ~kept[k]]
                if len(dropped):
                    earlier = np.logical_or.accumulate(dropped) & ~dropped
                    branches.append((usable[k] & ~dropped, kept[k] | earlier))

    def _ancestors(self, sets: Bits) -> Bits:
        before = None
        while sets != before:  # only a cycle needs more than one pass
            before = sets.copy()
            for vertex in reversed(self.order):
                for child in self._children[vertex]:
                    sets[vertex] |= sets[child]
        return sets

    def _reach(self, starts: Bits, inside: Bits, given: Bits) -> Bits:
        """Where walks arrive that stay `inside`, an ancestral set, and pass `given` vertices only as colliders."""
        by_tail, by_head = starts.copy(), [0] * len(starts)  # How a walk arrives: the last edge's mark at the vertex.
        may_leave_by_head, may_leave_by_tail = starts.copy(), starts.copy()
        before = None
        while (by_tail, by_head) != before:
            before = by_tail.copy(), by_head.copy()
            for vertex in [*reversed(self.order), *self.order]:
                head, tail = by_head[vertex], by_tail[vertex]
                for child in self._children[vertex]:
                    tail |= may_leave_by_head[child]
                for parent in self._parents[vertex]:
                    head |= may_leave_by_tail[parent]
                for spouse in self._spouses[vertex]:
                    head |= may_leave_by_head[spouse]
                by_head[vertex], by_tail[vertex] = head & inside[vertex], tail
                may_leave_by_head[vertex] = by_head[vertex] | (tail & ~given[vertex])
                may_leave_by_tail[vertex] = (by_head[vertex] | tail) & ~given[vertex]
        return [head | tail for head, tail in zip(by_head, by_tail, strict=True)]


def _pack(sets: np.ndarray) -> Bits:
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(sets.T, axis=1, bitorder="little")]


def _unpack(bits: Bits, n_questions: int) -> np.ndarray:
    packed = b"".join(vertex.to_bytes((n_questions + 7) // 8, "little") for vertex in bits)
    rows = np.frombuffer(packed, np.uint8).reshape(len(bits), (n_questions + 7) // 8)
    return np.unpackbits(rows, axis=1, count=n_questions, bitorder="little").T.view(bool)
