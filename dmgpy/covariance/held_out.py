"""The score of an estimated covariance matrix on rows that it was not estimated from."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import linalg

from dmgpy.data import CovarianceData, Data, as_data, missing_codes, numeric_values, place
from dmgpy.errors import InputError


def held_out_rows(test: object, training: Data, names: list[str]) -> np.ndarray:
    """The named columns of `test`, less the training data's means. Call it before any long work, as it may refuse.

    A matrix that came without means lends none, and the held-out rows are then centred on theirs.
    """
    frame = as_data(test, missing_codes(training))
    if isinstance(frame, CovarianceData):
        raise InputError("the held-out data are a covariance matrix", "Give their rows", place(frame))
    if not isinstance(training, CovarianceData):
        known = numeric_values(training, names, missing=True)
        return numeric_values(frame, names, missing=True, constant=True, training=known) - np.nanmean(known, axis=0)
    rows = numeric_values(frame, names, missing=True, constant=True)
    mean = pd.DataFrame(rows).mean() if training.mean is None else training.mean[names]
    return rows - mean.to_numpy()


def held_out_loglik(rows: np.ndarray, covariance: np.ndarray) -> dict[str, float]:
    """A summary's `predictive_loglik`: the log density of centred rows under N(0, covariance), as `sum` and `mean`.

    Missing values are integrated out. With K the precision, M a row's missing columns and y the row with zeros there,
    its quadratic form is y' K y - g' K_MM^-1 g, where g = (K y)_M, and its log determinant gains log|K_MM|.
    """
    sd, missing = np.sqrt(covariance.diagonal()), np.isnan(rows)
    factor = linalg.cho_factor(covariance / np.outer(sd, sd))
    precision, filled = linalg.cho_solve(factor, np.eye(len(sd))), np.nan_to_num(rows / sd)
    gradients = filled @ precision
    deviance = (gradients * filled).sum() + 2 * len(rows) * np.log(factor[0].diagonal()).sum()
    deviance += (~missing).sum(axis=0) @ np.log(2 * math.pi * sd**2)
    patterns = defaultdict(list)
    for row in np.flatnonzero(missing.any(axis=1)):
        patterns[missing[row].tobytes()].append(row)
    for members in patterns.values():
        columns = missing[members[0]]
        chol = np.linalg.cholesky(precision[np.ix_(columns, columns)])
        whitened = linalg.solve_triangular(chol, gradients[np.ix_(members, columns)].T, lower=True)
        deviance += 2 * len(members) * np.log(chol.diagonal()).sum() - (whitened**2).sum()
    return {"sum": float(-deviance / 2), "mean": float(-deviance / 2 / len(rows)), "rows": len(rows)}


def describe_held_out(score: dict[str, float] | None) -> str:
    """The line `Test` of a result's facts."""
    if not score:
        return ""
    return f"Gaussian log-likelihood of {score['rows']:,} rows: sum {score['sum']:.3f}, mean {score['mean']:.4f}"
