"""The integral of a density of V alone, mode by mode.

A bi-directed graph that fits badly often has several modes, between which no chain moves. So the space is cut into a
cell about each. A chain's draws within a cell are draws of the density cut down to it, however seldom it crosses.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from dmgpy.covariance.normalizer import Effort
from dmgpy.errors import Unavailable
from dmgpy.mixed.evidence.joint import Joint
from dmgpy.mixed.kernels.hamiltonian import GRADIENTS
from dmgpy.mixed.mcmc.sampler import MixedSampler, State
from dmgpy.mixed.observation.likelihood import LOG_2PI
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target import start
from dmgpy.mixed.target.metric import Metric
from dmgpy.sampling.bridge import LEAST_DRAWS, check_size, log_integral
from dmgpy.sampling.estimates import Estimate

FLAT = 1e30
"""The prior variance, in standard units, of an intercept that takes up one row and tells nothing of V."""
FIRST_DRAWS, MOST_DRAWS, MOST_VALUES = 4000, 400_000, 15_000_000
MOST_WORK = 2e7
"""For one integral, in about microseconds, but counted: the same seed must make the same choices."""
FEW_STARTS, MOST_STARTS = 12, 100
NEGLIGIBLE = 15.0
"""A mode this many nats below the highest is left out."""


def log_volume(problem: Problem, effort: Effort, rng: np.random.Generator) -> Estimate:
    """The log of the integral of likelihood times V's unnormalised prior, for a problem from `Part.alone`."""
    joint = Joint(problem)
    size, flat_row = joint.target.size, log_flat_row(problem)
    check_size(size)
    if size == 0:
        return log_integral(joint, np.zeros((0, 0)), rng) + flat_row
    sampler = MixedSampler(problem)
    modes = _find_modes(joint, rng)
    chains = [_warm_chain(sampler, mode, rng) for mode in modes * (1 + (len(modes) < 4))]
    each = 1 + joint.target.layout.n_slots * len(joint.target.scale) / 400

    def work() -> float:
        return each * sum(state.flow.numbers[GRADIENTS] for state in chains)

    count = max(effort.n_samples or FIRST_DRAWS, 2 * LEAST_DRAWS, 4 * size) * len(modes)
    while True:
        before = work()
        points = np.concatenate([joint.points(sampler.advance(own, rng, count // len(chains), 1)) for own in chains])
        most = int(min(MOST_DRAWS, MOST_VALUES / size, count * (MOST_WORK - work()) / (work() - before + 1)))
        try:
            estimate = _over_cells(joint, modes, points, rng)
        except Unavailable:
            if most < 1.5 * count:
                raise
            count = min(4 * count, most)
            continue
        if effort.n_samples is not None or most < 1.5 * count or estimate.standard_error < effort.target_error:
            return estimate + flat_row
        count = min(int(count * 1.4 * (estimate.standard_error / effort.target_error) ** 2), most)


def log_flat_row(problem: Problem) -> Estimate:
    """What the row that goes to the flat intercepts takes from a `Joint`."""
    scales = np.array([problem.prior.scales[name] for name in problem.specification.observed])
    return Estimate(float(np.sum(LOG_2PI + np.log(FLAT * problem.n * scales**2)) / 2))


def _find_modes(joint: Joint, rng: np.random.Generator) -> list[Metric]:
    """Laplace approximations at the high modes, from climbs that start at random strong correlations. The search
    goes on while it finds new ones, or the highest has been reached only once or twice."""
    target = joint.target
    work, rough = target.new_work(), start.rough_estimate(target)
    free = np.array([own[0].kind == "covariance" and own[0].source not in target.direct for own in target.ties])
    one_mode = target.sample.n == 1 or len(target.ties) == math.comb(len(target.scale) + 1, 2)  # prior, or saturated
    modes: list[Metric] = []
    heights, visits, newest = list[float](), list[int](), 0
    for attempt in range(1 if one_mode else MOST_STARTS):
        noise = free * rng.standard_normal(target.size) * (0, 0.5, 1, 2)[attempt and 1 + attempt % 3]
        point, _ = start.climb(target, work, start.scatter(target, work, rough + noise, 0.2, rng))
        point, _ = start.climb(target, work, point, 1e-6)  # or points along a curved ridge pass for modes
        height = target.evaluate(work, point[None])[0][0]  # the climb's own loses its digits to a very low start
        if height > max(heights, default=-math.inf) - NEGLIGIBLE:
            if near := [k for k, mode in enumerate(modes) if _squares(mode, point[None])[0] < 16]:
                visits[near[0]] += 1
            else:
                modes.append(Metric.from_curvature(point, start.curvature(target, work, point)))
                heights.append(height)
                visits.append(1)
                newest = attempt
        if attempt >= FEW_STARTS + 2 * newest and visits and visits[int(np.argmax(heights))] > attempt / 2:
            break
    if not modes:
        raise Unavailable("no error covariance matrix with the fixed values was found to be positive definite")
    return [mode for mode, height in zip(modes, heights, strict=True) if height > max(heights) - NEGLIGIBLE]


def _squares(mode: Metric, points: np.ndarray) -> np.ndarray:
    return (np.linalg.solve(mode.root.T, (points - mode.centre).T) ** 2).sum(axis=0)


def _warm_chain(sampler: MixedSampler, mode: Metric, rng: np.random.Generator) -> State:
    state = sampler.state_at(mode.centre)
    state.install(start.laplace(sampler.target, state.work, mode.centre))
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
    values, errors = np.array([(own.value, own.standard_error) for own in found]).T
    return Estimate(float(logsumexp(values)), float(np.linalg.norm(softmax(values) * errors)))
