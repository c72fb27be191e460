"""The search for a density's modes from many starts."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dmgpy.errors import InputError
from dmgpy.mixed.kernels.log_density import Work
from dmgpy.mixed.target.density import Target

ROUGH = 0.02
"""In nats: near enough to a mode to start a chain."""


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
    """A nearby mode and its log density, by L-BFGS, to where a step gains under `tolerance`.

    A coordinate that many parameters share is that much more sharply curved, and is searched on a finer scale.
    """
    from scipy.optimize import minimize

    n, height, scale = target.n, -math.inf, np.ones(target.size)
    scale[list(target.leaders.values())] = [len(tie) ** -0.5 for tie in target.ties]

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        (value,), (gradient,) = target.evaluate(work, (x * scale)[None])
        if value > -math.inf and np.isfinite(gradient).all():
            return (start - value) / n, gradient * scale / -n
        return 10.0 + abs(start) / n, np.zeros(len(x))  # a wall, from which the line search backs away

    (start,), _ = target.evaluate(work, point[None])
    steep = target.size > 0
    while steep and start > height + 1:  # a restart frees a search that a wall or a change of scale has stalled
        options = {"ftol": tolerance / n, "gtol": 0.0, "maxiter": 2000}
        found = minimize(objective, point / scale, jac=True, method="L-BFGS-B", options=options)
        point = found.x * scale
        height, start = start, target.evaluate(work, point[None])[0][0]
        steep = n * (found.jac @ found.jac) > 2
    return point, start


def no_support() -> InputError:
    cause = "no error covariance matrix with the fixed variances and covariances was found to be positive definite"
    return InputError(cause, "Make the fixed covariances smaller, or free them")
