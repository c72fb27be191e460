"""The Markov chain for weighted rows that have missing or ordinal values.

Their posterior has each row's likelihood to the power of its weight w. Imputation cannot reach that: the integral of
p(observed, missing)^w is not p(observed)^w, and a weighted scatter of imputed rows has the right centre but too much
noise, by w^2 for w. The jackknife reads the posterior's spread, so its intervals would be wrong too.

This chain imputes nothing. It is Hamiltonian Monte Carlo on `observed_density`, which integrates the unobserved values
out of each row. For missing values that is exact. For ordinal ones it is by expectation propagation, whose leading
error (`Density.shortfalls`) is put right in the acceptance of each path, unless it would move the mode by under a tenth
of a standard deviation. What is left of that error stays, however long the chain.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.mcmc.mode_search import NEGLIGIBLE
from dmgpy.mixed.mcmc.reparameterize import reparameterized, to_reparameterized
from dmgpy.mixed.mcmc.warmup import next_duration, slowest_correlation
from dmgpy.mixed.observation.density import observed_density
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.maximum import ascend, maximize
from dmgpy.mixed.target.metric import Metric
from dmgpy.mixed.target.readout import Readout

WINDOWS = (40, 80, 160, 60)
"""Steps of warm-up. The metric is refined after each window but the last, which tunes the step size alone."""
TARGET_ACCEPTANCE, FIRST_DURATION, LONGEST_DURATION, MOST_STEPS = 0.85, 1.7, 6.0, 32
LEAST_SHIFT, GRADIENT_ERROR, PROBE = 0.1, 0.01, 0.2
"""In posterior standard deviations."""


class _Reparameterized:
    """A density in the sampler's coordinates, ready for points around a `mode`, with Laplace's approximation there.

    Its `scaling` coordinates stand as their inverse sinh. That straightens the ridge along which an item's loadings and
    thresholds grow together, as its log variance and the log distances between its thresholds grow.
    """

    def __init__(self, density: Density, mode: np.ndarray) -> None:
        density.target = target = reparameterized(density.target)
        self._density, self._is_scaling, self.size = density, density.scaling, density.size
        mode = np.append(to_reparameterized(target, mode[: target.size]), mode[target.size :])
        density.sharpen(GRADIENT_ERROR)
        for _ in range(2):
            density.evaluate(mode[None])
            density.settle()
        slopes = np.where(self._is_scaling, np.hypot(1, mode), 1.0)
        curvature = density.curvature(mode) * np.outer(slopes, slopes)
        centre = np.where(self._is_scaling, np.arcsinh(mode), mode)
        self.laplace = Metric.from_curvature(centre, (curvature + curvature.T) / 2)

    def evaluate(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        (value,), (gradient,) = self._density.evaluate(self._plain(point[None]))
        bent = point * self._is_scaling
        slopes = np.cosh(bent)
        return value + np.log(slopes).sum(), gradient * slopes + np.tanh(bent)

    def shortfalls(self, points: np.ndarray) -> np.ndarray:
        return self._density.shortfalls(self._plain(points))

    def records(self, points: np.ndarray) -> np.ndarray:
        return self._density.records(self._plain(points))

    def _plain(self, points: np.ndarray) -> np.ndarray:
        return np.where(self._is_scaling, np.sinh(points * self._is_scaling), points)

    def tilt(self) -> np.ndarray:
        """The slopes of the `shortfalls` at the mode, by differences; or zeros, if they would hardly move it."""
        centre, root = self.laplace.centre, self.laplace.root
        steps = PROBE / np.linalg.norm(np.linalg.inv(root), axis=1)
        self._density.sharpen(GRADIENT_ERROR / 1000)
        first, *others = self.shortfalls(centre + np.vstack([np.zeros(self.size), np.diag(steps)]))
        slopes = np.nan_to_num((np.array(others) - first) / steps)
        return slopes if np.linalg.norm(root @ slopes) > LEAST_SHIFT else np.zeros(self.size)


class _Place(NamedTuple):
    """A point x = centre + z root. `force` is the slope in z of the log density plus |z|^2 / 2."""

    point: np.ndarray
    z: np.ndarray
    log_density: float
    force: np.ndarray


@dataclass
class MarginalState:
    """One chain, with a density of its own. `visited` has the places of the present window of warm-up.

    Paths follow the density plus a linear `tilt`, if there is one, which stands in for its costly shortfall. `rest` is
    the shortfall less the tilt, at the chain's `place`.
    """

    density: _Reparameterized
    metric: Metric
    tilt: np.ndarray
    place: _Place = field(init=False)
    rest: float = 0.0
    step_size: float = 0.5
    duration: float = FIRST_DURATION
    window: int = 0
    visited: list[_Place] = field(default_factory=list)
    modes: tuple[()] = ()
    """It reports none: chains start at different ones, and their R-hat shows that."""

    def place_at(self, z: np.ndarray) -> _Place:
        point = self.metric.centre + z @ self.metric.root
        value, gradient = self.density.evaluate(point)
        return _Place(point, z, value + self.tilt @ point, z + self.metric.root @ (gradient + self.tilt))

    def rest_at(self, point: np.ndarray) -> float:
        return self.density.shortfalls(point[None])[0] - self.tilt @ point if self.tilt.any() else 0.0

    def install(self, metric: Metric) -> None:
        """Stay at the same point, under another metric."""
        self.metric = metric
        self.place = self.place_at(np.linalg.solve(metric.root.T, self.place.point - metric.centre))


class MarginalSampler:
    """In the shape that `sampling.chains` drives."""

    def __init__(self, problem: Problem) -> None:
        self._prior, self._observations = problem.prior, problem.observations
        density = observed_density(self._prior, self._observations)
        self.names, self._readout = list(problem.columns), Readout(density.target)
        self._best = maximize(density, 1e-3)
        self._tilt = _Reparameterized(density, self._best.point).tilt()
        self._stage = max(1, int(50_000 / density.effort))
        self.cheap_steps = self._stage

    def compile(self) -> None:
        """The search for the mode has loaded the kernels."""

    def start(self, rng: np.random.Generator) -> MarginalState:
        """About the mode that a climb from a scattered point finds, so that chains differ where modes do."""
        density = observed_density(self._prior, self._observations)
        found = ascend(density, density.scatter(density.start(), 1.0, rng), 1e-3)
        mode = found.point if found.converged and found.value > self._best.value - NEGLIGIBLE else self._best.point
        reshaped = _Reparameterized(density, mode)
        state = MarginalState(reshaped, reshaped.laplace, self._tilt)
        places = [state.place_at(spread * rng.standard_normal(density.size)) for spread in (1.2, 1, 0.5, 0)]
        least = places[-1].log_density - 2 * density.size - 12
        state.place = next(place for place in places if place.log_density > least)
        state.rest = state.rest_at(state.place.point)
        return state

    def warm_up(self, state: MarginalState, rng: np.random.Generator) -> bool:
        is_last = state.window == len(WINDOWS) - 1
        for _ in range(min(self._stage, WINDOWS[state.window] - len(state.visited))):
            excess = _transition(state, rng) - TARGET_ACCEPTANCE
            state.step_size = min(state.step_size * math.exp((0.1 if is_last else 0.4) * excess), state.duration)
            state.visited.append(state.place)
        if len(state.visited) < WINDOWS[state.window]:
            return False
        if not is_last:
            z, forces = np.array([(place.z, place.force) for place in state.visited]).swapaxes(0, 1)
            if (correlation := slowest_correlation(z @ state.metric.root)) > 0.5:
                state.duration = next_duration(state.duration, correlation, TARGET_ACCEPTANCE, LONGEST_DURATION)
            state.install(state.metric.refined(z, forces - z))
        state.window, state.visited = state.window + 1, []
        return is_last

    def advance(self, state: MarginalState, rng: np.random.Generator, n_draws: int, step: int) -> np.ndarray:
        points = np.empty((n_draws, state.density.size))
        for number in range(n_draws * step):
            _transition(state, rng)
            points[number // step] = state.place.point
        return self._readout(state.density.records(points))


def _transition(state: MarginalState, rng: np.random.Generator) -> float:
    """One step. Returns the probability of acceptance that the path's error alone would give.

    As in `kernels.hamiltonian`, the Gaussian part of the density is followed exactly, as a rotation, and the step size
    is now and then much shorter, to leave stiff corners.
    """
    duration = state.duration * rng.uniform(0.75, 1.25)
    step_size = state.step_size / (3.0 if rng.random() < 0.08 else 1.0)
    n_steps = int(np.clip(duration / step_size + rng.random(), 1, MOST_STEPS))
    angle = min(duration / n_steps, 2 * step_size)
    cos, sin, place = math.cos(angle), math.sin(angle), state.place
    momentum = rng.standard_normal(len(place.z))
    energy = momentum @ momentum / 2 - place.log_density
    with np.errstate(all="ignore"):
        for _ in range(n_steps):
            momentum += angle / 2 * place.force
            z, momentum = cos * place.z + sin * momentum, cos * momentum - sin * place.z
            place = state.place_at(z)
            momentum += angle / 2 * place.force
            if not (gain := energy - momentum @ momentum / 2 + place.log_density) > -1000:
                return 0.0
        rest = state.rest_at(place.point)
    if gain + rest - state.rest > -rng.standard_exponential():
        state.place, state.rest = place, rest
    return math.exp(min(gain, 0.0))
