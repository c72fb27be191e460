"""The Gaussian q nearest to the posterior, in Kullback-Leibler divergence, and how far to trust it.

At the optimum the density's gradient has mean zero under q, and its mean curvature is q's precision (Opper and
Archambeau, 2009). Both are estimated from pairs of opposite draws, starting at the Laplace approximation.
"""

import math
from dataclasses import dataclass

import numpy as np

from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.maximum import maximize
from dmgpy.mixed.target.metric import Metric

MOST_ROUNDS = 40
FEWEST_PAIRS, MOST_PAIRS = 50, 1000
_NEGLIGIBLE = 0.05
"""In q's standard deviations."""


@dataclass(frozen=True)
class Trust:
    """Two measures of how far the posterior is from q, with their Monte Carlo errors.

    `k_hat` is the Pareto shape of the upper tail of the posterior's ratio to q (Yao and others, 2018): over 0.7, the
    posterior has mass where q has little. `efficiency` is the share of the draws that weighting by it would keep.
    A few hundred draws can miss that mass, so there is also `bend`: the greatest, over the coordinates, of the standard
    deviation of the even part of the log density's slope, in q's units. It is 0 for a Gaussian, and grows with
    skewness and with curved ridges.
    """

    k_hat: float
    k_hat_error: float
    efficiency: float
    bend: float
    bend_error: float

    @property
    def verdict(self) -> str:
        """The limits on `bend` come from comparisons with `gibbs`. A high k-hat counts only if the ratios vary."""
        if not self.bend < 0.5 or (self.k_hat > 0.7 and self.efficiency < 0.5):
            return "rough"
        return "good" if self.bend < 0.3 else "fair"


@dataclass(frozen=True)
class Approximation:
    """`noise` is the Monte Carlo error of q's mean, as a share of its standard deviations."""

    gaussian: Metric
    noise: float
    converged: bool
    trust: Trust

    def draw(self, pairs: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((pairs, len(self.gaussian.centre)))
        return self.gaussian.centre + np.vstack([z, -z]) @ self.gaussian.root


def approximate(density: Density, rng: np.random.Generator) -> Approximation:
    """Each round steps towards the optimum by the share of its estimate that is not noise, until that is negligible."""
    gaussian, size = _laplace(density), density.size
    pairs, rate, last = int(np.clip(60_000 / density.effort, FEWEST_PAIRS, MOST_PAIRS)), 1.0, np.zeros(size)
    for done in range(MOST_ROUNDS):
        z = rng.standard_normal((pairs, size))
        values, gradients = density.evaluate(gaussian.centre + np.vstack([z, -z]) @ gaussian.root)
        ratios = values + np.tile((z**2).sum(axis=1), 2) / 2
        usable = (np.isfinite(values) & (np.abs(gradients) < 1e100).all(axis=1)).reshape(2, -1).all(axis=0)
        converged, noise, slopes = False, 1.0, np.zeros((0, size))
        if usable.sum() < pairs / 10:
            gaussian = Metric(gaussian.centre, gaussian.root / 2)
            continue
        up, down = gradients.reshape(2, pairs, size)[:, usable] @ gaussian.root.T
        z, even, odd = z[usable], (up + down) / 2, (up - down) / 2 + z[usable]

        slopes = even @ (gaussian.root / np.linalg.norm(gaussian.root, axis=0))
        shift, shift_noise = even.mean(axis=0), even.var(axis=0).mean() / len(z)
        excess = -(z.T @ odd + odd.T @ z) / (2 * len(z))  # the mean curvature, less the identity
        squares = ((z**2).sum(axis=1) * (odd**2).sum(axis=1) + (z * odd).sum(axis=1) ** 2).mean() / 2
        excess_noise = (squares - (excess**2).sum()) / (len(z) * size)
        shift_size, excess_size = (shift**2).mean(), (excess**2).sum() / size
        converged = (
            shift_size < _NEGLIGIBLE**2 + 2 * shift_noise and excess_size < 4 * _NEGLIGIBLE**2 + 2 * excess_noise
        )

        rate = rate * 0.7 if shift @ last < 0 else rate  # it overshot
        eigenvalues, vectors = np.linalg.eigh(excess * rate * max(1 - excess_noise / (excess_size + 1e-300), 0.1))
        turn = (vectors / np.sqrt(1 + eigenvalues.clip(-0.5, 3.0))) @ vectors.T
        last = rate * shift @ turn @ turn
        last /= max(1.0, np.abs(last).max())
        gaussian, noise = Metric(gaussian.centre + last @ gaussian.root, turn @ gaussian.root), math.sqrt(shift_noise)
        if converged := converged and (done > 0 or pairs == FEWEST_PAIRS):
            break
    return Approximation(gaussian, noise, bool(converged), _trust(ratios, slopes))


def _laplace(density: Density) -> Metric:
    point = maximize(density, 1e-3).point
    density.evaluate(point[None])
    density.settle()
    curvature = density.curvature(point)
    return Metric.from_curvature(point, (curvature + curvature.T) / 2)


def _trust(ratios: np.ndarray, slopes: np.ndarray) -> Trust:
    """From the log ratios at all the draws, and the even part of the slopes at each pair."""
    if not len(slopes):
        return Trust(math.inf, 0.0, 0.0, math.inf, 0.0)
    ratios = np.sort(ratios[np.isfinite(ratios)])
    tail = math.ceil(min(len(ratios) / 5, 3 * math.sqrt(len(ratios))))
    weights = np.exp((ratios - ratios[-1]).clip(-300))
    top, efficiency = weights[-tail - 1 :], float(weights.mean() ** 2 / (weights**2).mean())
    k_hat, squares = pareto_shape(top[1:] - top[0]), (slopes - slopes.mean(axis=0)).clip(-1e50, 1e50) ** 2
    worst = squares[:, squares.mean(axis=0).argmax()]
    bend = math.sqrt(worst.mean())
    error = worst.std() / math.sqrt(len(worst)) / (2 * bend or 1)
    return Trust(k_hat, (1 + max(k_hat, 0)) / math.sqrt(tail), efficiency, bend, float(error))


def pareto_shape(excesses: np.ndarray) -> float:
    """The shape k of a generalised Pareto distribution, from its sorted draws: Zhang and Stephens's (2009)
    posterior mean of b = -k / scale over a grid, and then k drawn towards 0.5 by the weight of ten draws."""
    n, quartile = len(excesses), excesses[int(len(excesses) / 4 + 0.5) - 1]
    if not quartile > 1e-120:
        return math.inf if excesses[-1] > 0.5 else 0.0
    count = 30 + int(math.sqrt(n))
    b = 1 / excesses[-1] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    k = np.log1p(-b[:, None] * excesses).mean(axis=1)
    profile = n * (np.log(-b / k) - k - 1)
    weights = np.exp(profile - profile.max())
    return float((np.log1p(-(weights @ b) / weights.sum() * excesses).sum() + 5) / (n + 10))
