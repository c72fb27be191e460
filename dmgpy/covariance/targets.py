"""The correlations towards which the default prior shrinks, where the n rows are few: 0, but for two kinds of group."""

import math
from collections.abc import Sequence

import numpy as np

from dmgpy.covariance.districts import District, block

RIDGE = 1e-10
"""Times n, this is added to a correlation matrix's diagonal, so that exactly collinear columns leave a posterior."""


def nearly_equal_groups(correlations: np.ndarray, n: float) -> np.ndarray:
    """Each column's group, by number. A correlation joins two columns if it is 3 standard errors over 0.9."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(np.abs(correlations) > math.tanh(math.atanh(0.9) + 3 / math.sqrt(n)))[1]


def correlations_within(groups: np.ndarray, correlations: np.ndarray, n: float) -> np.ndarray:
    """Those of nearly equal columns, which shrinking would pull apart. The diagonal is 0.

    They are cubed, which raises the rank and, by Schur's product theorem, leaves them semidefinite. Taking off a share
    1 / n^3 does the rest.
    """
    within = (1 - max(n**-3.0, RIDGE * n)) * correlations**3 * (groups == groups[:, None])
    np.fill_diagonal(within, 0)
    return within


def common_correlations(
    districts: Sequence[District], correlations: np.ndarray, n: float, groups: np.ndarray
) -> np.ndarray:
    """A correlation matrix with r s_i s_j among the m variables that have the same neighbours and no near equal.

    The signs s are those of the first principal component of their correlations R. Under one common correlation r,
    s'R s / m is 1 + (m - 1) r, while independent columns reach (1 + sqrt(m / n))^2, the edge of Marchenko and Pastur's
    distribution. r is what lies beyond that edge, over m - 1, so that chance alone leaves it at 0.
    """
    common, has_no_equal = np.eye(len(correlations)), np.bincount(groups)[groups] == 1
    for district in districts:
        neighbourhoods = np.unique(district.closed, axis=0, return_inverse=True)[1].ravel()
        for shared in np.flatnonzero(np.bincount(neighbourhoods) > 1):
            members = district.places[(neighbourhoods == shared) & has_no_equal[district.places]]
            if (m := len(members)) > 1:
                part = block(correlations, members, members)
                signs = np.where(np.linalg.eigh(part)[1][:, -1] < 0, -1.0, 1.0)
                r = max(0.0, signs @ part @ signs / m - (1 + math.sqrt(m / n)) ** 2) / (m - 1)
                common[np.ix_(members, members)] = r * np.outer(signs, signs) + (1 - r) * np.eye(m)
    return common
