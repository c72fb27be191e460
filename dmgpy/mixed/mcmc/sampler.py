"""The Markov chain of a mixed graph model, in the shape that `sampling.chains` drives."""

import math
from dataclasses import dataclass, field
from importlib import import_module

import numpy as np

from dmgpy.mixed.kernels import hamiltonian
from dmgpy.mixed.kernels.hamiltonian import ACCEPTED, DURATION, GAIN, POINT, PULL, STEP_SIZE, Flow
from dmgpy.mixed.kernels.imputation import Table, reduce_table
from dmgpy.mixed.kernels.log_density import COVARIANCE, Work
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.kernels.sweep import sweep
from dmgpy.mixed.mcmc.reparameterize import straighten, straightened
from dmgpy.mixed.mcmc.sign_flip import reversals, try_reversal
from dmgpy.mixed.mcmc.warmup import LEAST_DURATION, next_duration, slowest_correlation
from dmgpy.mixed.observation.augmentation import Completion
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target import start
from dmgpy.mixed.target.metric import BlockMetric
from dmgpy.mixed.target.readout import Readout

ENOUGH = 15
"""Effective draws in a window, to end the warm-up."""
FIRST_WINDOW, LAST_WINDOW = 100, 3200
NEGLIGIBLE = 6.0
"""A mode with this many nats less mass than another is not worth starting a chain at."""


@dataclass
class State:
    """One chain. During warm-up, `traces` gathers `window` steps under one metric; the `last` tunes the step alone."""

    work: Work
    table: Table | None
    flow: Flow
    metric: BlockMetric
    window: int = FIRST_WINDOW
    last: bool = False
    traces: list[np.ndarray] = field(default_factory=list)
    modes: list[start.Mode] = field(default_factory=list)
    """All that the search for a start found, if several in complete data, as draws. It began at the first."""
    reversals: list[np.ndarray] = field(default_factory=list)
    apart: list = field(default_factory=list)
    """The chains of districts that are sampled apart."""

    def install(self, metric: BlockMetric) -> None:
        self.metric, self.flow = metric, metric.flow(self.flow.state, self.flow.numbers)


