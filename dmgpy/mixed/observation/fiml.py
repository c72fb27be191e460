"""The density of continuous data with missing cells, at a cost that depends on the patterns and not on the rows.

By Fisher's identity its gradient is that of the shared density on the expected scatter, given the known cells. Its
value is that density's plus the entropy of the missing cells.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import kernel
from dmgpy.dense import cholesky, solve_lower, solve_upper
from dmgpy.mixed.observation.sample import Sample, gap_patterns
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.readout import Readout


class Patterns(NamedTuple):
    """Pattern g has `count[g]` rows, which lack the columns `column[first_column[g]:first_column[g + 1]]`.

    A row is a 1 and then the variables, with 0 in its gaps. `rows[first_row[g]:first_row[g + 1]]` have the same
    scatter as the pattern's, and are at most as many as the columns. `known` is the scatter of all the table's rows.
    """

    rows: np.ndarray
    first_row: np.ndarray
    column: np.ndarray
    first_column: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    known: np.ndarray


def find_patterns(values: np.ndarray) -> Patterns:
    """From a table with NaN in its gaps."""
    table = np.column_stack([np.ones(len(values)), values])
    filled, size = np.nan_to_num(table), table.shape[1]
    gaps = [(members, columns) for members, columns in gap_patterns(table) if len(columns)]
    blocks = [filled[rows] if len(rows) <= size else np.linalg.qr(filled[rows], mode="r") for rows, _ in gaps]
    return Patterns(
        np.concatenate([filled[:0], *blocks]),
        np.array([0, *accumulate(map(len, blocks))]),
        np.concatenate([np.arange(0), *(columns for _, columns in gaps)]),
        np.array([0, *accumulate(len(columns) for _, columns in gaps)]),
        np.array([len(members) for members, _ in gaps], dtype=float),
        filled.T @ filled,
    )


class ObservedDensity(Density):
    """`Target.evaluate` for continuous rows with missing cells. `Density` says what the points are.

    In the target's value, the likelihood of complete rows stands as loglik + (cells / 2) log(2 pi) + (p / 2) log n, in
    standard units. The same holds here, with `cells` counting only the known ones. One instance serves one thread.
    """

    is_complete = False

    def __init__(self, target: Target, sample: Sample) -> None:
        super().__init__(target)
        self.sample = sample
        assert not target.specification.ordinal
        assert not target.sample.sufficient  # or its scatter may be split by district, which `complete` cannot fill
        observed = target.layout.observed
        self.table = (sample.rows("a likelihood by rows") - target.centre[observed]) / target.scale[observed]
        self.patterns = find_patterns(self.table)
        self.effort += 40 + len(self.patterns.rows) * len(observed) / 50

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients, done = np.full(len(points), -math.inf), np.zeros((len(points), self.size)), 0
        for batch in self.equations.batches(points):
            records = self.records(batch)
            inside = np.flatnonzero(np.isfinite(records).all(axis=1))
            with np.errstate(all="ignore"):
                means, covariances = self.moments(0, records[inside])
            for k, mean, covariance in zip(done + inside, means, covariances, strict=True):
                values[k] = self._evaluate(points[k], records[k - done], mean, covariance, gradients[k])
            done += len(batch)
        return values, gradients

    def _evaluate(
        self, point: np.ndarray, record: np.ndarray, mean: np.ndarray, covariance: np.ndarray, gradient: np.ndarray
    ) -> float:
        scatter = np.empty_like(self.patterns.known)
        entropy = expected_scatter(*self.patterns, mean, covariance, scatter)
        return self._on_scatter(point, scatter, gradient) + entropy if math.isfinite(entropy) else -math.inf

    def _on_scatter(self, point: np.ndarray, scatter: np.ndarray, gradient: np.ndarray) -> float:
        """The shared density, on the scatter of a 1 and the variables, which is overwritten."""
        _lower_root(scatter)
        self.complete(0, scatter[1:, 0] / scatter[0, 0], scatter[1:, 1:])
        values, gradients = self.evaluate_complete(point[None])
        gradient[: gradients.shape[1]] = gradients[0]
        return values[0]

    def with_intercepts(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The target's `points`, each followed by the intercepts of its draw: a row of `values`, as in a posterior."""
        target = self.target
        column = {parameter: k for k, parameter in enumerate(target.specification.parameters)}
        columns, units = [column[p] for p in target.collapsed], [target.unit[p] for p in target.collapsed]
        points = np.hstack([points, np.zeros((len(points), len(columns)))])
        at_zero = Readout(target)(self.records(points))
        points[:, target.size :] = (values[:, columns] - at_zero[:, columns]) / units
        return points


