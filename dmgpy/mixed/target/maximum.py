"""A density's maximum, to full precision and within bounds: Newton steps, with BFGS updates between them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.modes import no_support

MOST_STEPS = 300
RESTARTS = 4
MOST_DENSE = 300
"""With more coordinates, blocks that share a few of them get their curvatures one by one."""
_LONGEST_STEP = 2.0
_FAR = 20.0
_BARRIERS = (0.5, 0.05, 5e-3, 5e-4, 5e-5)


@dataclass(frozen=True)
class Maximum:
    """Where a search ended. `held` marks the coordinates that press on their bounds."""

    point: np.ndarray
    value: float
    gradient: np.ndarray
    held: np.ndarray
    converged: bool

    @property
    def rising(self) -> np.ndarray:
        """The coordinates in which the log density still climbs steeply at the bound, so that it has no maximum."""
        return np.flatnonzero(self.held & (np.abs(self.gradient) > 0.2))


def maximize(density: Density, tolerance: float) -> Maximum:
    """Climb from the rough estimate, until about `tolerance` is left to gain.

    A search that fails, or ends far out or on the boundary, is repeated from scattered points: the same in every run.
    """
    rough = density.start()
    best = _climb(density, rough, tolerance)
    is_coefficient = density.are("coefficient")

    def is_doubtful(maximum: Maximum) -> bool:
        is_steep = (maximum.gradient**2 > 1e6 * tolerance * density.target.n).any()
        return not maximum.converged or is_steep or np.abs(maximum.point[is_coefficient]).max(initial=0) > _FAR

    is_cheap = density.effort * density.size < 1e5 or best.value == -math.inf
    if is_cheap and (is_doubtful(best) or best.held.any()):
        rng, index = np.random.default_rng(0), density.target.specification.graph.index
        sources = [index[tie[0].source] for tie in density.ties if tie[0].kind == "coefficient"]
        for attempt in range(3 * RESTARTS):
            if attempt >= RESTARTS and not is_doubtful(best):
                break
            # A maximum may lie beyond infinity: past a marker's loading of 0, or a cycle's gain of 1.
            signs = rng.choice([1, -1], len(index) + len(sources))
            centre, spread = rough.copy(), 1 + attempt / 3
            if attempt in (2, 4) and is_doubtful(best):  # further out than the best so far
                centre[is_coefficient] = (attempt / 2 + 0.5) * best.point[is_coefficient].clip(-3, 3)
                spread = 0.1
            elif attempt % 2:  # a random sign for each source
                centre[is_coefficient] *= signs[sources]
            elif attempt > 0:  # and for each coefficient
                centre[is_coefficient] *= signs[len(index) :]
            other = _climb(density, density.scatter(centre, spread, rng), tolerance)
            margin = -1e-6 if other.converged > best.converged else 1e-6
            if (not other.rising.size, other.value) > (not best.rising.size, best.value + margin):
                best = other
    if best.value == -math.inf:
        raise no_support()
    return best


def _climb(density: Density, point: np.ndarray, tolerance: float) -> Maximum:
    """Fixed or tied covariances leave the boundary as a wall. A barrier leads a search along it."""
    maximum = ascend(density, point, tolerance)
    if not maximum.converged and density.target.direct and maximum.value > -math.inf:
        for power in _BARRIERS:
            inside = ascend(density.with_barrier(power), point, max(tolerance, power / 1000))
            point = inside.point
        (value,), (gradient,) = density.evaluate(point[None])
        if value > maximum.value - 1e-3:
            return Maximum(point, value, gradient, inside.held, inside.converged)
    return maximum


def ascend(density: Density, point: np.ndarray, tolerance: float) -> Maximum:
    """One search, within `bounds`."""
    lower, upper = bounds(density)
    point, capped = point.clip(lower, upper), ~density.are("intercept")
    shared, largest = np.flatnonzero(density.target.owners < 0), max(map(len, density.parts))
    is_arrow = largest > MOST_DENSE and 0 < len(shared) < largest / 3
    patience, age = 2 + largest // 30, math.inf
    was_held = held = np.zeros(density.size, dtype=bool)
    direction, inverses = np.empty(density.size), []
    (value,), (gradient,) = density.evaluate(point[None])
    if not (density.size and value > -math.inf):
        return Maximum(point, value, gradient, held, value > -math.inf)

    for _ in range(MOST_STEPS):
        density.settle()
        held = point == np.where(gradient < 0, lower, upper)
        if is_arrow:
            age, direction = 0, _arrow_direction(density, point, gradient, shared, held)
        elif age >= patience or (held != was_held).any():
            curvatures, age, was_held = zip(density.parts, density.rough_curvatures(point), strict=True), 0, held
            inverses = [(part, _inverse(curvature, held[part])) for part, curvature in curvatures]
            patience = patience if density.is_complete else min(3 * patience, 100)
        for part, inverse in inverses:
            direction[part] = inverse @ gradient[part]
        gain = direction @ gradient
        if gain < tolerance:
            return Maximum(point, value, gradient, held, True)
        direction /= max(1.0, np.abs(direction * capped).max() / _LONGEST_STEP)
        noise = 1e-13 * abs(value)
        for _ in range(25):
            moved = (point + direction).clip(lower, upper)
            (height,), (slope,) = density.evaluate(moved[None])
            if height > value - noise and math.isfinite(slope.sum()):
                break
            direction *= 0.3
        else:
            height, moved = value, point
        step = moved - point
        if height <= value + noise and abs(step @ gradient) < 0.01 * gain:  # no way up along this direction
            (value,), (gradient,) = density.evaluate(point[None])
            if age == 0:
                break
            age = math.inf
            continue
        for part, inverse in inverses if age + 1 < patience else ():
            _update(inverse, step[part], ((gradient - slope) * ~held)[part])
        point, value, gradient, age = moved, height, slope, age + 1
    # Rounding may hide the last gains, as it does beside a variance near zero.
    return Maximum(point, value, gradient, held, gain < max(tolerance, 1e-6))


def _arrow_direction(
    density: Density, point: np.ndarray, gradient: np.ndarray, shared: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """Newton's, by the Schur complement. Row k of `across` moves shared coordinate k, and each block's to suit it."""
    private, rows = density.arrow_curvatures(point)
    direction, across = np.zeros(len(point)), np.zeros_like(rows)
    across[np.arange(len(shared)), shared] = 1.0
    for part, curvature in private:
        inverse = _inverse(curvature, held[part])
        direction[part], across[:, part] = inverse @ gradient[part], -rows[:, part] @ inverse
    complement = across @ rows.T
    return direction + across @ gradient @ _inverse((complement + complement.T) / 2, held[shared]) @ across


def _update(inverse: np.ndarray, step: np.ndarray, change: np.ndarray) -> None:
    """BFGS, in place, given a step and the fall in the gradient along it."""
    if (curvature := step @ change) > 0:
        turned = inverse @ change
        half = np.outer(step, (1 + change @ turned / curvature) / (2 * curvature) * step - turned / curvature)
        inverse += half + half.T


def bounds(density: Density) -> tuple[np.ndarray, np.ndarray]:
    """Limits that stand for the boundary: on a log variance, and on a covariance's input, which grows as V turns
    singular. Nearly collinear columns widen them, so that they cut off no maximum inside."""
    factors = (lapack.dpotrf(block.correlation) for block in density.target.moments)
    least = 1e-7 * min(
        (1e-2 if failed else max(factor.diagonal().min() ** 2, 1e-8) for factor, failed in factors), default=1.0
    )
    widest = math.asinh(least**-0.5)
    lower, upper = np.array([[-math.inf, -widest, math.log(least)], [math.inf, widest, math.inf]])
    return lower[density.transforms], upper[density.transforms]


def _inverse(curvature: np.ndarray, held: np.ndarray) -> np.ndarray:
    """A positive definite inverse over the coordinates not held: a negative eigenvalue counts by its size."""
    scale = ~held / np.sqrt(np.abs(curvature.diagonal()) + 1e-8)
    scales = np.outer(scale, scale)
    curvature = curvature * scales
    curvature.flat[:: len(held) + 1] += 1e-9 + held
    factor, failed = lapack.dpotrf(curvature)
    if not failed:
        root = lapack.dtrtri(factor)[0]
    else:
        eigenvalues, vectors = np.linalg.eigh(curvature)
        root = vectors / np.sqrt(np.abs(eigenvalues) + 1e-9 + min(-0.1 * eigenvalues[0], 0.1))
    return root @ root.T * scales