class MixedSampler:
    """`alone` says that a run has one chain, which no other can contradict: it searches longer, for the best mode."""

    def __init__(self, problem: Problem, alone: bool = False) -> None:
        self._alone = alone
        self._plain = problem.target()
        self.target = straightened(self._plain)
        self.names = list(problem.columns)
        self._readout = Readout(self.target)
        (rows,) = (block.rows_to_augment for block in problem.observations)
        self._completion = None if rows is None else Completion(self.target, rows)
        self._rough = start.rough_estimate(self.target)
        self._compiled = False
        # Steps in one stage of warm-up: few enough, by a count of the work in each, for Ctrl-C to answer.
        entries = sum(len(block) ** 2 for block in self.target.blocks)
        cells = self.target.layout.n_slots * len(problem.specification.observed) + entries // 10
        self._stage = max(1, 5_000_000 // (cells + (0 if self._completion is None else self._completion.cells)))
        self.cheap_steps = 60 * self._stage

    def __getstate__(self) -> dict:
        return self.__dict__ | {"_compiled": False}

    def compile(self) -> None:
        if not self._compiled:
            import_module("scipy.optimize")
            state = self.state_at(self._rough)
            self.target.evaluate(state.work, np.zeros((0, self.target.size)))
            self._sweep(state, np.random.default_rng(0), 0)
            self._compiled = True

    def state_at(self, point: np.ndarray) -> State:
        """An untuned chain at `point`, but for the ordinal coordinates, which the table sets."""
        size = self.target.size
        rows, numbers = padded(hamiltonian.CENTRE + 1, size), np.zeros(hamiltonian.GRADIENTS + 1)
        rows[POINT, :size], numbers[[STEP_SIZE, DURATION, PULL]] = point, (0.5, LEAST_DURATION, 1)
        work, table = self.target.new_work(), None if self._completion is None else self._completion.new_table()
        if table is not None:
            reduce_table(table, work, rows[POINT])
        metric = BlockMetric.isotropic(self.target.blocks, rows[POINT], 1 / math.sqrt(self.target.sample.n + 10))
        return State(work, table, metric.flow(rows, numbers), metric)

    def start(self, rng: np.random.Generator) -> State:
        """Overdispersed about a mode: the first found that is not negligible, so that chains differ where modes do."""
        target, state = self.target, self.state_at(self._rough)
        work = state.work
        modes = start.find_modes(self._plain, work, state.metric.centre, rng, self._alone)
        modes.sort(key=lambda mode: mode.depth if self._alone else not mode.depth < NEGLIGIBLE)
        mode = straighten(target, modes[0].point)
        if len(modes) > 1 and state.table is None:  # modes of a rough completion say nothing of the posterior
            state.modes = [mode._replace(point=self._draw_at(work, mode.point)) for mode in modes]
        state.install(start.laplace(target, work, mode))

        points = state.metric.points(rng.standard_normal((4, target.size)) * [[1.2], [1], [0.5], [0]])
        (values, whole), (_, partial) = target.evaluate(work, points), target.evaluate(work, points, pull=False)
        usable = values > values[-1] - 2 * target.size - 12
        state.flow.state[POINT, : target.size] = points[usable][0]
        pull = np.linalg.norm(state.metric.whiten_gradient((whole - partial)[usable]), axis=1).max()
        state.flow.numbers[PULL] = not pull < 0.03
        return state

    def warm_up(self, state: State, rng: np.random.Generator) -> bool:
        """Refine the metric and the duration in windows of doubling length, until one holds enough effective draws."""
        numbers, size = state.flow.numbers, self.target.size
        numbers[GAIN] = 0.05 if state.last else 0.25
        done = sum(map(len, state.traces)) // 2
        steps = min(self._stage, state.window - done)
        state.traces.append(padded(2 * steps, size))
        self._sweep(state, rng, steps, trace=state.traces[-1])
        if done + steps < state.window:
            return False
        trace, acceptance = np.concatenate(state.traces)[:, :size], numbers[ACCEPTED] / state.window
        positions, gradients = trace[::2], trace[1::2] - trace[::2]
        if state.last:
            typical = state.metric.points(positions[:: state.window // 4])
            numbers[GAIN], state.traces, state.reversals = 0.0, [], reversals(self.target, state.work, typical)
            return True

        correlation = slowest_correlation(state.metric.points(positions))
        # Completing the data slows a chain in a way that no longer path would mend.
        numbers[DURATION] = next_duration(numbers[DURATION], correlation, acceptance, 3 if state.table else 30)
        state.install(state.metric.refined(positions, gradients))
        effective = state.window * (1 - max(correlation, 0)) / (1 + max(correlation, 0))
        effective *= min(numbers[STEP_SIZE], 1)  # a short step asks for a better metric
        state.last = effective > ENOUGH or state.window >= LAST_WINDOW
        state.window = max(FIRST_WINDOW, state.window // 4) if state.last else 2 * state.window
        numbers[ACCEPTED], state.traces = 0.0, []
        return False

    def advance(self, state: State, rng: np.random.Generator, n_draws: int, step: int) -> np.ndarray:
        if not state.reversals:
            return self._readout(self._sweep(state, rng, n_draws, step))
        records = np.empty((n_draws, self._readout.width))
        for number in range(n_draws * step):
            try_reversal(self.target, state.work, state.flow, state.reversals, rng)
            records[number // step] = self._sweep(state, rng, 1)
        return self._readout(records)

    def _draw_at(self, work: Work, point: np.ndarray) -> np.ndarray:
        """A plain point as a draw, whose intercepts and thresholds mean nothing."""
        self._plain.evaluate(work, point[None])
        record, layout = np.zeros(self._readout.width), self.target.layout
        record[: layout.n_slots] = np.append(work.slots[: layout.first_entry], work.entries[COVARIANCE])
        return self._readout(record[None])[0]

    def _sweep(
        self, state: State, rng: np.random.Generator, n_draws: int, step: int = 1, trace: np.ndarray | None = None
    ) -> np.ndarray:
        records = np.empty((n_draws, self._readout.width))
        trace = np.empty((0, 0)) if trace is None else trace
        sweep(self.target.terms, state.work, state.flow, state.table, rng, step, records, trace)
        return records
