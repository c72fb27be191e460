"""Searches for the rows of a design, within a box or among candidates.

An objective maps G = X'X of the new rows to a value f, to be maximised, and on request to N = df/dG. Each f is concave
in G, so f + tr(N (G' - G)) is a ceiling on any other design's value, and ranks the moves worth trying.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Objective = Callable[[np.ndarray], tuple[float, Callable[[], np.ndarray]]]

MOST_ITERATIONS = 300
SWAPS_TRIED = 50
LEAST_RISE = 1e-12


@dataclass(frozen=True)
class Box:
    """Rows between `low` and `high`, column by column. A column may be fixed, as an intercept's is."""

    low: np.ndarray
    high: np.ndarray

    def search(self, objective: Objective, runs: int, rng: np.random.Generator, first: bool = True) -> np.ndarray:
        """L-BFGS-B from uniform rows, then jumps of single entries to their farther bound."""
        from scipy.optimize import Bounds, minimize

        width = self.high - self.low

        def loss(unit: np.ndarray, scale: float) -> tuple[float, np.ndarray]:
            rows = self.low + unit.reshape(runs, -1) * width
            value, slope = objective(rows.T @ rows)
            return -value / scale, (rows @ slope() * (-2 * width / scale)).ravel()

        start = rng.random(runs * len(width))
        scale = float(np.abs(loss(start, 1.0)[1]).mean()) or 1.0
        options = {"maxiter": MOST_ITERATIONS, "maxfun": 2 * MOST_ITERATIONS}
        unit = minimize(loss, start, (scale,), "L-BFGS-B", jac=True, bounds=Bounds(0, 1), options=options).x
        unit = unit.reshape(runs, -1)
        return self._polish(objective, np.where(unit == 1, self.high, self.low + unit * width))

    def _polish(self, objective: Objective, rows: np.ndarray) -> np.ndarray:
        """Moving x_ij by h scores h (2 (X N)_ij + h N_jj). The best moves of several rows are tried together."""
        (value, slope), batch = objective(rows.T @ rows), len(rows)
        for _ in range(MOST_ITERATIONS):
            n = slope()
            farther = np.where(rows - self.low > self.high - rows, self.low, self.high)
            scores = (farther - rows) * (2 * rows @ n + (farther - rows) * n.diagonal())
            columns, best = scores.argmax(axis=1), scores.max(axis=1)
            order = np.argsort(-best)[: np.count_nonzero(best > 0)]
            batch = min(batch, len(order))
            while batch:
                moved, trial = order[:batch], rows.copy()
                trial[moved, columns[moved]] = farther[moved, columns[moved]]
                if (outcome := objective(trial.T @ trial))[0] > value + LEAST_RISE:
                    rows, (value, slope), batch = trial, outcome, 2 * batch
                    break
                batch //= 2
            else:
                break
        return rows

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
        chosen = self._greedy(objective, runs) if first else rng.integers(len(self.rows), size=runs)
        gram = self.rows[chosen].T @ self.rows[chosen]
        value, slope = objective(gram)
        for _ in range(MOST_ITERATIONS + 10 * runs):
            for leaving, entering in self._promising(self._scores(slope()), chosen):
                out, into = self.rows[chosen[leaving]], self.rows[entering]
                trial = gram + np.outer(into, into) - np.outer(out, out)
                if (outcome := objective(trial))[0] > value + LEAST_RISE:
                    chosen[leaving], gram, (value, slope) = entering, trial, outcome
                    break
            else:
                break
        return chosen

    def best_score(self, n: np.ndarray, rows: np.ndarray) -> float:
        """The largest x'N x among the candidates."""
        return float(self._scores(n).max())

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
        distinct = np.unique(chosen, return_index=True)[1]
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
