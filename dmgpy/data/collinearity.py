"""Exact linear relations among columns."""

from collections.abc import Sequence

import numpy as np

_COLLINEAR = 1e-12  # The share of a column's variance that may be left by rounding alone.


def collinear_columns(scatter: np.ndarray, names: Sequence[str]) -> list[str]:
    """A minimal set of columns with an exact linear relation, or none, from their centred scatter or covariance.

    Gram-Schmidt on the correlations R: row k of `basis` combines columns 0..k into a residual of unit variance.
    The first residual with no variance gives the relation, which is unique since the earlier columns have none.
    """
    scatter = np.asarray(scatter, dtype=float)
    if len(constant := np.flatnonzero(scatter.diagonal() <= 0)):
        return [names[constant[0]]]
    scale = np.sqrt(scatter.diagonal())
    correlation = scatter / scale / scale[:, None]
    basis = np.zeros_like(correlation)
    for k in range(len(names)):
        projection = basis[:k, :k] @ correlation[k, :k]
        weights = np.append(-projection @ basis[:k, :k], 1.0)
        variance = 1.0 - projection @ projection
        if variance <= _COLLINEAR * (weights @ weights):
            return [names[i] for i in np.flatnonzero(weights**2 > _COLLINEAR * (weights @ weights)).tolist()]
        basis[k, : k + 1] = weights / np.sqrt(variance)
    return []
