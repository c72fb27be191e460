"""Growth factors in a basis that does not depend on the origin or the unit of time.

Latents whose loadings on the same indicators are all fixed matter only through the span of those loadings, if they are
alike in the rest of the model. So the default prior is stated for, and the sampler works on, F* = M F, whose loadings
are orthogonal. Draws are carried back to the user's factors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT


@dataclass(frozen=True)
class GrowthFactors:
    """`loadings` has a row for each of the `indicators`, and a column for each of the `latents`."""

    latents: list[str]
    indicators: list[str]
    loadings: np.ndarray

    @property
    def inflation(self) -> np.ndarray:
        """How much wider each factor's distribution is for the others' loadings being like its: the root of its VIF."""
        return np.linalg.norm(np.linalg.pinv(self.loadings / np.linalg.norm(self.loadings, axis=0)), axis=1)


def growth_factors(specification: Specification) -> Iterator[GrowthFactors]:
    """The sets of latents that share two or more children by fixed loadings, which are linearly independent."""
    fixed = {
        name: {p.target: p.value for p in specification.loadings(name) if p.value} for name in specification.latent
    }
    fixed = {name: loadings for name, loadings in fixed.items() if len(loadings) > 1}
    shared = nx.Graph((name, ("child", child)) for name, loadings in fixed.items() for child in loadings)
    for part in nx.connected_components(shared):
        latents = specification.graph.in_order(part.intersection(fixed))
        indicators = specification.graph.in_order({child for name in latents for child in fixed[name]})
        edges = (specification.find(name, DIRECTED, child) for name in latents for child in indicators)
        loadings = np.array([[fixed[name].get(child, 0.0) for name in latents] for child in indicators])
        is_independent = np.linalg.matrix_rank(loadings / np.linalg.norm(loadings, axis=0), 1e-12) == len(latents)
        is_fixed = all(edge is None or edge.value is not None for edge in edges)
        if is_independent and is_fixed and not part.intersection(indicators):
            yield GrowthFactors(latents, indicators, loadings)


class Basis:
    """The user's `written` model, and the same model as a `specification` with orthogonal growth factors.

    The two share their parameters' objects, but for those factors' loadings. Unless `orthogonal`, they are one.
    """

    def __init__(self, written: Specification, orthogonal: bool = True) -> None:
        self.written = self.specification = written
        self._changes: list[tuple[GrowthFactors, np.ndarray]] = []
        loadings: dict[tuple[str, str], float] = {}
        for factors in growth_factors(written) if orthogonal else ():
            if len(factors.latents) > 1 and _are_alike(written, factors):
                new = _orthogonal_loadings(written, factors)
                self._changes.append((factors, new.T @ factors.loadings / len(new)))
                for child, row in zip(factors.indicators, new.tolist(), strict=True):
                    loadings |= {(name, child): value for name, value in zip(factors.latents, row, strict=True)}
        if loadings:
            graph = written.graph
            kept = [p for p in written.parameters if p.arrow != DIRECTED or (p.source, p.target) not in loadings]
            added = [
                Parameter(name, DIRECTED, child, value, block=written.block_of(name))
                for (name, child), value in loadings.items()
            ]
            graph = MixedGraph(graph.vertices, [*graph.directed.edges, *loadings], graph.bidirected.edges)
            self.specification = replace(written, graph=graph, parameters=[*added, *kept])

    @property
    def latents(self) -> set[str]:
        """Those whose meaning differs between the two."""
        return {name for factors, _ in self._changes for name in factors.latents}

    def to_written(self, values: np.ndarray) -> np.ndarray:
        """Draws of `specification`'s parameters as draws of the user's."""
        if self._changes:
            values = _carry(values, self.specification, self.written)
            for factors, matrix in self._changes:
                self._change(values, factors, np.linalg.inv(matrix))
        return values

    def from_written(self, values: np.ndarray) -> np.ndarray:
        values = values[:, : len(self.written.parameters)].copy()
        for factors, matrix in self._changes:
            self._change(values, factors, matrix)
        return _carry(values, self.written, self.specification) if self._changes else values

    def written_weights(self, weights: np.ndarray) -> np.ndarray:
        """Columns z, of weights on the variables, as the weights M'z on the user's, at their loadings' length."""
        weights = weights.copy()
        for factors, matrix in self._changes:
            rows = [self.written.graph.index[name] for name in factors.latents]
            weights[rows] = (matrix / np.linalg.norm(matrix, axis=0)).T @ weights[rows]
        return weights

    def _change(self, values: np.ndarray, factors: GrowthFactors, matrix: np.ndarray) -> None:
        """In place: the free parameters, in the user's columns, of `matrix` times the factors."""
        written, latents = self.written, factors.latents

        def columns(parameters: Iterator[Parameter | None]) -> list[int]:
            return [written.position[parameter] for parameter in parameters if parameter]

        random = [k for k, name in enumerate(latents) if written.variance(name).value is None]
        within, varying = matrix[np.ix_(random, random)], [latents[k] for k in random]
        for source in (INTERCEPT, *written.graph.parents(latents[0])):
            at = columns(written.find(source, DIRECTED, name) for name in latents)
            values[:, at] = values[:, at] @ matrix.T
        for child in set(written.graph.children(latents[0])).difference(factors.indicators):
            at = columns(written.find(name, DIRECTED, child) for name in latents)
            values[:, at] = values[:, at] @ np.linalg.inv(matrix)
        for spouse in {spouse for name in varying for spouse in written.graph.spouses(name)}.difference(latents):
            at = columns(written.find(spouse, BIDIRECTED, name) for name in varying)
            values[:, at] = values[:, at] @ within.T
        if varying:
            at = columns(written.find(one, BIDIRECTED, other) for one in varying for other in varying)
            values[:, at] = values[:, at] @ np.kron(within, within).T


