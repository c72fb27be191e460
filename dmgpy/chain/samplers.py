"""Draws from a chain graph's posterior, as samplers for `dmgpy.sampling.chains`."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dtrmv

from dmgpy.chain.independent import IndependentPosterior
from dmgpy.chain.matrices import inverse_root, solve, unvech, vech
from dmgpy.chain.mgig.distribution import Mgig
from dmgpy.chain.model import ConjugatePosterior
from dmgpy.chain.parameters import Parameters

WARM_UP_STEPS = 150
ACCEPTANCE = 0.8
TRAJECTORY, MOST_LEAPFROG_STEPS = 2.2, 32
"""A little over a quarter turn of the Laplace approximation, which is narrower than the posterior."""
GIBBS_EFFECTS = 50
"""With m free effects, more than this, their joint draw costs O(m^3) and is made in this many steps out of m."""


def _compile_sweep() -> None:
    Mgig(1.0, np.eye(1), np.eye(1)).start(np.random.default_rng(0))


@dataclass
class _ConjugateState:
    streams: list[np.random.Generator]
    """One for each kind of random number, so that batches can be drawn whole."""
    unit: np.ndarray | None


class ConjugateSampler:
    """Omega from its marginal, then B = Theta Omega + K + chol(Q)^-T Z R', where Omega = R R' and Z is standard normal.

    The draws are independent when that marginal is a Wishart, and otherwise a Markov chain.
    """

    def __init__(self, posterior: ConjugatePosterior, parameters: Parameters) -> None:
        self.posterior, self.parameters, self.names = posterior, parameters, parameters.names
        self.independent = posterior.marginal.is_wishart

    def compile(self) -> None:
        if not self.independent:
            _compile_sweep()

    def start(self, rng: np.random.Generator) -> _ConjugateState:
        return _ConjugateState(rng.spawn(3), None if self.independent else self.posterior.marginal.start(rng))

    def warm_up(self, state: _ConjugateState, rng: np.random.Generator) -> bool:
        return True

    def advance(self, state: _ConjugateState, rng: np.random.Generator, n_draws: int, step: int) -> np.ndarray:
        posterior, (normals, gammas, noise) = self.posterior, state.streams
        if state.unit is None:
            roots = posterior.marginal.wishart_roots(normals, gammas, n_draws)
        else:
            roots = posterior.marginal.roots(rng, state.unit, n_draws, step)
        omegas = roots @ roots.mT
        scatter = inverse_root(posterior.chol_q) @ noise.standard_normal((n_draws, *posterior.slopes.shape)) @ roots.mT
        return self.parameters.rows(omegas, posterior.slopes @ omegas + posterior.offset + scatter)


@dataclass
class _IndependentState:
    omega: np.ndarray
    free: np.ndarray
    step_size: float
    tuned: int = 0


class IndependentSampler:
    """A step draws B given Omega, sweeps Omega given B, and then moves both by Hamiltonian Monte Carlo.

    Strong effects tie B to Omega along a narrow, straight ridge, where the first two moves crawl. The third follows it,
    also when some effects are fixed: its metric is the Laplace approximation near the posterior mean.
    """

    independent = False

    def __init__(self, posterior: IndependentPosterior, parameters: Parameters) -> None:
        self.posterior, self.parameters, self.names = posterior, parameters, parameters.names
        near_mean = posterior.near_mean()
        self.centre = near_mean.mode[0]
        self.n_entries = len(vech(self.centre))
        self.root = np.asfortranarray(np.linalg.qr(near_mean.laplace_root().T, mode="r"))
        """The triangle R whose R'R is the Laplace covariance of (vech Omega, the free effects)."""

    def compile(self) -> None:
        _compile_sweep()

    def start(self, rng: np.random.Generator) -> _IndependentState:
        omega = self.centre * rng.uniform(0.5, 2)
        return _IndependentState(omega, self.posterior.effects_given(omega)[0], len(self.root) ** -0.25 / 2)

    def warm_up(self, state: _IndependentState, rng: np.random.Generator) -> bool:
        state.tuned += 1
        state.step_size *= math.exp((self.step(state, rng) - ACCEPTANCE) / state.tuned**0.6)
        return state.tuned == WARM_UP_STEPS

    def advance(self, state: _IndependentState, rng: np.random.Generator, n_draws: int, step: int) -> np.ndarray:
        omegas, effects = [], []
        for _ in range(n_draws):
            for _ in range(step):
                self.step(state, rng)
            omegas.append(state.omega)
            effects.append(self.posterior.effects(state.free))
        return self.parameters.rows(np.array(omegas), np.array(effects))

    def step(self, state: _IndependentState, rng: np.random.Generator) -> float:
        """Take one step, and return the Hamiltonian move's acceptance probability."""
        if rng.random() * len(state.free) < GIBBS_EFFECTS:
            mean, chol = self.posterior.effects_given(state.omega)
            state.free = mean + solve(chol, chol @ rng.standard_normal(len(mean)))
        state.omega = self.posterior.omega_given(self.posterior.effects(state.free)).move(rng, state.omega)
        return self._hamiltonian(state, rng)

    def _hamiltonian(self, state: _IndependentState, rng: np.random.Generator) -> float:
        size = state.step_size * rng.uniform(0.6, 1.2)
        position, momentum = np.concatenate([vech(state.omega), state.free]), rng.standard_normal(len(self.root))
        value, gradient = self._density(position)
        before = value - momentum @ momentum / 2
        for _ in range(min(math.ceil(TRAJECTORY / state.step_size), MOST_LEAPFROG_STEPS)):
            momentum = momentum + size / 2 * gradient
            position = position + dtrmv(self.root, size * momentum, trans=1)
            try:
                value, gradient = self._density(position)
            except np.linalg.LinAlgError:
                return 0.0
            momentum = momentum + size / 2 * gradient
        log_ratio = float(value - momentum @ momentum / 2 - before)
        acceptance = math.exp(min(log_ratio, 0.0)) if math.isfinite(log_ratio) else 0.0
        if rng.random() < acceptance:
            state.omega, state.free = self._split(position)
        return acceptance

    def _split(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return unvech(position[: self.n_entries], len(self.centre)), position[self.n_entries :]

    def _density(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        value, *gradients = self.posterior.log_density(*self._split(position))
        return value, dtrmv(self.root, np.concatenate(gradients))
