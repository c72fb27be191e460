"""The chain of a saturated district with no parents, whose covariance has an inverse Wishart conditional."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel, outer_kernel
from dmgpy.dense import cholesky, solve_upper


class Saturated(NamedTuple):
    """The district's n rows and its prior, in standard units.

    `scale` is the centred scatter plus the given part of U. Any other u_i is exponential with mean nu `spread`[i].
    The intercepts, less the data's mean, have the Gaussian prior (`offset`, `precision`).
    """

    n: float
    nu: float
    scale: np.ndarray
    spread: np.ndarray
    offset: np.ndarray
    precision: np.ndarray


CHOL, BARTLETT, ROOT, INVERSE = range(4)


@outer_kernel
def sweep_saturated(
    district: Saturated,
    state: np.ndarray,
    work: np.ndarray,
    rng: np.random.Generator,
    step: int,
    records: np.ndarray,
) -> None:
    """Take `step` steps for each row of `records`, and fill it with the `state`: the intercepts less the data's mean,
    the lower triangle of V, and last the diagonal of Omega = V^-1, which is left out.

    A step draws u_i ~ Gamma(nu / 2 + 1, rate Omega_ii / 2 + 1 / its prior mean). It then proposes V and the
    intercepts from their posterior under a flat prior on the latter, and accepts by the ratio of the true one.
    With scale + diag(u) = L L' and Bartlett's triangle T, on nu + n - 1 degrees of freedom, V = R R' for
    R = L T^-1, and the intercepts are R z / sqrt(n) from the mean.
    """
    n, nu, scale, spread, offset, precision = district
    chol, bartlett, root, inverse = work[CHOL], work[BARTLETT], work[ROOT], work[INVERSE]
    size, first_omega = len(scale), len(state) - len(scale)
    normals, intercepts = work[INVERSE + 1, 0], work[INVERSE + 1, 1]
    for number in range(len(records) * step):
        for i in range(size):
            for j in range(i + 1):
                chol[i, j], bartlett[i, j] = scale[i, j], rng.standard_normal()
            normals[i] = bartlett[i, i]
            bartlett[i, i] = math.sqrt(2.0 * rng.standard_gamma(0.5 * (nu + n - size + i)))
            if spread[i] > 0.0:
                rate = 0.5 * state[first_omega + i] + 1.0 / (nu * spread[i])
                chol[i, i] += rng.standard_gamma(0.5 * nu + 1.0) / rate
        log_ratio = 0.0 if cholesky(chol, size) else -math.inf
        for i in range(size):
            for j in range(i + 1):
                root[i, j], inverse[i, j] = chol[i, j], bartlett[i, j]
            solve_upper(bartlett, root[i], i + 1)
            solve_upper(chol, inverse[i], i + 1)
            intercepts[i] = _dot(root[i], normals, i + 1) / math.sqrt(n)
            log_ratio += 0.5 * precision[i] * ((state[i] - offset[i]) ** 2 - (intercepts[i] - offset[i]) ** 2)
        if rng.random() < math.exp(log_ratio):
            for i in range(size):
                state[i], state[first_omega + i] = intercepts[i], 0.0
                for j in range(i + 1):
                    state[size + i * (i + 1) // 2 + j] = _dot(root[i], root[j], j + 1)
                    state[first_omega + j] += inverse[i, j] ** 2
        for k in range(first_omega):
            records[number // step, k] = state[k]


@inner_kernel
def _dot(a: np.ndarray, b: np.ndarray, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += a[k] * b[k]
    return total
