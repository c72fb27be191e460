"""The means and covariances that parameters imply. Values have a row for each draw, in the order of a log's columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.model.parameters import Parameter

BATCH_CELLS = 1_000_000


@dataclass(frozen=True)
class Positions:
    """Where the parameters of one kind stand in a draw, and in their matrix."""

    columns: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


class Unrolled:
    """The model as an acyclic graph, along whose edges F = (I - B)^-1 is applied.

    A variable in a loop has an inlet, a further node that takes its error and its parents from outside. The variable
    is the sum of the loop's inlets times the loop's (I - B)^-1. Any other variable and its inlet are one node.

    `edges` and `entries`, of both triangles of V, have the rows (column of `weights`, source, target), with nodes by
    their place in the topological `order`.
    """

    def __init__(self, graph: MixedGraph, coefficients: Positions, errors: Positions) -> None:
        self.inlet, self.loop_cells = np.arange(len(graph.vertices)), 0
        used = np.concatenate([coefficients.columns, errors.columns])
        self._span = slice(int(used.min()), int(used.max()) + 1)
        coefficients, errors = (replace(kind, columns=kind.columns - used.min()) for kind in (coefficients, errors))
        self._loops: list[tuple[int, Positions]] = []
        edges, within = np.column_stack([coefficients.columns, coefficients.sources, coefficients.targets]), []
        for members in (np.array([graph.index[name] for name in loop]) for loop in graph.loops()):
            size, inside = len(members), np.isin(edges[:, 1:], members).all(axis=1)
            self.inlet[members] = self.inlet.max() + 1 + np.arange(size)
            self._loops.append((size, Positions(edges[inside, 0], *members.searchsorted(edges[inside, 1:].T))))
            columns = np.ptp(used) + 1 + self.loop_cells + np.arange(size**2)
            within.append(np.column_stack([columns, np.tile(self.inlet[members], size), members.repeat(size)]))
            edges, self.loop_cells = edges[~inside], self.loop_cells + size**2
        edges[:, 2] = self.inlet[edges[:, 2]]
        edges = np.vstack([edges, *within])

        self.graph: nx.DiGraph = nx.empty_graph(int(self.inlet.max()) + 1, nx.DiGraph)
        self.graph.add_weighted_edges_from(edges[:, [1, 2, 0]].tolist(), weight="column")
        self.order = np.array(list(nx.topological_sort(self.graph)))
        self.rank = rank = self.order.argsort()
        edges[:, 1:] = rank[edges[:, 1:]]
        self.edges = edges[edges[:, 2].argsort(kind="stable")]
        rows = np.column_stack([errors.columns, rank[self.inlet[errors.sources]], rank[self.inlet[errors.targets]]])
        self.entries = np.vstack([rows, rows[rows[:, 1] != rows[:, 2]].take([0, 2, 1], axis=1)])

    def weights(self, values: np.ndarray) -> np.ndarray:
        """The part of each draw that has B and V, and then the `loop_cells` entries of the loops' (I - B)^-1."""
        values, inverses = values[:, self._span], []
        for size, inside in self._loops:
            a = np.repeat(np.eye(size)[None], len(values), axis=0)
            a[:, inside.targets, inside.sources] = -values[:, inside.columns]
            inverses.append(np.linalg.inv(a).reshape(len(values), size**2))
        return np.hstack([values, *inverses]) if inverses else values

    def solve(self, values: np.ndarray, rows: np.ndarray, given: np.ndarray) -> np.ndarray:
        """F times a matrix of the shape (variable, ..., draw), which is zero but for these `rows`."""
        weights, order = self.weights(values).T[self.edges[:, 0]], self.order.tolist()
        matrix = np.zeros((len(order), *given.shape[1:-1], len(values)))
        matrix[self.inlet[rows]] = given
        for weight, (_, source, target) in zip(weights, self.edges.tolist(), strict=True):
            matrix[order[target]] += weight * matrix[order[source]]
        return matrix[: len(self.inlet)]

    def sum_covariances(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From `weights` of the shape (group, draw, column): each group's sum of F V F', and each draw's diagonal."""
        from dmgpy.mixed.kernels.implied import STRIP, sum_covariances  # only now, as `check` needs no compiler
        from dmgpy.mixed.kernels.rows import padded

        size, n_nodes, groups = len(self.inlet), len(self.order), np.ascontiguousarray(groups, dtype=float)
        sums, variances = np.empty((len(groups), n_nodes, n_nodes)), np.empty((*groups.shape[:2], n_nodes))
        work, live = padded(3 * n_nodes, min(STRIP, n_nodes)), np.empty(3 * n_nodes, dtype=bool)
        sum_covariances(groups, self.edges, self.entries, self.order, sums, variances, work, live)
        return sums[:, :size, :size], variances[:, :, :size]


class Equations:
    """Y = B Y + mu + e with e ~ N(0, V), over the observed variables and then the latents. F is (I - B)^-1."""

    def __init__(
        self,
        graph: MixedGraph,
        n_observed: int,
        table: list[Parameter],
        columns: Iterable[int],
        held_correlation: pd.DataFrame | None = None,
    ) -> None:
        """`columns` are the places in `table`, and in a draw, of the graph's parameters."""
        self._graph, self._held_correlation = graph, held_correlation
        self.size, self.n_observed = len(graph.vertices), n_observed
        inside = [(k, table[k]) for k in columns if table[k].target in graph.index]
        inside = [(k, p) for k, p in inside if p.kind in ("intercept", "threshold") or p.source in graph.index]

        def positions(*kinds: str) -> Positions:
            rows = [(k, graph.index.get(p.source, -1), graph.index[p.target]) for k, p in inside if p.kind in kinds]
            return Positions(*np.array(rows, dtype=int).reshape(-1, 3).T)

        self.coefficients, self.intercepts = positions("coefficient"), positions("intercept")
        self.errors, self.thresholds = positions("variance", "covariance"), positions("threshold")
        self.columns = np.array([k for k, parameter in inside if parameter.kind != "threshold"], dtype=int)
        """Those of all the parameters that move these variables' moments."""

    @cached_property
    def unrolled(self) -> Unrolled:
        return Unrolled(self._graph, self.coefficients, self.errors)

    def batches(self, values: np.ndarray, cells: int = 0) -> Iterator[np.ndarray]:
        """The draws, a few at a time, so that a matrix for each (or else so many `cells`) takes little memory."""
        return _batches(values, max(self.size**2, cells))

    def total_effects(self, values: np.ndarray) -> np.ndarray:
        """F, with the shape (draw, to, from)."""
        return np.moveaxis(self.unrolled.solve(values, np.arange(self.size), np.eye(self.size)[:, :, None]), 2, 0)

    def effects_of(self, values: np.ndarray, sources: Iterable[int]) -> Iterator[dict[int, np.ndarray]]:
        """For each source, its column of F by draw, at its descendants alone."""
        graph, rank = self.unrolled.graph, self.unrolled.rank
        weights = np.ascontiguousarray(self.unrolled.weights(values).T)
        for inlet in self.unrolled.inlet[list(sources)].tolist():
            totals = {inlet: np.ones(len(values))}
            for node in sorted(nx.descendants(graph, inlet), key=rank.__getitem__):
                into = [(parent, k) for parent, _, k in graph.in_edges(node, data="column") if parent in totals]
                totals[node] = np.asarray(sum(weights[k] * totals[parent] for parent, k in into))
            yield totals

    def mean(self, values: np.ndarray) -> np.ndarray:
        """F mu, with the shape (draw, variable)."""
        parts, intercepts = _batches(values, self.unrolled.loop_cells), self.intercepts
        means = [self.unrolled.solve(part, intercepts.targets, part[:, intercepts.columns].T).T for part in parts]
        return np.concatenate([np.empty((0, self.size)), *means])

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """F V F', with the shape (draw, variable, variable)."""
        return self.unrolled.sum_covariances(self.unrolled.weights(values)[:, None])[0]

    def summed_covariance(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of F V F' over the draws, and each one's diagonal, without holding a matrix for each."""
        total, diagonals = np.zeros((self.size, self.size)), []
        for part in _batches(values, self.unrolled.loop_cells):
            (summed,), (variances,) = self.unrolled.sum_covariances(self.unrolled.weights(part)[None])
            total += summed
            diagonals.append(variances)
        variances = np.concatenate(diagonals)
        if self._held_correlation is not None:
            self._add_held_covariances(self._held_correlation, values, total, variances)
        return total, variances

    def _add_held_covariances(
        self, correlation: pd.DataFrame, values: np.ndarray, total: np.ndarray, variances: np.ndarray
    ) -> None:
        """Add G C G', where G is the effects of one standard deviation of each held covariate, and C their sample
        correlations that no `<->` stands for. Off the diagonal, a few evenly spaced draws give G's spread."""
        names = [name for name in correlation.index if name in self._graph.index]
        sources = [self._graph.index[name] for name in names]
        joined = nx.to_numpy_array(self._graph.bidirected, names) + np.eye(len(names))
        lacking = np.where(joined > 0, 0.0, correlation.loc[names, names])
        effects: dict[int, dict[int, np.ndarray]] = {}
        for k, totals in enumerate(self.effects_of(values, sources)):
            for node in totals.keys() & range(self.size):
                effects.setdefault(node, {})[k] = totals[node] * np.sqrt(variances[:, sources[k]])
        few = np.linspace(0, len(values) - 1, min(len(values), 4)).astype(int)
        mean, spread = np.zeros((self.size, len(names))), np.zeros((len(few), self.size, len(names)))
        for node, by_source in effects.items():
            at, g = list(by_source), np.column_stack(list(by_source.values()))
            variances[:, node] += ((g @ lacking[np.ix_(at, at)]) * g).sum(axis=1)
            mean[node, at] = g.mean(axis=0)
            spread[:, node, at] = g[few] - mean[node, at]
        total += len(values) * (mean @ lacking @ mean.T + sum(g @ lacking @ g.T for g in spread) / len(few))
        np.fill_diagonal(total, variances.sum(axis=0))

    def simulate(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The observed variables' F (mu + e) in one row for each draw. It needs a matrix only for each district."""
        errors, intercept = self.errors, self.intercepts.columns[np.argsort(self.intercepts.targets)]
        districts = [np.array([self._graph.index[name] for name in names]) for names in self._graph.districts()]
        rows = []
        for batch in _batches(values, values.shape[1] + max(map(len, districts)) ** 2):
            noise, moved = rng.standard_normal((len(batch), self.size, 1)), batch.copy()
            for members in districts:
                inside, block = np.isin(errors.sources, members), np.zeros((len(batch), len(members), len(members)))
                i, j = members.searchsorted([errors.sources[inside], errors.targets[inside]])
                block[:, i, j] = block[:, j, i] = batch[:, errors.columns[inside]]
                root = np.linalg.cholesky(block) if len(members) > 1 else np.sqrt(block)
                moved[:, intercept[members]] += (root @ noise[:, members])[:, :, 0]
            rows.append(self.mean(moved)[:, : self.n_observed])
        return np.concatenate(rows)

    def standardize(self, values: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """The parameters with every variable scaled by its implied `sd`, as lavaan's `std.all`: so an error variance
        is the share left unexplained, and an error covariance is the errors' correlation. A negative `sd` reverses its
        variable."""
        coefficients, errors = self.coefficients, self.errors
        standardized, sd = values.copy(), np.where(sd != 0, sd, np.nan)  # a latent with no variance has no such units
        standardized[:, coefficients.columns] *= sd[:, coefficients.sources] / sd[:, coefficients.targets]
        for locations in (self.intercepts, self.thresholds):
            standardized[:, locations.columns] /= sd[:, locations.targets]
        diagonal, error_sd = errors.sources == errors.targets, np.empty_like(sd)
        error_sd[:, errors.targets[diagonal]] = np.sqrt(values[:, errors.columns[diagonal]])
        error_sd *= np.sign(sd)
        standardized[:, errors.columns[diagonal]] /= sd[:, errors.targets[diagonal]] ** 2
        standardized[:, errors.columns[~diagonal]] /= (
            error_sd[:, errors.sources[~diagonal]] * error_sd[:, errors.targets[~diagonal]]
        )
        return standardized

    def reverse(self, values: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """The parameters with each continuous variable multiplied by its sign in each draw."""
        turned = values.copy()
        for edges in (self.coefficients, self.errors):
            turned[:, edges.columns] *= signs[:, edges.sources] * signs[:, edges.targets]
        turned[:, self.intercepts.columns] *= signs[:, self.intercepts.targets]
        return turned


class JoinedEquations(Equations):
    """Those of several blocks, each with the positions of its variables. Covariances are found block by block."""

    def __init__(
        self, graph: MixedGraph, n_observed: int, table: list[Parameter], parts: list[tuple[Equations, list[int]]]
    ) -> None:
        super().__init__(graph, n_observed, table, range(len(table)))
        self._parts = parts

    def covariance(self, values: np.ndarray) -> np.ndarray:
        covariance = np.zeros((len(values), self.size, self.size))
        for equations, rows in self._parts:
            covariance[:, np.array(rows)[:, None], rows] = equations.covariance(values)
        return covariance

    def summed_covariance(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total, variances = np.zeros((self.size, self.size)), np.empty((len(values), self.size))
        for equations, rows in self._parts:
            total[np.ix_(rows, rows)], variances[:, rows] = equations.summed_covariance(values)
        return total, variances


def _batches(values: np.ndarray, cells: int) -> Iterator[np.ndarray]:
    """The draws in parts, given the cells that each one needs."""
    size = max(1, BATCH_CELLS // cells if cells else len(values))
    return (values[start : start + size] for start in range(0, len(values), size))
