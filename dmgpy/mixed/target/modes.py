"""The search for a density's modes from many starts, and Laplace's approximation at each."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dmgpy.errors import InputError
from dmgpy.mixed.kernels.log_density import Work
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.metric import Metric, PartitionedMetric

ROUGH = 0.02
"""In nats: near enough to a mode to start a chain."""
PROBE = 1e-4
"""The step of a difference, in units of 1 / sqrt(n)."""


@dataclass(eq=False)
class Mode:
    """A local maximum, with its log density, the `attempt` that first found it, and how many `visits` it had."""

    point: np.ndarray
    height: float
    attempt: int
    visits: int = 1


def find_modes(
    target: Target,
    work: Work,
    next_start: Callable[[int, list[Mode]], np.ndarray | None],
    is_at: Callable[[Mode, np.ndarray], bool],
    tolerance: float = ROUGH,
) -> list[Mode]:
    """Climb from `next_start(attempt, the modes so far)` until that is None. `is_at` says that a mode is an old one."""
    modes: list[Mode] = []
    attempt = 0
    while (point := next_start(attempt, modes)) is not None:
        point, height = climb(target, work, point)
        if tolerance < ROUGH:  # anew, as the first climb loses its digits to a very low start
            point, height = climb(target, work, point, tolerance)
        if known := next((mode for mode in modes if is_at(mode, point)), None):
            known.visits += 1
        elif height > -math.inf:
            modes.append(Mode(point, height, attempt))
        attempt += 1
    if not modes:
        raise no_support()
    return modes


def climb(target: Target, work: Work, point: np.ndarray, tolerance: float = ROUGH) -> tuple[np.ndarray, float]:
    """A nearby mode and its log density, by L-BFGS, to where a step gains under `tolerance`."""
    from scipy.optimize import minimize

    n, height = target.n, -math.inf

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        (value,), (gradient,) = target.evaluate(work, x[None])
        if value > -math.inf and np.isfinite(gradient).all():
            return (start - value) / n, gradient / -n
        return 10.0 + abs(start) / n, np.zeros(len(x))  # a wall, from which the line search backs away

    (start,), _ = target.evaluate(work, point[None])
    steep = target.size > 0
    while steep and start > height + 1:  # a restart frees a search that a wall or a change of scale has stalled
        options = {"ftol": tolerance / n, "gtol": 0.0, "maxiter": 2000}
        found = minimize(objective, point, jac=True, method="L-BFGS-B", options=options)
        point, height, start = found.x, start, target.evaluate(work, found.x[None])[0][0]
        steep = n * (found.jac @ found.jac) > 2
    return point, start


def no_support() -> InputError:
    cause = "no error covariance matrix with the fixed variances and covariances was found to be positive definite"
    return InputError(cause, "Make the fixed covariances smaller, or free them")


def laplace(target: Target, work: Work, point: np.ndarray) -> PartitionedMetric:
    """The Laplace approximation at a mode, in each of the target's parts given its border, if it has one."""
    parts = target.parts[1:] if target.has_border else target.parts
    pairs = zip(parts, curvatures(target, work, point, parts), strict=True)
    metrics = [Metric.from_curvature(point[part], curvature) for part, curvature in pairs]
    if not target.has_border:
        return PartitionedMetric(parts, metrics)
    border = target.parts[0]
    rows = curvature_rows(target, work, point, border)
    slopes = np.zeros_like(rows)
    for part, metric in zip(parts, metrics, strict=True):
        slopes[:, part] = -rows[:, part] @ metric.root.T @ metric.root
    marginal = rows[:, border] + slopes @ rows.T
    first = Metric.from_curvature(point[border], (marginal + marginal.T) / 2)
    return PartitionedMetric(target.parts, [first, *metrics], slopes)


def curvature_rows(target: Target, work: Work, point: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Some rows of minus the Hessian, by differences of the gradient."""
    step, probes = PROBE / math.sqrt(target.n), np.tile(point, (1 + len(coordinates), 1))
    probes[np.arange(1, len(probes)), coordinates] += step
    _, gradients = target.evaluate(work, probes)
    return np.nan_to_num(gradients[0] - gradients[1:], posinf=0.0, neginf=0.0) / step


def curvatures(target: Target, work: Work, point: np.ndarray, parts: list[np.ndarray]) -> list[np.ndarray]:
    """Diagonal blocks of minus the Hessian, by differences of the gradient.

    A probe moves one coordinate of every part, so that few are needed. That is exact where parts are independent.
    Parts move up and down by turns, so that a prior on their differences feels it.
    """
    step, signs = PROBE / math.sqrt(target.n), np.resize([1.0, -1.0], len(parts))
    probes = np.tile(point, (1 + max(map(len, parts)), 1))
    for part, sign in zip(parts, signs, strict=True):
        probes[1 + np.arange(len(part)), part] += sign * step
    _, gradients = target.evaluate(work, probes)
    slopes = np.nan_to_num(gradients[0] - gradients[1:], posinf=0.0, neginf=0.0) / step
    squares = (sign * slopes[: len(part), part] for part, sign in zip(parts, signs, strict=True))
    return [(square + square.T) / 2 for square in squares]
