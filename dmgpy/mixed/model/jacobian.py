"""The Jacobian of the observed variables' moments in the parameters.

With F = (I - B)^-1, a parameter changes the covariance by u v' + v u', and the mean by w u:

    j -> i               u = F_i    v = Sigma_j    w = mean_j
    i <-> j              u = F_i    v = F_j        w = 0          (a variance has half of that)
    i's intercept        u = F_i    v = 0          w = 1
    i's log scale        u = e_i    v = Sigma_i    w = mean_i
    i's location         u = e_i    v = 0          w = 1

The last two are no parameters, but what ordinal data leave unseen. A threshold changes no moment.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from dmgpy.mixed.model.parameters import Parameter


class MomentJacobian:
    """From the rows of F and Sigma for the observed variables, and the mean of all: real, or modulo a prime.

    Every u and v is a column of `basis`, and w is the entry of `mean_slopes` for v's column. Methods give those
    columns' numbers, u's in one row and v's in another. They are equal for a variance.
    """

    def __init__(self, index: Mapping[str, int], effects: np.ndarray, covariance: np.ndarray, mean: np.ndarray) -> None:
        (p, m), self._index = effects.shape, index
        self._covariances, self._units, self._zero = m, 2 * m, 2 * m + p
        self.basis = np.hstack([effects, covariance, np.eye(p, p + 1, dtype=effects.dtype)])
        self.mean_slopes = np.pad(mean, (m, p + 1))
        self.mean_slopes[self._zero] = 1

    def of_parameters(self, parameters: Iterable[Parameter]) -> np.ndarray:
        def columns(parameter: Parameter) -> tuple[int, int]:
            if parameter.kind == "threshold":
                return self._zero, self._zero
            i = self._index[parameter.target]
            if parameter.kind == "intercept":
                return i, self._zero
            j = self._index[parameter.source]
            return i, self._covariances + j if parameter.kind == "coefficient" else j

        return np.array(list(map(columns, parameters)), dtype=int).reshape(-1, 2).T

    def of_units(self, positions: list[int]) -> np.ndarray:
        """For the log scales of some observed variables, and then their locations."""
        at = np.array(positions, dtype=int)
        return np.array([np.tile(self._units + at, 2), np.append(self._covariances + at, np.full_like(at, self._zero))])
