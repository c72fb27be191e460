"""The directed paths of a model, and the parts of an effect along them.

With products, an effect is a derivative at a point: b x z adds b z to the slope of x, and b x to that of z.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import groupby, islice, pairwise
from operator import itemgetter

import networkx as nx
import numpy as np

from dmgpy.mixed.problem import Problem

MOST_PATHS = 200
Pair = tuple[str, str]


class Paths:
    """`arrows` has the edges that are not fixed at 0, with a product's edges given to its factors. Each has the names
    of its `parameters`, and its slope's `column` in what `slopes` returns."""

    def __init__(self, problem: Problem) -> None:
        specification = self._specification = problem.specification
        products = specification.products
        self.arrows: nx.DiGraph = nx.DiGraph()
        self.arrows.add_nodes_from(name for name in specification.variables if name not in products)
        self._terms: dict[Pair, list[tuple[int, tuple[str, ...]]]] = {}
        """By arrow, each product's coefficient in its slope, with the other factors."""
        edges = [p for p in specification.of_kind("coefficient") if p.value != 0 and p.target not in products]
        for edge in (edge for edge in edges if edge.source not in products):
            self.arrows.add_edge(edge.source, edge.target, column=specification.position[edge], parameters=[edge.name])
        for edge in (edge for edge in edges if edge.source in products):
            for factor, others in _each_with_others(products[edge.source]):
                if not self.arrows.has_edge(factor, edge.target):
                    self.arrows.add_edge(factor, edge.target, parameters=[])
                self.arrows.edges[factor, edge.target]["parameters"].append(edge.name)
                self._terms.setdefault((factor, edge.target), []).append((specification.position[edge], others))
        for column, pair in enumerate(self._terms, len(specification.columns)):
            if "column" in self.arrows.edges[pair]:
                self._terms[pair].append((self.arrows.edges[pair]["column"], ()))
            self.arrows.edges[pair]["column"] = column
        self.reach = {name: nx.descendants(self.arrows, name) for name in self.arrows}
        self.loops = [name for part in nx.strongly_connected_components(self.arrows) if len(part) > 1 for name in part]
        self.warnings: list[str] = []

    def slopes(self, values: np.ndarray, point: Mapping[str, float]) -> np.ndarray:
        """The draws of the linear model that touches this one where the factors are at `point`."""
        if not self._specification.products:
            return values
        for block in self._specification.blocks:
            for name, factors in block.products.items():
                gradient = dict.fromkeys(factors, 0.0)
                for factor, others in _each_with_others(factors):
                    gradient[factor] += math.prod(point[other] for other in others)
                values = block.with_equation(values, name, gradient, 0.0, 0.0)
        moderated = [
            sum(values[:, column] * math.prod(point[other] for other in others) for column, others in terms)
            for terms in self._terms.values()
        ]
        return np.column_stack([values, *moderated])

    def parts(
        self, slopes: np.ndarray, pairs: list[Pair], by_path: bool
    ) -> Iterator[tuple[dict[str, np.ndarray], dict[str, list[str]]]]:
        """For each pair, the kinds of effect that its graph allows, by draw; and the path of each that has one."""
        arrows = self.arrows
        for (source, target), total in zip(pairs, self._totals(slopes, pairs), strict=True):
            edge = arrows.get_edge_data(source, target)
            parts = {"direct": slopes[:, edge["column"]]} if edge else {}
            if not edge or target in self.loops or any(target in self.reach[child] for child in arrows[source]):
                parts["indirect"] = total - parts.get("direct", 0)
            paths = self._indirect_paths(source, target) if by_path and not self.loops else {}
            for kind, path in paths.items():
                parts[kind] = slopes[:, [arrows.edges[edge]["column"] for edge in pairwise(path)]].prod(axis=1)
            if len(parts) > 1:
                parts["total"] = total
            yield parts, paths

    def parameters(self, source: str, target: str) -> set[str]:
        """The names of the coefficients on the paths from one variable to another."""
        return {name for *_, names in self._between(source, target).edges(data="parameters") for name in names}

    def is_moderated(self, source: str, target: str) -> bool:
        return not self._terms.keys().isdisjoint(self._between(source, target).edges)

    def _between(self, source: str, target: str) -> nx.DiGraph:
        return self.arrows.subgraph([source, target, *(n for n in self.reach[source] if target in self.reach[n])])

    def _totals(self, slopes: np.ndarray, pairs: list[Pair]) -> Iterator[np.ndarray]:
        index = self._specification.graph.index
        runs = [(index[source], [index[end] for _, end in run]) for source, run in groupby(pairs, key=itemgetter(0))]
        columns = self._specification.equations.effects_of(slopes, [source for source, _ in runs])
        for (_, targets), totals in zip(runs, columns, strict=True):
            yield from (totals[target] for target in targets)

    def _indirect_paths(self, source: str, target: str) -> dict[str, list[str]]:
        """Each by the name of its effect."""
        every = nx.all_simple_paths(self._between(source, target), source, target)
        paths = list(islice((path for path in every if len(path) > 2), MOST_PATHS + 1))
        if len(paths) > MOST_PATHS:
            self.warnings.append(
                f"More than {MOST_PATHS} paths lead from {source} to {target}, so they are not listed."
            )
            return {}
        return {"via " + " -> ".join(path[1:-1]): path for path in sorted(paths, key=len)}


def _each_with_others(factors: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    return ((factor, factors[:k] + factors[k + 1 :]) for k, factor in enumerate(factors))
