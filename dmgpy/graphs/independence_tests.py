"""Tests of conditional independences on data, by partial and canonical correlations."""

import math
from collections.abc import Collection, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from dmgpy.data import CovarianceData, Data, numeric_values
from dmgpy.data.categories import dummy_code, is_categorical, level_codes, ordinal_levels
from dmgpy.graphs.independences import Independence

_COLLINEAR = 1e-6  # The least residual standard deviation of a standardised column.


def independence_tests(
    independences: Sequence[Independence], data: Data, ordinal: dict[str, tuple[str, ...]], warnings: list[str]
) -> pd.DataFrame:
    """A row for each: `n`, the partial correlation `r`, `p` and Holm's `p_adjusted`, which are NaN if it is untested.

    Each test uses the rows that have all its variables. With g columns given, r^2 is Beta(1/2, (n - g - 2) / 2). For a
    categorical variable, whose dummies stand for it, the squared canonical correlations are summed (Pillai's trace V):
    with p and q columns and s = min(p, q), V / s is Beta(pq / 2, (s (n - g - 1) - pq) / 2), exactly if s is 1.
    """
    from scipy.special import betaincc

    names = list(dict.fromkeys(name for a, b, given in independences for name in (a, b, *given)))
    sample = _Columns(data, names, ordinal, warnings)
    results = np.full((len(independences), 3), math.nan)
    for result, independence in zip(results, independences, strict=True):
        if not _has_linear_test(independence, ordinal):
            continue
        first, second = sample.columns[independence.a], sample.columns[independence.b]
        given = [column for name in independence.given for column in sample.columns[name]]
        covariance, n = sample.covariance([*given, *first, *second])
        canonical = _partial_correlations(covariance, len(given), len(first)) if n > len(covariance) else None
        if canonical is not None:
            s, cells = min(canonical.shape), canonical.size
            p = betaincc(cells / 2, (s * (n - len(given) - 1) - cells) / 2, min(1, np.square(canonical).sum() / s))
            result[:] = n, canonical.item() if cells == 1 else math.nan, p
    tests = pd.DataFrame(results, columns=["n", "r", "p"]).astype({"n": "Int64"})
    ascending = tests["p"].dropna().sort_values()
    tests["p_adjusted"] = (ascending * np.arange(len(ascending), 0, -1)).cummax().clip(upper=1)
    return tests


def _has_linear_test(independence: Independence, ordinal: Collection[str]) -> bool:
    """The graph is of the latent responses: a level does not hold one fixed, and is not linear in what is given."""
    a, b, given = independence
    return not given or not (any(name in ordinal for name in given) or (a in ordinal and b in ordinal))


class _Columns:
    """Some variables as numbers. `columns` has each one's positions: several for a categorical one."""

    def __init__(self, data: Data, names: list[str], ordinal: dict[str, tuple[str, ...]], warnings: list[str]) -> None:
        self.columns = {name: [k] for k, name in enumerate(names)}
        self._incomplete: set[int] = set()
        if isinstance(data, CovarianceData):
            self._covariance, self._n = data.matrix.loc[names, names].to_numpy(), data.n
            return
        dummies = {name: dummy_code(data, name) for name in names if name not in ordinal and is_categorical(data, name)}
        numeric = [name for name in names if name not in dummies and not ordinal.get(name)]
        numeric = [name for name in numeric if not is_categorical(data, name)]
        blocks = dict(zip(numeric, numeric_values(data, numeric, missing=True).T[:, :, None], strict=True))
        blocks |= {name: frame.to_numpy() for name, frame in dummies.items()}
        for name in names:
            if name not in blocks:
                codes = level_codes(data, name, ordinal_levels(data, name, ordinal[name], warnings))
                blocks[name] = np.where(codes < 0, math.nan, codes)[:, None]
        positions = iter(range(sum(block.shape[1] for block in blocks.values())))
        self.columns = {name: list(islice(positions, block.shape[1])) for name, block in blocks.items()}
        self._values = np.hstack([np.empty((len(data), 0)), *blocks.values()])
        self._incomplete = set(np.flatnonzero(np.isnan(self._values).any(axis=0)).tolist())
        self._covariance, self._n = _scatter(self._values), len(data)

    def covariance(self, columns: list[int]) -> tuple[np.ndarray, int]:
        """Up to a factor, from the rows that have all these columns; and the number of those rows."""
        if self._incomplete.isdisjoint(columns):
            return self._covariance[columns][:, columns], self._n
        values = self._values[:, columns]
        values = values[~np.isnan(values).any(axis=1)]
        return _scatter(values), len(values)


def _scatter(values: np.ndarray) -> np.ndarray:
    centred = values - values.sum(axis=0) / max(len(values), 1)
    return centred.T @ centred


def _partial_correlations(covariance: np.ndarray, n_given: int, n_first: int) -> np.ndarray | None:
    """The correlations between two sets' whitened residuals, or None if the columns are collinear.

    The columns are the given ones, the first set and then the second.
    """
    try:
        factor = np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        return None
    if (factor.diagonal() < _COLLINEAR * np.sqrt(covariance.diagonal())).any():
        return None
    second = factor[n_given + n_first :, n_given:]
    return np.linalg.solve(np.linalg.cholesky(second @ second.T), second[:, :n_first])