def _carry(values: np.ndarray, source: Specification, target: Specification) -> np.ndarray:
    """The columns in another table's order, with its fixed loadings."""
    carried = np.empty((len(values), len(target.parameters)), order="F")
    for parameter, k in target.position.items():
        carried[:, k] = values[:, source.position[parameter]] if parameter in source.position else parameter.value
    return carried


def _are_alike(specification: Specification, factors: GrowthFactors) -> bool:
    """Whether every change of basis leaves the model's form as it is, and no line states a value or a prior.

    The factors need the same parents and other children. Those with a variance need the same spouses, and each other.
    """
    graph, latents, indicators = specification.graph, set(factors.latents), set(factors.indicators)
    random = [name for name in latents if specification.variance(name).value != 0]
    families = {(frozenset(graph.parents(name)), frozenset(graph.children(name)) - indicators) for name in latents}
    if len(families) > 1 or len({frozenset([name, *graph.spouses(name)]) for name in random}) > 1:
        return False
    if latents.intersection(graph.parents(factors.latents[0])):
        return False
    if any(latents.intersection([entry.source, entry.target]) for entry in specification.scale_entries):
        return False
    intercepts = {specification.intercept(name).value for name in latents}
    untied = {parameter for parameter in specification.untied if not parameter.prior}
    return intercepts in ({None}, {0}) and all(
        p in untied
        or (p.source in latents and p.target in indicators)
        or (p.value == 0 and p.kind in ("intercept", "variance"))
        for p in specification.parameters
        if p.source in latents or p.target in latents
    )


def _orthogonal_loadings(specification: Specification, factors: GrowthFactors) -> np.ndarray:
    """Loadings of unit mean square. The factors with a variance keep their span, whose axes are then those of its
    indicators' leverages: they depend on the span alone."""
    is_random = np.array([specification.variance(name).value != 0 for name in factors.latents])
    order, count = np.argsort(~is_random, kind="stable"), is_random.sum()
    axes = np.linalg.qr(factors.loadings[:, order])[0]
    for part in (axes[:, :count], axes[:, count:]):
        part[:] = part @ np.linalg.eigh(part.T * (part**2).sum(axis=1) @ part)[1]
    return np.sqrt(len(axes)) * np.where(np.abs(axes) < 1e-6, 0.0, axes)[:, np.argsort(order)]
