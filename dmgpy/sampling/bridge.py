"""A density's normalising constant: from its draws by bridge sampling (Meng and Wong, 1996) or, where it is near
normal, with none by importance sampling."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from scipy.special import expit, gammaln, log_expit, logsumexp, softmax

from dmgpy.errors import Unavailable
from dmgpy.sampling.estimates import Estimate, mean_error
from dmgpy.sampling.geometric_mean import geometric_mean_root

LogDensity: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From points, as rows, to their log densities and gradients. The gradients only shape the proposal."""

LEAST_DRAWS = 200
MOST_DIMENSIONS = 3000
MOST_ERROR = 0.25
"""Past this the two samples barely overlap, and the standard error no longer measures the error."""
_BLOCKS = 24
_ROUNDS, _MOST_BATCHES, _LEAST_EFFICIENCY = 12, 100, 0.03
_DEGREES = (3.0, 5.0, 10.0, 20.0, 50.0, 200.0, 2000.0)


@dataclass(frozen=True)
class StudentT:
    """centre + z root / sqrt(chisq(degrees) / degrees), for a row z of standard normals."""

    centre: np.ndarray
    root: np.ndarray
    degrees: float

    @classmethod
    def fit(cls, points: np.ndarray, gradients: np.ndarray) -> Self:
        """A few more points than dimensions are enough for the covariance. The tails are the likeliest of a few."""
        size, sd = points.shape[1], points.std(axis=0)
        spread, slopes = (points - points.mean(axis=0)) / sd, (gradients - gradients.mean(axis=0)) * sd
        ridge = np.eye(size) * (1e-8 if len(points) > 1.25 * size else size)
        # The product's eigenvalues are at least count^2 but for sampling error, unless the density ends at a boundary.
        least = max(len(points) * max(1 - math.sqrt(size / len(points)), 0) ** 2 / 2, 1) ** 2
        root = geometric_mean_root(spread.T @ spread + ridge, slopes.T @ slopes + ridge, least) * sd
        centre = points.mean(axis=0) + gradients.mean(axis=0) @ root.T @ root
        squares = cls(centre, root, math.inf)._squares(points)
        stretch = math.exp(np.log(squares / size).mean() + 1 / size)
        degrees = max(_DEGREES, key=lambda df: _log_standard_t(squares / stretch, size, df).sum())
        return cls(centre, root * math.sqrt(stretch), degrees)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        widths = np.sqrt(self.degrees / rng.chisquare(self.degrees, (count, 1)))
        return self.centre + widths * rng.standard_normal((count, len(self.centre))) @ self.root

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return _log_standard_t(self._squares(points), len(self.centre), self.degrees) - np.linalg.slogdet(self.root)[1]

    def _squares(self, points: np.ndarray) -> np.ndarray:
        white = (points - self.centre) @ self._inverse
        return np.einsum("ij,ij->i", white, white)

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.root)


def _log_standard_t(squares: np.ndarray, size: int, degrees: float) -> np.ndarray:
    constant = gammaln((degrees + size) / 2) - gammaln(degrees / 2) - size / 2 * math.log(degrees * math.pi)
    return constant - (degrees + size) / 2 * np.log1p(squares / degrees)


