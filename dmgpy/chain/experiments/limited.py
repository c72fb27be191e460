"""The search among candidates that have costs, or that may be used only once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dmgpy.chain.experiments.search import SWAPS_TRIED, Candidates, Objective

PRICE_RANGE, BISECTIONS = 300, 8
"""The price of cost is sought within this factor of the design's score for each unit of cost."""


@dataclass(frozen=True)
class LimitedCandidates(Candidates):
    """Rows whose `costs` sum to at most `budget`. With `units`, numbered from 0, no two rows share a unit."""

    costs: np.ndarray
    budget: float
    units: np.ndarray | None

    def cheapest(self, runs: int) -> np.ndarray:
        """The numbers of the cheapest design, which is shorter than `runs` if the units run out."""
        order = self._by_cost
        if self.units is None:
            return np.full(runs, order[0])
        return order[np.sort(np.unique(self.units[order], return_index=True)[1])][:runs]

    def most_runs(self, limit: int) -> int:
        return int(np.count_nonzero(self.costs[self.cheapest(limit)].cumsum() <= self.budget))

    def draw(self, runs: int, rng: np.random.Generator) -> np.ndarray:
        """Each run of the cheapest design in turn gives way to any candidate that keeps within the limits."""
        chosen, every = self.cheapest(runs), np.arange(len(self.costs))
        for run in rng.permutation(runs):
            chosen[run] = rng.choice(np.flatnonzero(self._allowed(chosen, np.array([run]), every, self.budget)))
        return chosen

    def search(self, objective: Objective, runs: int, rng: np.random.Generator, first: bool = True) -> np.ndarray:
        """Exchanges from a random design.

        With the budget spent, no single exchange trades a dear run and a cheap one for two of middling cost. So the
        search also maximises f - price * cost with no budget, and bisects for the price at which that keeps within it.
        """
        found = [self._improve(objective, self.draw(runs, rng), 0, self.budget)]
        chosen = self._improve(objective, found[0], 0, np.inf)
        if self.costs[chosen].sum() <= self.budget:
            return chosen
        price = self._scores(objective(self._gram(chosen))[1]())[chosen].sum() / self.budget
        for bisection in range(1, BISECTIONS + 1):
            chosen = self._improve(objective, chosen, price, np.inf)
            if affordable := self.costs[chosen].sum() <= self.budget:
                found.append(self._improve(objective, chosen, 0, self.budget))
            price *= PRICE_RANGE ** ((-1 if affordable else 1) / 2**bisection)
        return max(found, key=lambda design: objective(self._gram(design))[0])

    def best_score(self, n: np.ndarray, rows: np.ndarray) -> float:
        """A limit on a design's mean x'N x: at any price, the budget's worth plus the best scores net of cost."""
        scores, runs, limits = self._scores(n), len(rows), []
        prices = np.geomspace(1e-3, 1e3, 100) * np.ptp(scores) / np.ptp(self.costs) if np.ptp(self.costs) else []
        for price in [0, *prices]:
            best = scores - price * self.costs
            if self.units is not None:
                best, net = np.full(self.units.max() + 1, -np.inf), best
                np.maximum.at(best, self.units, net)
            mean = best.max() if self.units is None else np.sort(best)[-runs:].mean()
            limits.append(mean + price * self.budget / runs)
        return float(min(limits))

    @cached_property
    def _by_cost(self) -> np.ndarray:
        return np.argsort(self.costs, kind="stable")

    def _allowed(self, chosen: np.ndarray, leaving: np.ndarray, entering: np.ndarray, budget: float) -> np.ndarray:
        """For each of the runs `leaving`, which of the candidates `entering` could take its place."""
        spare = max(budget - self.costs[chosen].sum(), 0)
        allowed = self.costs[entering] - self.costs[chosen[leaving], None] <= spare
        if self.units is None:
            return allowed
        units = self.units[entering]
        return allowed & (~np.isin(units, self.units[chosen]) | (units == self.units[chosen[leaving], None]))

    def _contenders(self, scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The candidates, less most of those that `SWAPS_TRIED` unused ones beat at no more cost.

        In order of cost they fill rows of that length. The best so far in each column beats any later candidate that
        is under the least of those.
        """
        scores = unused = scores[self._by_cost]
        if self.units is not None:
            unused = np.where(np.isin(self.units[self._by_cost], self.units[chosen]), -np.inf, scores)
        rows = unused[: len(scores) - len(scores) % SWAPS_TRIED].reshape(-1, SWAPS_TRIED)
        floors = np.append(-np.inf, np.maximum.accumulate(rows).min(axis=1))
        return self._by_cost[scores >= floors.repeat(SWAPS_TRIED)[: len(scores)]]

    def _improve(self, objective: Objective, start: np.ndarray, price: float, budget: float) -> np.ndarray:
        """Swap single runs, within this budget, while that raises f - price * cost."""
        return self._exchange(objective, start, price * self.costs, partial(self._swaps, budget=budget))

    def _swaps(self, scores: np.ndarray, chosen: np.ndarray, budget: float) -> Iterator[tuple[int, int]]:
        """Allowed swaps as (run, candidate), for a block of runs at a time, by the most that each can gain."""
        distinct = np.unique(chosen, return_index=True)[1]
        distinct = distinct[np.argsort(scores[chosen[distinct]])]
        entering = self._contenders(scores, chosen)
        for first in range(0, len(distinct), SWAPS_TRIED):
            leaving = distinct[first : first + SWAPS_TRIED]
            limits = scores[entering] - scores[chosen[leaving], None]
            swaps = np.flatnonzero(self._allowed(chosen, leaving, entering, budget) & (limits > 0))
            if len(swaps) > SWAPS_TRIED:
                swaps = swaps[np.argpartition(-limits.take(swaps), SWAPS_TRIED)[:SWAPS_TRIED]]
            for swap in swaps[np.argsort(-limits.take(swaps))]:
                yield leaving[swap // len(entering)], entering[swap % len(entering)]
