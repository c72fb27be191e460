"""Searches for the rows of a design, within a box or among candidates.

An objective maps G = X'X of the new rows to a value f, to be maximised, and on request to N = df/dG. Each f is concave
in G, so f + tr(N (G' - G)) is a ceiling on any other design's value, and ranks the moves worth trying.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

Objective = Callable[[np.ndarray], tuple[float, Callable[[], np.ndarray]]]
Swaps = Callable[[np.ndarray, np.ndarray], Iterable[tuple[int, int]]]
"""From the candidates' scores and the chosen ones' numbers, to the swaps worth trying, as (run, candidate)."""

FIRST_ITERATIONS, MOST_ITERATIONS = 40, 300
SWAPS_TRIED = 50
LEAST_GAIN = 1e-12
TOLERANCE = 1e-10
"""A climb ends when a step gains under this share of f for each entry that moves."""


@dataclass(frozen=True)
class Box:
    """Rows between `low` and `high`, column by column. A column may be fixed, as an intercept's is."""

    low: np.ndarray
    high: np.ndarray

    def search(self, objective: Objective, runs: int, rng: np.random.Generator, first: bool = True) -> np.ndarray:
        """From uniform rows: a short climb, jumps of single entries to their farther bound, and a climb to the top.

        A first climb to the top would crawl for hundreds of steps towards a corner that the jumps then leave.
        """
        rows = self._ascend(objective, rng.uniform(self.low, self.high, (runs, len(self.low))), FIRST_ITERATIONS)
        return self._ascend(objective, self._jump(objective, rows), MOST_ITERATIONS - FIRST_ITERATIONS)

    def _ascend(self, objective: Objective, start: np.ndarray, iterations: int) -> np.ndarray:
        """L-BFGS-B, in the unit cube, on the entries that the slope does not hold against a bound."""
        from scipy.optimize import Bounds, minimize

        rows, gradient = start.copy(), start @ objective(start.T @ start)[1]()
        free = np.flatnonzero(((start > self.low) | (gradient > 0)) & ((start < self.high) | (gradient < 0)))
        low, high = self.low[free % len(self.low)], self.high[free % len(self.low)]
        if not len(free) or not (scale := float(np.abs(2 * gradient.take(free) * (high - low)).mean())):
            return start

        def place(unit: np.ndarray) -> np.ndarray:
            rows.put(free, np.where(unit == 1, high, low + unit * (high - low)))
            return rows

        def loss(unit: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = objective(place(unit).T @ rows)
            return -value / scale, (rows @ slope()).take(free) * (low - high) * (2 / scale)

        unit = (start.take(free) - low) / (high - low)
        options = {"maxiter": iterations, "maxfun": 2 * iterations, "ftol": TOLERANCE * len(free)}
        return place(minimize(loss, unit, method="L-BFGS-B", jac=True, bounds=Bounds(0, 1), options=options).x)

    def _jump(self, objective: Objective, rows: np.ndarray) -> np.ndarray:
        """Moving x_ij by h scores h (2 (X N)_ij + h N_jj). The best moves of several rows are tried together."""
        gram, batch, every = rows.T @ rows, len(rows), np.arange(len(rows))
        (value, slope), jumps = objective(gram), self._farther(rows) - rows
        for _ in range(MOST_ITERATIONS):
            n = slope()
            scores = rows @ (2 * n)
            scores += jumps * n.diagonal()
            scores *= jumps
            best = scores[every, columns := scores.argmax(axis=1)]
            order = np.argsort(-best)[: np.count_nonzero(best > 0)]
            batch = min(batch, len(order))
            while batch:
                old = rows[moved := order[:batch]]
                new = np.where(np.arange(len(n)) == columns[moved, None], self._farther(old), old)
                if (outcome := objective(trial := gram + (new.T @ new - old.T @ old)))[0] > value + LEAST_GAIN:
                    rows[moved], jumps[moved] = new, self._farther(new) - new
                    gram, (value, slope), batch = trial, outcome, batch + 1 + batch // 5
                    break
                batch //= 2
            else:
                break
        return rows

    def _farther(self, rows: np.ndarray) -> np.ndarray:
        return np.where(rows - self.low > self.high - rows, self.low, self.high)

    def best_score(self, n: np.ndarray, rows: np.ndarray) -> float:
        """An upper limit on x'N x in the box.

        With x = middle + z * half, it is a form in (1, z) with a matrix H, and for every d it is at most
        sum(d) + len(d) max(0, largest eigenvalue of H - diag d). Good choices of d are the multipliers at the design's
        rows, H's diagonal and the sizes of H's rows.
        """
        middle, half = (self.low + self.high) / 2, (self.high - self.low) / 2
        varies = half > 0
        frame = np.column_stack([middle, np.diag(half)[:, varies]])
        form = frame.T @ n @ frame
        z = np.column_stack([np.ones(len(rows)), (rows - middle)[:, varies] / half[varies]])
        choices = np.mean(z * (z @ form), axis=0), form.diagonal(), np.abs(form).sum(axis=1)
        return min(d.sum() + len(d) * max(0, np.linalg.eigvalsh(form - np.diag(d))[-1]) for d in choices)


@dataclass(frozen=True)
class Candidates:
    """Rows from a list, with repeats."""

    rows: np.ndarray

    def search(self, objective: Objective, runs: int, rng: np.random.Generator, first: bool = True) -> np.ndarray:
        """The chosen rows' numbers: filled greedily on the first start and at random on others, then exchanged."""
        chosen = self._greedy(objective, runs) if first else self.draw(runs, rng)
        return self._exchange(objective, chosen, np.zeros(len(self.rows)), self._promising)

    def draw(self, runs: int, rng: np.random.Generator) -> np.ndarray:
        """The candidates' numbers in a random design."""
        return rng.integers(len(self.rows), size=runs)

    def best_score(self, n: np.ndarray, rows: np.ndarray) -> float:
        """The largest x'N x among the candidates."""
        return float(self._scores(n).max())

    def _gram(self, chosen: np.ndarray) -> np.ndarray:
        return self.rows[chosen].T @ self.rows[chosen]

    def _exchange(self, objective: Objective, start: np.ndarray, charges: np.ndarray, swaps: Swaps) -> np.ndarray:
        """Swap single runs while that raises f less the chosen candidates' `charges`."""
        chosen, gram = start.copy(), self._gram(start)
        value, slope = objective(gram)
        for _ in range(MOST_ITERATIONS + 10 * len(chosen)):
            for leaving, entering in swaps(self._scores(slope()) - charges, chosen):
                out, into = self.rows[chosen[leaving]], self.rows[entering]
                trial = gram + np.outer(into, into) - np.outer(out, out)
                charge = charges[entering] - charges[chosen[leaving]]
                if (outcome := objective(trial))[0] - charge > value + LEAST_GAIN:
                    chosen[leaving], gram, (value, slope) = entering, trial, outcome
                    break
            else:
                break
        return chosen

    def _scores(self, n: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self.rows @ n, self.rows)

    def _greedy(self, objective: Objective, runs: int) -> np.ndarray:
        chosen = np.empty(runs, dtype=int)
        gram = self.rows.T @ self.rows * (1e-6 / len(self.rows))  # with no row at all, an intercept is undefined
        for run in range(runs):
            chosen[run] = self._scores(objective(gram)[1]()).argmax()
            gram = gram + np.outer(self.rows[chosen[run]], self.rows[chosen[run]])
        return chosen

    @staticmethod
    def _promising(scores: np.ndarray, chosen: np.ndarray) -> list[tuple[int, int]]:
        """Swaps as (run, candidate), by falling x_in'N x_in - x_out'N x_out, which is the most that each can gain."""
        run_of = np.full(len(scores), -1)
        run_of[chosen] = np.arange(len(chosen))
        distinct = run_of[run_of >= 0]
        leaving = distinct[np.argsort(scores[chosen[distinct]])[:SWAPS_TRIED]]
        entering = np.argsort(-scores)[:SWAPS_TRIED]
        limits = scores[entering] - scores[chosen[leaving], None]
        best = np.unravel_index(np.argsort(-limits, axis=None)[:SWAPS_TRIED], limits.shape)
        return [(leaving[i], entering[j]) for i, j in zip(*best, strict=True) if limits[i, j] > 0]


def ceiling(region: Box | Candidates, objective: Objective, rows: np.ndarray) -> float:
    """No design of as many rows from the region has f above f(X) + n max x'N x - tr(N G)."""
    gram = rows.T @ rows
    value, slope = objective(gram)
    n = slope()
    return value + max(0.0, len(rows) * region.best_score(n, rows) - float(np.vdot(n, gram)))
