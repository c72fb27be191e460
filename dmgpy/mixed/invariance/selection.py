"""Which of some parameters differ between groups, when each group has also an origin or a unit that is unknown.

The draws of a model in which the parameters are free serve as a Gaussian likelihood for

    y[g, i] = a[i] + X[g, i] . c[g] + d[g, i]

where y is parameter i in group g, and c[g] is the group's latent means, or its latent's log standard deviation. a and c
have flat priors. Either d[., i] is 0, or it is Gaussian. No parameter is assumed to be equal, so a marker is judged as
the others are. With Q the precision of y after a and c are projected out, and s = Q y, the set S of those that differ
has the Bayes factor exp(s_S' (Q_SS + I / v)^-1 s_S / 2) / sqrt(det(I + v Q_SS)) against none.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve
from scipy.special import betaln, softmax

TYPICAL_DIFFERENCE = 0.4
"""The deviations of a parameter that differs are, in all, as large as if one group's differed by N(0, this^2)."""
EQUAL_TO_DIFFERING = 4.0
"""The share of the parameters that differ has the prior Beta(1, this)."""
WINDOW, MOST_EXPANDED = 8.0, 40
"""The neighbours of the best sets are tried, while those are within so many nats of the best."""
N_PARTS = 4
"""Of the draws, for the jackknife's Monte Carlo errors."""

Linearization = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From c, of the shape (group, q): the draws of y less what c explains, as (draw, group, parameter), and X there, as
(group, parameter, q)."""
Subset = frozenset[int]


@dataclass(frozen=True)
class Finding:
    """One parameter's chance of differing. If it does, its value in the `highest` group exceeds that in the `lowest` by
    `difference`, with the posterior standard deviation `sd`. Each `mcse` is a Monte Carlo error."""

    probability: float
    probability_mcse: float
    highest: int
    lowest: int
    difference: float
    difference_mcse: float
    sd: float


def find_differences(linearize: Linearization, n_groups: int, width: int, *, independent: bool) -> list[Finding]:
    """A finding for each parameter. `width` is q, and `independent` says that the groups have different rows."""
    shifts = np.zeros((n_groups, width))
    for _ in range(3):
        draws, design = linearize(shifts)
        likelihood = _Likelihood(draws, design, independent)
        scores = likelihood.search()
        best = max(scores, key=scores.__getitem__)
        shifts = shifts + likelihood.shifts(best)
    likely = [subset for subset in scores if scores[subset] > scores[best] - WINDOW - 4]
    parts = np.array_split(np.arange(len(draws)), N_PARTS)
    jackknife = [_Likelihood(np.delete(draws, part, axis=0), design, independent) for part in parts]
    probabilities = likelihood.probabilities(scores)
    errors = _jackknife_error([other.probabilities(likely) for other in jackknife])

    findings = []
    for i in range(draws.shape[2]):
        mean, covariance = likelihood.deviations(best, i)
        high, low = int(mean.argmax()), int(mean.argmin())
        sd = math.sqrt(covariance[high, high] + covariance[low, low] - 2 * covariance[high, low])
        error = _jackknife_error([np.diff(other.deviations(best, i)[0][[low, high]]) for other in jackknife])
        findings.append(Finding(probabilities[i], errors[i], high, low, mean[high] - mean[low], float(error[0]), sd))
    return findings


def _jackknife_error(estimates: list[np.ndarray]) -> np.ndarray:
    return np.sqrt((len(estimates) - 1) * np.var(estimates, axis=0))


def _precision(draws: np.ndarray) -> np.ndarray:
    """The inverse of the columns' covariance, less its bias."""
    n, size = draws.shape
    return np.linalg.pinv(np.atleast_2d(np.cov(draws.T)), hermitian=True) * (n - size - 2) / (n - 1)


class _Likelihood:
    """The Gaussian likelihood, with y group after group. The first group's c is 0."""

    def __init__(self, draws: np.ndarray, design: np.ndarray, independent: bool) -> None:
        n_draws, self._n_groups, self._size = draws.shape
        if independent and 40 * draws[0].size > n_draws:  # too many for the draws to show their slight dependence
            precision = block_diag(*map(_precision, draws.swapaxes(0, 1)))
        else:
            precision = _precision(draws.reshape(n_draws, -1))
        self._y = (draws.mean(axis=0) - draws.mean(axis=(0, 1))).ravel()
        terms = np.hstack([np.tile(np.eye(self._size), (self._n_groups, 1)), block_diag(*design)[:, design.shape[2] :]])
        weighted = precision @ terms
        self._fit = np.linalg.pinv(terms.T @ weighted, hermitian=True) @ weighted.T
        self._q = precision - weighted @ self._fit
        self._score = self._q @ self._y
        self._variance = TYPICAL_DIFFERENCE**2 / self._n_groups

    def _cells(self, members: Iterable[int]) -> np.ndarray:
        return np.add.outer(np.fromiter(members, int), self._size * np.arange(self._n_groups)).ravel()

    def _factor(self, cells: np.ndarray, variance: float) -> tuple[np.ndarray, bool]:
        return cho_factor(self._q[np.ix_(cells, cells)] + np.eye(len(cells)) / variance)

    def log_weight(self, subset: Subset) -> float:
        """The log of its prior probability times its Bayes factor."""
        prior = float(betaln(1 + len(subset), EQUAL_TO_DIFFERING + self._size - len(subset)))
        if not subset:
            return prior
        cells = self._cells(subset)
        factor, score = self._factor(cells, self._variance), self._score[cells]
        penalty = np.log(factor[0].diagonal()).sum() + len(cells) * math.log(self._variance) / 2
        return prior + float(score @ cho_solve(factor, score) / 2 - penalty)

    def search(self) -> dict[Subset, float]:
        """The log weights of the sets that matter, from each single parameter and then best first."""
        scores = {subset: self.log_weight(subset) for subset in [Subset(), *(Subset([i]) for i in range(self._size))]}
        expanded = {Subset()}
        while len(expanded) < MOST_EXPANDED and (waiting := scores.keys() - expanded):
            subset = max(waiting, key=scores.__getitem__)
            if scores[subset] < max(scores.values()) - WINDOW and len(expanded) > self._size:
                break
            expanded.add(subset)
            neighbours = (subset ^ {i} for i in range(self._size))
            scores |= {other: self.log_weight(other) for other in neighbours if other not in scores}
        return scores

    def probabilities(self, subsets: Iterable[Subset]) -> np.ndarray:
        listed = list(subsets)
        weights = softmax([self.log_weight(subset) for subset in listed])
        return (weights @ np.array([[i in subset for i in range(self._size)] for subset in listed])).clip(0, 1)

    def deviations(self, subset: Subset, parameter: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of a parameter's d, if it and the `subset` differ, under a wide prior."""
        cells = self._cells([parameter, *(subset - {parameter})])
        rows = cho_solve(self._factor(cells, 1.0), np.eye(len(cells), self._n_groups)).T
        return rows @ self._score[cells], rows[:, : self._n_groups]

    def shifts(self, subset: Subset) -> np.ndarray:
        """The estimate of c, if the `subset` differs."""
        rest = self._y.copy()
        if subset:
            cells = self._cells(subset)
            rest[cells] -= cho_solve(self._factor(cells, 1.0), self._score[cells])
        later = (self._fit @ rest)[self._size :].reshape(self._n_groups - 1, -1)
        return np.pad(later, ((1, 0), (0, 0)))