@kernel
def expected_scatter(
    rows: np.ndarray,
    first_row: np.ndarray,
    column: np.ndarray,
    first_column: np.ndarray,
    count: np.ndarray,
    known: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    scatter: np.ndarray,
) -> float:
    """Fill `scatter` with the expected scatter of the `Patterns`. Returns the missing cells' entropy, less its 2 pi.

    With P from `row_precision`, a row's missing cells h have the mean -P[h, h]^-1 P[h, :] y and the covariance
    P[h, h]^-1. The result is NaN if `covariance` is not positive definite.
    """
    size = len(known)
    precision, chol, half, vector = (
        np.empty((size, size)),
        np.empty((size, size)),
        np.zeros((size, size)),
        np.empty(size),
    )
    if math.isnan(row_precision(mean, covariance, precision)):
        return math.nan
    entropy = 0.0
    for g in range(len(count)):
        columns = column[first_column[g] : first_column[g + 1]]
        h = len(columns)
        for i in range(h):
            for j in range(i + 1):
                chol[i, j] = precision[columns[i], columns[j]]
        if not cholesky(chol, h):
            return math.nan
        for i in range(h):
            entropy += count[g] * (0.5 - math.log(chol[i, i]))
            for j in range(h):
                vector[j] = 0.5 * count[g] if i == j else 0.0
            solve_lower(chol, vector, h)
            solve_upper(chol, vector, h)
            for j in range(h):
                half[columns[i], columns[j]] += vector[j]
        for r in range(first_row[g], first_row[g + 1]):
            for i in range(h):
                c, total = columns[i], 0.0
                for j in range(size):
                    total -= precision[c, j] * rows[r, j]
                vector[i] = total
            solve_lower(chol, vector, h)
            solve_upper(chol, vector, h)
            for i in range(h):
                c, cell = columns[i], vector[i]
                for j in range(size):
                    half[c, j] += cell * rows[r, j]
                for j in range(h):
                    half[c, columns[j]] += 0.5 * cell * vector[j]
    for i in range(size):
        for j in range(size):
            scatter[i, j] = known[i, j] + half[i, j] + half[j, i]
    return entropy


@kernel
def row_precision(mean: np.ndarray, covariance: np.ndarray, precision: np.ndarray) -> float:
    """Fill P so that a row y, a 1 and then the variables, has y' P y as its squared distance from the mean.

    Returns log|covariance|, or NaN if that is not positive definite.
    """
    p, chol, log_determinant = len(mean), covariance.copy(), 0.0
    if not cholesky(chol, p):
        return math.nan
    precision[0, 0] = 0.0
    for i in range(p):
        row, total = precision[i + 1, 1:], 0.0
        for j in range(p):
            row[j] = 1.0 if i == j else 0.0
        solve_lower(chol, row, p)
        solve_upper(chol, row, p)
        for j in range(p):
            total -= row[j] * mean[j]
        precision[0, i + 1] = precision[i + 1, 0] = total
        precision[0, 0] -= total * mean[i]
        log_determinant += 2.0 * math.log(chol[i, i])
    return log_determinant


@kernel
def _lower_root(matrix: np.ndarray) -> None:
    """Overwrite a positive semi-definite matrix with its Cholesky factor, with a zero column for each lost rank."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j], matrix[j, i] = rest / matrix[j, j] if matrix[j, j] > 0.0 else 0.0, 0.0
            else:
                matrix[i, i] = math.sqrt(rest) if rest > 1e-14 * matrix[i, i] else 0.0
