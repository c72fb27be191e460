"""The Markov chain of a mixed graph model, in the shape that `sampling.chains` drives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Self

import numpy as np

from dmgpy.mixed.kernels import hamiltonian
from dmgpy.mixed.kernels.hamiltonian import ACCEPTED, DURATION, GAIN, POINT, STEP_SIZE, WITH_MEAN, Flow
from dmgpy.mixed.kernels.imputation import Table, reduce_table
from dmgpy.mixed.kernels.log_density import COVARIANCE, Work
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.kernels.sweep import sweep
from dmgpy.mixed.mcmc.mode_search import ModeSearch, RankedMode
from dmgpy.mixed.mcmc.reparameterize import reparameterized
from dmgpy.mixed.mcmc.saturated_covariates import LEAST_APART, DistrictChain, DistrictSampler
from dmgpy.mixed.mcmc.sign_flip import settle_signs, try_sign_flip
from dmgpy.mixed.mcmc.warmup import (
    LEAST_DURATION,
    LONGEST_DURATION,
    next_duration,
    overrelaxed_duration,
    slowest_correlation,
)
from dmgpy.mixed.model.prior.conjugate import conjugate_districts
from dmgpy.mixed.observation.completion.augmentation import Augmentation
from dmgpy.mixed.observation.gaussian.pattern_moments import integrated_moments
from dmgpy.mixed.observation.levels.augmentation import ClusterAugmentation
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target import start
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.metric import PartitionedMetric
from dmgpy.mixed.target.readout import Readout
from dmgpy.mixed.target.wide_regressions import noncentred_target

ENOUGH, ENOUGH_IF_COSTLY = 15, 4
"""Effective draws in a window, to end the warm-up. Fewer do where completing the data is most of a step's work: the
chain must forget its start, but a better metric would save little."""
FIRST_WINDOW, LAST_WINDOW = 100, 3200
TUNING_GAP = 8
"""Steps between completions of the data while only the step size is tuned, which needs few of them."""
COSTLY_COMPLETION = 50_000
"""The effort in one step, of about 5,000 cells, past which the completion outweighs the Hamiltonian move."""
CHEAP_COMPLETION = 20_000_000
"""The effort that a chain may spend on completing its data beyond what the ESS calls for: about 0.02 s."""


@dataclass
class State:
    """One chain. During warm-up, `traces` gathers `window` steps under one metric; the `last` tunes the step alone."""

    work: Work
    table: Table | None
    flow: Flow
    metric: PartitionedMetric
    window: int = FIRST_WINDOW
    last: bool = False
    traces: list[np.ndarray] = field(default_factory=list)
    modes: list[RankedMode] = field(default_factory=list)
    """All that the search for a start found, if several in complete data, as draws. It began at the first."""
    sign_flips: list[np.ndarray] = field(default_factory=list)
    covariates: list[DistrictChain] = field(default_factory=list)

    @classmethod
    def at_centre(cls, work: Work, table: Table | None, metric: PartitionedMetric) -> Self:
        rows, numbers = padded(hamiltonian.CENTRE + 1, len(metric.centre)), np.zeros(hamiltonian.GRADIENTS + 1)
        rows[POINT, : len(metric.centre)] = metric.centre
        numbers[[STEP_SIZE, DURATION, WITH_MEAN]] = 0.5, LEAST_DURATION, 1
        return cls(work, table, metric.flow(rows, numbers), metric)

    def install(self, metric: PartitionedMetric) -> None:
        self.metric, self.flow = metric, metric.flow(self.flow.state, self.flow.numbers)


def sampler_for(problem: Problem, alone: bool = False) -> "MixedSampler":
    districts = conjugate_districts(problem.prior, problem.moments)
    apart = [d for d in districts if d.has_wide_intercepts and len(d.prior.vertices) >= LEAST_APART]
    covariates = [DistrictSampler(problem.specification, district) for district in apart]
    given = [name for district in covariates for name in district.vertices]
    if integrated := integrated_moments(problem.observations, problem.prior.units.centres):
        return MixedSampler(noncentred_target(problem.prior, integrated, given), (), covariates, alone)
    target = noncentred_target(problem.prior, problem.moments, given)
    return MixedSampler(target, [block.rows_to_augment for block in problem.observations], covariates, alone)


class MixedSampler:
    """A chain on the target, which completes the `rows` of each block that has any, beside exact draws of the
    `covariates` that the target is conditional on.

    `alone` says that a run has one chain, which no other can contradict: it searches longer, for the best mode.
    """

    def __init__(
        self,
        target: Target,
        rows: Sequence[np.ndarray | None] = (),
        covariates: Sequence[DistrictSampler] = (),
        alone: bool = False,
    ) -> None:
        self._plain, self._covariates = target, covariates
        self.target = reparameterized(target)
        self._search = ModeSearch(target, self.target, alone)
        self._specification = target.prior.basis.written
        self.names = list(self._specification.columns)
        self._readout = Readout(target)
        augmentation = ClusterAugmentation if target.has_levels else Augmentation
        self._augmentation = augmentation(target, rows) if any(block is not None for block in rows) else None
        self._rough = start.rough_estimate(target)
        self._compiled = False
        # Steps in one stage of warm-up: few enough, by a count of the work in each, for Ctrl-C to answer.
        effort = target.layout.n_slots * max(map(len, target.layout.observed))
        effort += sum(len(part) ** 2 for part in target.parts) // 10 + sum(district.effort for district in covariates)
        completing = self._augmentation.effort if self._augmentation else 0
        completing += sum(3 * block.clusters.pooled.size for block in target.moments if block.clusters)
        self._stage = max(1, 5_000_000 // (effort + completing))
        self.cheap_steps = 60 * self._stage
        self._enough = ENOUGH_IF_COSTLY if self._augmentation and completing > COSTLY_COMPLETION else ENOUGH
        if completing:
            self.cheap_steps = min(self.cheap_steps, CHEAP_COMPLETION // completing)

    def __getstate__(self) -> dict:
        return self.__dict__ | {"_compiled": False}

    def compile(self) -> None:
        if not self._compiled:
            import_module("scipy.optimize")
            state = self.state_at(self._rough)
            self.target.evaluate(state.work, np.zeros((0, self.target.size)))
            self._sweep(state, np.random.default_rng(0), 0)
            for district in self._covariates[:1]:
                district.start(np.random.default_rng(0))
            self._compiled = True

    def state_at(self, point: np.ndarray) -> State:
        """An untuned chain at `point`, but for the ordinal coordinates, which the table sets."""
        work, table, point = self._data_at(point)
        metric = PartitionedMetric.isotropic(self.target.parts, point, 1 / math.sqrt(self.target.n + 10))
        return State.at_centre(work, table, metric)

    def start(self, rng: np.random.Generator) -> State:
        """Overdispersed about a mode."""
        target, (work, table, rough) = self.target, self._data_at(self._rough)
        modes, metric = self._search(work, rough, rng)
        state = State.at_centre(work, table, metric)
        if len(modes) > 1 and table is None:  # modes of a rough completion say nothing of the posterior
            state.modes = [mode._replace(point=self._draw_at(work, mode.point)) for mode in modes]
        state.covariates = [district.start(rng) for district in self._covariates]

        points = state.metric.points(rng.standard_normal((4, target.size)) * [[1.2], [1], [0.5], [0]])
        (values, whole), (_, partial) = target.evaluate(work, points), target.evaluate(work, points, with_mean=False)
        usable = values > values[-1] - 2 * target.size - 12
        state.flow.state[POINT, : target.size] = points[usable][0]
        mean_gradient = np.linalg.norm(state.metric.whiten_gradient((whole - partial)[usable]), axis=1).max()
        state.flow.numbers[WITH_MEAN] = not mean_gradient < 0.03
        return state

    def warm_up(self, state: State, rng: np.random.Generator) -> bool:
        """Refine the metric and the duration in windows of doubling length, until one holds enough effective draws."""
        numbers, size = state.flow.numbers, self.target.size
        numbers[GAIN] = 0.05 if state.last else 0.25
        done = sum(map(len, state.traces)) // 2
        steps = min(self._stage, state.window - done)
        state.traces.append(padded(2 * steps, size))
        self._sweep(state, rng, steps, trace=state.traces[-1], completion_gap=TUNING_GAP if state.last else 1)
        if done + steps < state.window:
            return False
        trace, acceptance = np.concatenate(state.traces)[:, :size], numbers[ACCEPTED] / state.window
        positions, gradients = trace[::2], trace[1::2] - trace[::2]
        if state.last:
            typical = state.metric.points(positions[:: state.window // 4])
            numbers[GAIN], state.traces = 0.0, []
            state.sign_flips = settle_signs(self.target, state.work, state.flow, typical, rng)
            return True

        correlation = slowest_correlation(state.metric.points(positions))
        longest = LONGEST_DURATION
        if state.table is not None:
            gradients, longest = self._gradients_given_table(state, positions), overrelaxed_duration(correlation)
        numbers[DURATION] = next_duration(numbers[DURATION], correlation, acceptance, longest)
        state.install(state.metric.refined(positions, gradients))
        effective = state.window * (1 - max(correlation, 0)) / (1 + max(correlation, 0))
        effective *= min(numbers[STEP_SIZE], 1)  # a short step asks for a better metric
        state.last = effective > self._enough or state.window >= LAST_WINDOW
        state.window = max(FIRST_WINDOW, state.window // 4) if state.last else 2 * state.window
        numbers[ACCEPTED], state.traces = 0.0, []
        return False

    def advance(self, state: State, rng: np.random.Generator, n_draws: int, step: int) -> np.ndarray:
        if state.sign_flips:
            records = np.empty((n_draws, self._readout.width))
            for number in range(n_draws * step):
                try_sign_flip(self.target, state.work, state.flow, state.sign_flips, rng)
                records[number // step] = self._sweep(state, rng, 1)
        else:
            records = self._sweep(state, rng, n_draws, step)
        values = self._readout.parameters(records)
        for district, chain in zip(self._covariates, state.covariates, strict=True):
            values[:, district.columns] = district.advance(chain, n_draws, step)
        return self._specification.with_definitions(values)

    def _gradients_given_table(self, state: State, positions: np.ndarray) -> np.ndarray:
        """Centred gradients under one completion of the data, to which the metric is then fitted.

        Each Hamiltonian move sees one completion. Under that metric, half a turn reflects every parameter about its
        conditional mean, which overrelaxes the chain (Adler, 1981) where the unknown values hold it back.
        """
        _, gradients = self.target.evaluate(state.work, state.metric.points(positions))
        return state.metric.whiten_gradient(gradients - gradients.mean(axis=0))

    def _data_at(self, point: np.ndarray) -> tuple[Work, Table | None, np.ndarray]:
        """A chain's first completion of the data, and `point` with the ordinal coordinates that go with it."""
        work, table = self.target.new_work(), self._augmentation.new_table() if self._augmentation else None
        point = np.array(point, dtype=float)
        if table is not None:
            reduce_table(table, work, point)
        return work, table, point

    def _draw_at(self, work: Work, point: np.ndarray) -> np.ndarray:
        """A plain point as a draw, whose intercepts, and parameters of given covariates, are NaN."""
        specification, layout = self._specification, self.target.layout
        self._plain.evaluate(work, point[None])
        record = np.append(work.slots[: layout.first_entry], work.entries[COVARIANCE])
        (draw,) = self._readout(record[None])
        draw[[k for p, k in specification.position.items() if p.kind == "intercept" or p not in layout.slot]] = math.nan
        return draw

    def _sweep(
        self,
        state: State,
        rng: np.random.Generator,
        n_draws: int,
        step: int = 1,
        trace: np.ndarray | None = None,
        completion_gap: int = 1,
    ) -> np.ndarray:
        records = np.empty((n_draws, self._readout.width))
        trace = np.empty((0, 0)) if trace is None else trace
        sweep(self.target.terms, state.work, state.flow, state.table, rng, step, completion_gap, records, trace)
        return records
