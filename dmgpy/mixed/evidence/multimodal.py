"""The integral of a density of V alone, mode by mode.

A bi-directed graph that fits badly often has several modes, between which no chain moves. So the space is cut into a
cell about each. A chain's draws within a cell are draws of the density cut down to it, however seldom it crosses.
"""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from scipy.special import logsumexp, softmax

from dmgpy.covariance.normalizer import Effort
from dmgpy.errors import InputError, Unavailable
from dmgpy.mixed.evidence.joint import Joint
from dmgpy.mixed.kernels.hamiltonian import GRADIENTS
from dmgpy.mixed.mcmc.sampler import MixedSampler, State
from dmgpy.mixed.target import start
from dmgpy.mixed.target.density import SINH, Target
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.laplace import curvatures, laplace
from dmgpy.mixed.target.metric import Metric
from dmgpy.mixed.target.modes import Mode, find_modes
from dmgpy.sampling.bridge import LEAST_DRAWS, check_size, log_integral
from dmgpy.sampling.estimates import Estimate

FIRST_DRAWS, MOST_DRAWS, MOST_VALUES = 4000, 400_000, 15_000_000
MOST_WORK = 2e7
"""For one integral, in about microseconds, but counted: the same seed must make the same choices."""
FEW_STARTS, MOST_STARTS = 12, 100
NEGLIGIBLE = 15.0
"""A mode this many nats below the highest is left out."""


def log_volume(target: Target, effort: Effort, rng: np.random.Generator) -> Estimate:
    """The log of the integral of the likelihood times V's unnormalised prior, for a target from `Errors.target`."""
    joint, size = Joint(Density(target)), target.size
    check_size(size)
    if size == 0:
        return log_integral(joint, np.zeros((0, 0)), rng)
    sampler = MixedSampler(target)
    modes = _find_modes(target, rng)
    starts = [*modes, *modes] if len(modes) < 4 else modes
    chains = [_warm_chain(sampler, mode, rng) for mode in starts]
    each = 1 + target.layout.n_slots * len(target.scale) / 400

    def work() -> float:
        return each * sum(state.flow.numbers[GRADIENTS] for state in chains)

    count = max(effort.n_samples or FIRST_DRAWS, 2 * LEAST_DRAWS, 4 * size) * len(modes)
    while True:
        before = work()
        draws = [sampler.advance(state, rng, count // len(chains), 1) for state in chains]
        points = np.concatenate(list(map(joint.points, draws)))
        most = int(min(MOST_DRAWS, MOST_VALUES / size, count * (MOST_WORK - work()) / (work() - before + 1)))
        try:
            estimate = _over_cells(joint, modes, points, rng)
        except Unavailable:
            if most < 1.5 * count:
                raise
            count = min(4 * count, most)
            continue
        if effort.n_samples is not None or most < 1.5 * count or estimate.standard_error < effort.target_error:
            return estimate
        count = min(int(count * 1.4 * (estimate.standard_error / effort.target_error) ** 2), most)


def _find_modes(target: Target, rng: np.random.Generator) -> list[Metric]:
    """Laplace approximations at the high modes, from climbs that start at random strong correlations. The search
    goes on while it finds new ones, or the highest has been reached only now and then."""
    work, rough = target.new_work(), start.rough_estimate(target)
    has_one_mode = not target.moments or len(target.ties) == math.comb(len(target.scale) + 1, 2)  # prior, or saturated

    def high(modes: list[Mode]) -> list[Mode]:
        return [mode for mode in modes if mode.height > max(other.height for other in modes) - NEGLIGIBLE]

    def next_start(attempt: int, modes: list[Mode]) -> np.ndarray | None:
        is_settled = modes and attempt > FEW_STARTS + 2 * high(modes)[-1].attempt
        if attempt == (1 if has_one_mode else MOST_STARTS):
            return None
        if is_settled and max(modes, key=lambda mode: mode.height).visits > (attempt - 1) / 2:
            return None
        spread = (0.5, 1, 2)[attempt % 3] if attempt else 0
        noise = np.where(target.transforms == SINH, spread * rng.standard_normal(target.size), 0.0)
        return start.scatter(target, work, rough + noise, 0.2, rng)

    @cache
    def laplace_at(mode: Mode) -> Metric:
        return Metric.from_curvature(mode.point, *curvatures(target, work, mode.point, [np.arange(target.size)]))

    def is_at(mode: Mode, point: np.ndarray) -> bool:
        return bool(_squares(laplace_at(mode), point[None])[0] < 16)

    try:  # a loose tolerance would let points along a curved ridge pass for modes
        return list(map(laplace_at, high(find_modes(target, work, next_start, is_at, tolerance=1e-6))))
    except InputError as error:
        raise Unavailable(error.cause) from None


def _squares(mode: Metric, points: np.ndarray) -> np.ndarray:
    return (np.linalg.solve(mode.root.T, (points - mode.centre).T) ** 2).sum(axis=0)


def _warm_chain(sampler: MixedSampler, mode: Metric, rng: np.random.Generator) -> State:
    state = sampler.state_at(mode.centre)
    state.install(laplace(sampler.target, state.work, mode.centre))
    while not sampler.warm_up(state, rng):
        pass
    return state


def _over_cells(joint: Joint, modes: Sequence[Metric], points: np.ndarray, rng: np.random.Generator) -> Estimate:
    """The sum of the cells' integrals. A mode that the chains have left has no cell."""
    if len(modes) == 1:
        return log_integral(joint, points, rng)

    def cell_of(points: np.ndarray) -> np.ndarray:
        return np.argmin([_squares(mode, points) for mode in modes], axis=0)

    def within(cell: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = joint(points)
        return np.where(cell_of(points) == cell, values, -math.inf), gradients

    cells = cell_of(points)
    counts = np.bincount(cells, minlength=len(modes))
    if counts.min() < len(points) / len(modes) / 2:
        return _over_cells(joint, [mode for k, mode in enumerate(modes) if k != counts.argmin()], points, rng)
    found = [log_integral(partial(within, cell), points[cells == cell], rng) for cell in range(len(modes))]
    values, errors = np.array([(cell.value, cell.standard_error) for cell in found]).T
    return Estimate(float(logsumexp(values)), float(np.linalg.norm(softmax(values) * errors)))
