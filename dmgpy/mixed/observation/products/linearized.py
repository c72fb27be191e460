"""Rows of a model with products, each under the linear model that is exact for it.

Where all of a product's factors but one are known, it is a multiple of that one. With this as its equation, the row's
hidden values are Gaussian, and an intervention's effects are linear.
"""

import math
from dataclasses import dataclass

import networkx as nx
import numpy as np

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.products import causal_graph
from dmgpy.mixed.observation.prediction.intervention import Intervention
from dmgpy.mixed.observation.products.equations import detached

NEGLIGIBLE_SD = 1e-3
"""The error in a product's equation, as a share of its spread. A precision matrix needs some: with several products,
its rounding errors are about 1e-16 / NEGLIGIBLE_SD^4."""


@dataclass(frozen=True)
class Equation:
    """A product as a linear function of some of its factors."""

    product: str
    slopes: tuple[tuple[str, float], ...]
    intercept: float = 0.0


@dataclass(frozen=True)
class LinearCase:
    """The `rows` at the positions `members`, which share their `equations`. Unless it `is_exact`, they have none."""

    block: Block
    moments: Moments
    members: np.ndarray
    rows: np.ndarray
    equations: tuple[Equation, ...] = ()
    is_exact: bool = True

    def draws(self, draws: np.ndarray) -> np.ndarray:
        draws = detached(self.block, self.moments, draws)
        for equation in self.equations:
            name, slopes = equation.product, dict(equation.slopes)
            variance = (NEGLIGIBLE_SD * self.moments.sd[self.block.graph.index[name]]) ** 2
            draws = self.block.with_equation(draws, name, slopes, equation.intercept, variance)
        return draws


class NotLinear(Exception):
    """A row's product has two unknown factors."""


def linear_cases(intervention: Intervention, moments: Moments, rows: np.ndarray) -> list[LinearCase]:
    block = intervention.block
    if not block.products:
        return [LinearCase(block, moments, np.arange(len(rows)), rows)]
    arrows, changed = causal_graph(block.graph.directed, block.products), set(intervention.changed)
    outcomes = {name: nx.descendants(arrows, name).difference(block.latent, block.products) for name in block.products}
    members: dict[tuple[Equation, ...] | None, list[int]] = {}
    for position, row in enumerate(rows.tolist()):
        before = dict(zip(block.observed, row, strict=True))
        after = {name: math.nan if k in changed else row[k] for k, name in enumerate(block.observed)}
        after |= intervention.settings
        try:
            equations = tuple(
                _equation(name, factors, before, after, any(not math.isnan(before[each]) for each in outcomes[name]))
                for name, factors in block.products.items()
                if math.isnan(after[name])
            )
            members.setdefault(equations, []).append(position)
        except NotLinear:
            members.setdefault(None, []).append(position)
    cases = []
    for shared, positions in members.items():
        given = rows[positions]
        given[:, [block.graph.index[equation.product] for equation in shared or ()]] = np.nan
        cases.append(LinearCase(block, moments, np.array(positions), given, shared or (), shared is not None))
    return cases


def _equation(
    name: str, factors: tuple[str, ...], before: dict[str, float], after: dict[str, float], shows_outcome: bool
) -> Equation:
    """It holds after any intervention and, if the row `shows_outcome` of the product, before it too.

    With f the least known factor, let the others multiply to c before and to d after. Where those differ, some factor
    z is set to s, and the equation is d f + k (z - s), with k = (c - d) f / (z - s) at the row's values.
    """
    free, *others = sorted(
        factors, key=lambda f: (not math.isnan(after[f]), not math.isnan(before[f]), before[f] == after[f])
    )
    c, d = (math.prod(values[factor] for factor in others) for values in (before, after))
    if math.isnan(d):
        raise NotLinear
    if c == d or not shows_outcome:
        return Equation(name, ((free, d),))
    if math.isnan(c * before[free]):
        raise NotLinear
    moved = next(factor for factor in others if before[factor] != after[factor])
    k = (c - d) * before[free] / (before[moved] - after[moved])
    slopes = ((free, d + k),) if moved == free else ((free, d), (moved, k))
    return Equation(name, slopes, -k * after[moved])
