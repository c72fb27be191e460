"""A design problem in plain arrays: a criterion as a function of the new rows, and the best rows found for it."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dmgpy.chain.experiments.search import Box, Candidates, Objective
from dmgpy.chain.laplace import CRITERIA, Criterion, Laplace, information_bound, laplace
from dmgpy.chain.model import Hyperparameters


def to_maximise(criterion: Criterion, value: float) -> float:
    """f = D, log E, -log A or -log S. Each is concave in G."""
    if criterion == "D":
        return value
    return (1 if criterion == "E" else -1) * (math.log(value) if value else -math.inf)


def from_maximised(criterion: Criterion, f: float) -> float:
    return f if criterion == "D" else math.exp(f if criterion == "E" else -f)


@dataclass(frozen=True)
class Problem:
    """`runs` new rows are to join the `existing` ones, if the truth is near `omega` and the prior's mean of B."""

    prior: Hyperparameters
    omega: np.ndarray
    runs: int
    existing: np.ndarray
    spread: np.ndarray | float = 0.0
    """What covariates that are not yet known add to X'X in each new run, on average."""

    @property
    def n(self) -> int:
        return self.runs + len(self.existing)

    @cached_property
    def _fixed_gram(self) -> np.ndarray:
        return self.existing.T @ self.existing + self.runs * self.spread

    def laplace(self, gram: np.ndarray) -> Laplace:
        """P, when the new rows have X'X = `gram`."""
        return laplace(self.prior, self.omega, self.prior.mean, gram + self._fixed_gram, self.n)

    def criteria(self, gram: np.ndarray) -> dict[Criterion, float]:
        precision = self.laplace(gram)
        return {criterion: precision.value(criterion) for criterion in CRITERIA}

    def bound(self) -> dict[Criterion, float]:
        return information_bound(self.prior, self.omega, self.prior.mean, self.n)

    def objective(self, criterion: Criterion) -> Objective:
        def evaluate(gram: np.ndarray) -> tuple[float, Callable[[], np.ndarray]]:
            precision = self.laplace(gram)
            value = precision.value(criterion)
            chain_rule = 1 if criterion == "D" else (1 if criterion == "E" else -1) / value
            return to_maximise(criterion, value), lambda: chain_rule * precision.gradient(criterion)

        return evaluate

    def search(
        self, criterion: Criterion, region: Box | Candidates, rng: np.random.Generator, first: bool = True
    ) -> tuple[float, np.ndarray]:
        """One start's f, and its rows (from a box) or its candidates' numbers."""
        objective = self.objective(criterion)
        found = region.search(objective, self.runs, rng, first)
        rows = found if isinstance(region, Box) else region.rows[found]
        return objective(rows.T @ rows)[0], found

    def searches(
        self, criterion: Criterion, region: Box | Candidates, rngs: list[np.random.Generator], executor: Executor
    ) -> Iterator[tuple[float, np.ndarray]]:
        """A start for each generator, in order. f is not concave in the rows, so one start is not enough."""
        return executor.map(partial(self.search, criterion, region), rngs, [start == 0 for start in range(len(rngs))])