def log_integral(
    log_density: LogDensity,
    draws: np.ndarray,
    rng: np.random.Generator,
    values_only: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Estimate:
    """The log of the integral Z of q = exp(log_density), from draws of q / Z as rows, chain after chain.

    A third of the draws fit a Student t, g. The others, and as many draws of g, then solve

        mean over g's draws of q / (q + Z g) = mean over q's draws of Z g / (q + Z g).

    The squared error of log Z is the sum of the two means' squared relative errors (Fruhwirth-Schnatter, 2004), the
    second from batch means. Raises Unavailable where that error could not be trusted.

    `values_only` is the log density without its gradient, where that is quicker.
    """
    count, size = draws.shape
    if size == 0:
        return Estimate(float(log_density(np.zeros((1, 0)))[0][0]))
    check_size(size)
    if count < (least := max(LEAST_DRAWS, 2 * size)):
        raise Unavailable(f"{count:,} draws are too few for bridge sampling, which needs {least:,}")
    values_of = values_only or (lambda points: log_density(points)[0])
    fitting = np.arange(count) * _BLOCKS // count % 3 == 0
    (heights, gradients), values = log_density(draws[fitting]), values_of(draws[~fitting])
    is_finite = all(np.isfinite(found).all() for found in (heights, gradients, values))
    if not (is_finite and np.ptp(draws[fitting], axis=0).all()):
        raise Unavailable("the draws are stuck, or lie where the density is zero")
    proposal = StudentT.fit(draws[fitting], gradients)
    at_draws = values - proposal.log_density(draws[~fitting])
    proposed = proposal.draw(len(at_draws), rng)
    estimate = _solve(at_draws, values_of(proposed) - proposal.log_density(proposed))
    if not estimate.standard_error < MOST_ERROR:
        raise Unavailable(f"the draws are too far from normal for bridge sampling with {count:,} of them")
    return estimate


def log_integral_near(
    log_density: Callable[[np.ndarray], np.ndarray],
    proposal: StudentT,
    n_samples: int | None,
    target_error: float,
    rng: np.random.Generator,
) -> Estimate:
    """The log of the integral of a density with one mode and exponential tails, so that a Student t bounds it.

    The `proposal` moves to the weighted moments of its last draws, with the weights tempered
    until a fifth of them count. It then gives at least `n_samples` draws or, without that, meets the `target_error`.
    """
    size = len(proposal.centre)
    count = max(4000, 40 * size)

    def weigh() -> tuple[np.ndarray, np.ndarray]:
        points = proposal.draw(count, rng)
        return points, log_density(points) - proposal.log_density(points)

    for _ in range(_ROUNDS):
        points, logs = weigh()
        inside = np.isfinite(logs)
        if inside.sum() < 2 * size + 10:
            raise Unavailable("the density is zero nearly everywhere")
        if _efficiency(logs) > 0.5:
            break
        points, logs = points[inside], logs[inside]
        weights = softmax(logs * next((t for t in 0.7 ** np.arange(40) if _efficiency(t * logs) > 0.2), 0.0))
        spread = (points - weights @ points) * np.sqrt(weights)[:, None]
        root = np.asarray(np.linalg.qr(spread, mode="r")) * math.sqrt(1 - 1 / proposal.degrees)
        proposal = StudentT(weights @ points, root, proposal.degrees)

    logs, goal = np.empty(0), max(n_samples or 0, 2 * count)
    while len(logs) < goal:
        logs = np.concatenate([logs, *(weigh()[1] for _ in range(math.ceil((goal - len(logs)) / count)))])
        if not (efficiency := _efficiency(logs)) > _LEAST_EFFICIENCY:
            raise Unavailable("the importance weights are too uneven")
        if n_samples is None and (1 / efficiency - 1) / len(logs) > target_error**2:
            goal = min(math.ceil(1.1 * (1 / efficiency - 1) / target_error**2), _MOST_BATCHES * count)
    return Estimate(float(logsumexp(logs)) - math.log(len(logs)), math.sqrt((1 / efficiency - 1) / len(logs)))


def _efficiency(logs: np.ndarray) -> float:
    """The effective share of a sample with these log weights."""
    weights = np.exp(logs - logs.max())
    return float(weights.mean() ** 2 / np.mean(weights**2))


def check_size(size: int) -> None:
    if size > MOST_DIMENSIONS:
        raise Unavailable(f"there are {size:,} free parameters, and bridge sampling takes up to {MOST_DIMENSIONS:,}")


def _solve(at_draws: np.ndarray, proposed: np.ndarray) -> Estimate:
    """Meng and Wong's iteration, on log(q / g) at the draws of q and at those of g."""
    if not (proposed > -math.inf).any():
        return Estimate(math.nan, math.inf)
    value = float(np.median(at_draws))
    for _ in range(200):
        step = float(logsumexp(log_expit(proposed - value)) - logsumexp(log_expit(value - at_draws)))
        value += step
        if abs(step) < 1e-9:
            break
    above, below = expit(proposed - value), expit(value - at_draws)
    if not min(above.sum(), below.sum()) > 1:
        return Estimate(value, math.inf)
    serial = mean_error(below) / below.mean()
    return Estimate(value, math.hypot(above.std() / above.mean() / math.sqrt(len(above)), float(serial)))
