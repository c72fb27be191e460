"""Which effects the data determine. One can be identified though its edges are not, as a total effect past a bow is.

An effect is identified if it stays as it is along a random direction that leaves the observed moments unchanged. As in
`model.identification`, the arithmetic is exact, modulo a prime.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.analysis.paths import Paths
from dmgpy.mixed.analysis.summaries import Estimates
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.identification.modular import PRIME, echelon, inverse, product, reduced, residue
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.problem import Problem


@dataclass(frozen=True)
class _Moved:
    """One block's B, F = (I - B)^-1 and variances. The first axis of each has the value, and then the slope."""

    index: dict[str, int]
    coefficients: np.ndarray
    effects: np.ndarray
    variances: np.ndarray


class Identified(NamedTuple):
    """Whether the data determine an effect, and its standardised value; or do so only with a stated prior."""

    identified: bool
    standardized_identified: bool
    by_prior: bool


class EffectIdentification:
    def __init__(self, estimates: Estimates, paths: Paths) -> None:
        self._paths, self._has_products = paths, bool(estimates.problem.specification.products)
        self._by_data = _UnseenMove(estimates.problem, set(estimates.unidentified))
        self._with_prior = _UnseenMove(estimates.problem, set(estimates.undetermined))

    def of(self, path: list[str], kind: str) -> Identified:
        """The "total" or "indirect" effect between the path's ends, or else the product along the path."""
        raw, standardized = self._is_spared(self._by_data, path, kind)
        by_prior = not (raw and standardized) and all(self._is_spared(self._with_prior, path, kind))
        return Identified(raw, standardized, by_prior)

    def _is_spared(self, move: "_UnseenMove", path: list[str], kind: str) -> tuple[bool, bool]:
        raw, standardized = move.spares(path, kind)
        if self._has_products and move.loose:  # a slope at a point is no parameter, so all on its way must be known
            raw = move.loose.isdisjoint(self._paths.parameters(path[0], path[-1]))
            standardized = raw and standardized
        return raw, standardized


class _UnseenMove:
    """A move of the parameters named `loose`: along a null direction of the model or, for those that only this sample
    leaves undetermined, at random."""

    def __init__(self, problem: Problem, loose: set[str]) -> None:
        self.loose = loose
        self._of_variable: dict[str, _Moved] = {}
        if not loose:
            return
        rng, move = np.random.default_rng(0), dict(problem.identification.unseen_move)
        for tie in problem.specification.ties():
            random_value, random_slope = rng.integers(1, PRIME, 2).tolist()
            value = random_value if tie[0].value is None else residue(float(tie[0].value))
            value, slope = move.get(tie[0], (value, 0))
            move |= dict.fromkeys(tie, (value, (slope or random_slope) if tie[0].name in loose else 0))
        for block in problem.specification.blocks:
            self._of_variable |= dict.fromkeys(block.graph.vertices, _moved(block, move))

    def spares(self, path: list[str], kind: str) -> tuple[bool, bool]:
        """Whether an effect stays as it is, and whether its standardised value does."""
        if (block := self._of_variable.get(path[0])) is None:
            return True, True
        rows = [block.index[name] for name in path]
        source, target = rows[0], rows[-1]
        if kind == "total":
            value, slope = block.effects[:, target, source].tolist()
        elif kind == "indirect":
            value, slope = (block.effects[:, target, source] - block.coefficients[:, target, source]).tolist()
        else:
            value, slope = 1, 0
            for parent, child in pairwise(rows):
                factor, change = block.coefficients[:, child, parent].tolist()
                value, slope = value * factor, slope * factor + value * change
        of_source, of_target = (
            change * inverse(size) for size, change in block.variances[:, [source, target]].T.tolist()
        )
        return slope % PRIME == 0, (2 * slope + value * (of_source - of_target)) % PRIME == 0


def _moved(block: Block, move: dict[Parameter, tuple[int, int]]) -> _Moved:
    """dF = F dB F, and the variances are the diagonal of F V F'."""
    equations, size = block.equations, block.equations.size
    coefficients, errors = np.zeros((2, 2, size, size), dtype=np.int64)
    for matrix, edges in ((coefficients, equations.coefficients), (errors, equations.errors)):
        matrix[:, edges.targets, edges.sources] = np.reshape([move[block.table[k]] for k in edges.columns], (-1, 2)).T
    errors = np.maximum(errors, errors.mT)
    identity = np.eye(size, dtype=np.int64)
    rows, pivots = echelon(np.hstack([reduced(identity - coefficients[0]), identity]))
    effects = rows[np.argsort(pivots), size:]
    slopes = product(product(effects, coefficients[1]), effects)

    def diagonal(left: np.ndarray, middle: np.ndarray) -> np.ndarray:
        return reduced(reduced(product(left, middle) * effects).sum(axis=1))

    variances = [diagonal(effects, errors[0]), 2 * diagonal(slopes, errors[0]) + diagonal(effects, errors[1])]
    return _Moved(block.graph.index, coefficients, np.array([effects, slopes]), np.array(variances))
