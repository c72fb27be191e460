"""The chain of a saturated district with no parents, whose covariance has an inverse Wishart conditional."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel, outer_kernel
from dmgpy.dense import cholesky, solve_lower, solve_upper
from dmgpy.mixed.kernels.intercepts import overrelaxed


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

    A step draws u_i ~ Gamma(nu / 2 + 1, rate Omega_ii / 2 + 1 / its prior mean). Then, with scale + diag(u) = L L' and
    under a flat prior on the intercepts, V = R R' for R = L T^-1 and Bartlett's triangle T, on nu + n - 1 degrees of
    freedom; and the intercepts are R z / sqrt(n) from the mean. The step finds the state's T and z, proposes new ones
    that are anticorrelated with those, and accepts by the ratio of the intercepts' true prior.
    """
    n, nu, scale, spread, offset, precision = district
    chol, bartlett, root, inverse = work[CHOL], work[BARTLETT], work[ROOT], work[INVERSE]
    size, first_omega = len(scale), len(state) - len(scale)
    normals, intercepts = work[INVERSE + 1, 0], work[INVERSE + 1, 1]
    for number in range(len(records) * step):
        for i in range(size):
            for j in range(i + 1):
                chol[i, j], root[i, j] = scale[i, j], state[size + i * (i + 1) // 2 + j]
            normals[i] = state[i] * math.sqrt(n)
            if spread[i] > 0.0:
                rate = 0.5 * state[first_omega + i] + 1.0 / (nu * spread[i])
                chol[i, i] += rng.standard_gamma(0.5 * nu + 1.0) / rate
        log_ratio = 0.0 if cholesky(chol, size) and cholesky(root, size) else -math.inf
        solve_lower(root, normals, size)
        for i in range(size):  # T = R^-1 L, by rows
            for j in range(i + 1):
                bartlett[i, j] = chol[i, j]
            for k in range(i):
                for j in range(k + 1):
                    bartlett[i, j] -= root[i, k] * bartlett[k, j]
            for j in range(i + 1):
                bartlett[i, j] /= root[i, i]
        for i in range(size):
            for j in range(i):
                bartlett[i, j] = overrelaxed(bartlett[i, j], rng)
            normals[i] = overrelaxed(normals[i], rng)
            bartlett[i, i], gain = _overrelaxed_chi(bartlett[i, i], nu + n - size + i, rng)
            log_ratio += gain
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
def _overrelaxed_chi(chi: float, freedom: float, rng: np.random.Generator) -> tuple[float, float]:
    """A proposal for a chi variate, and its log Metropolis ratio.

    With d = freedom / 2 - 1 / 3 and chi^2 = 2 d v^3, x = 3 sqrt(d) (v - 1) is all but standard normal (Marsaglia and
    Tsang, 2000): its density is v^(3 d) exp(-d v^3).
    """
    d = 0.5 * freedom - 1.0 / 3.0
    old = (chi * chi / (2.0 * d)) ** (1.0 / 3.0)
    x = 3.0 * math.sqrt(d) * (old - 1.0)
    moved = overrelaxed(x, rng)
    new = 1.0 + moved / (3.0 * math.sqrt(d))
    if new <= 0.0:
        return chi, -math.inf
    return math.sqrt(2.0 * d * new**3), d * (3.0 * math.log(new / old) - new**3 + old**3) + 0.5 * (moved**2 - x**2)


@inner_kernel
def _dot(a: np.ndarray, b: np.ndarray, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += a[k] * b[k]
    return total
