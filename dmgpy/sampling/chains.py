"""The one driver of Markov chains: seeds, run length, thinning, progress and interruption."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from dmgpy.arguments import check_fields, whole_number
from dmgpy.errors import InputError, listing
from dmgpy.sampling.clock import Stopwatch
from dmgpy.sampling.cluster import ClusterError
from dmgpy.sampling.diagnostics import LEAST_DRAWS, Diagnostics, rough_rhat

RHAT_LIMIT = 1.01
MOST_CHAINS = 1000
MOST_STEPS = 250_000
"""The cap on each chain in a run of automatic length, for every 1,000 effective draws asked for."""
MOST_VALUES = 500_000_000
"""The most numbers that a run may keep: 4 GB."""
FIRST_ROUND_STEPS, FIRST_ROUND_VALUES = 2500, 1_500_000
RHAT_STEPS = 60
"""Times the log of the number of quantities: about the steps after which chance lifts no R-hat to its limit."""
TASK_SECONDS, TASK_VALUES = 0.25, 1_500_000


class Sampler(Protocol):
    """A Markov chain. It and its states can be pickled, and its draws do not depend on how steps are batched."""

    @property
    def names(self) -> Sequence[str]:
        """The quantities in a draw."""

    def compile(self) -> None:
        """Compile or load the kernels, so that this is not timed as sampling."""

    def start(self, rng: np.random.Generator) -> Any:
        """The state at a dispersed starting point."""

    def warm_up(self, state: Any, rng: np.random.Generator) -> bool:
        """Take the state through one short stage of warm-up, in place. True once no stage is left."""

    def advance(self, state: Any, rng: np.random.Generator, n_draws: int, step: int) -> np.ndarray:
        """Take `n_draws * step` steps, in place, and return every `step`-th as a row."""


@dataclass(frozen=True)
class RunLength:
    """How long to run.

    With `n_samples`, each chain (by default one) takes that many steps and keeps steps burn_in + 1,
    burn_in + 1 + step, ... Without it, the chains (by default four) run until they converge.
    """

    n_samples: int | None = None
    burn_in: int = 0
    step: int = 1
    chains: int | None = None
    ess: float = 1000

    def __post_init__(self) -> None:
        check_fields(self)
        if self.n_samples is not None:
            whole_number(self.n_samples, "number of samples")
        whole_number(self.burn_in, "burn-in", least=0)
        whole_number(self.step, "step")
        if self.chains is not None:
            whole_number(self.chains, "number of chains", most=MOST_CHAINS)
        if not 1 <= self.ess < math.inf:
            raise InputError(f"the target ESS is {self.ess}", "Give 1 or more")
        if self.n_samples is None and (self.burn_in, self.step) != (0, 1):
            raise InputError("a burn-in or step is given without a number of samples", "Give all three, or none")
        if self.n_samples is not None and self.burn_in >= self.n_samples:
            cause = f"a burn-in of {self.burn_in} leaves nothing of a run of {self.n_samples} steps"
            raise InputError(cause, "N_SAMPLES counts the burn-in too: make it larger than BURN_IN")

    @property
    def n_chains(self) -> int:
        return self.chains or (4 if self.n_samples is None else 1)


@dataclass(frozen=True)
class Progress:
    """A run so far. `stage` is "warming up", "sampling" or "checking"; `latest` is one chain's newest draws."""

    stage: str
    done: int
    total: int
    rhat: float = math.nan
    ess: float = math.nan
    chain: int = 0
    latest: np.ndarray | None = None
    names: Sequence[str] = ()


@dataclass
class Run:
    """Finished chains. `converged` is None for a single chain, which cannot show convergence."""

    names: Sequence[str]
    diagnostics: Diagnostics
    states: list[Any]
    length: RunLength
    seed: int
    steps: int
    cpu_seconds: float
    mode_warnings: Sequence[str] = ()
    """Modes that the chains missed: evidence against convergence that the draws do not hold."""

    @property
    def draws(self) -> np.ndarray:
        return self.diagnostics.draws

    @property
    def converged(self) -> bool | None:
        return not self.warnings if self.length.n_chains > 1 else None

    @property
    def warnings(self) -> list[str]:
        """Which quantities fall short of convergence, worst first."""
        rhat, ess, varies = self.diagnostics.rhat, self.diagnostics.ess_bulk, self.diagnostics.varies
        target = self.length.ess if self.length.n_samples is None else 100 * self.length.n_chains
        messages = list(self.mode_warnings)
        high_rhat = [f"{self.names[k]} ({rhat[k]:.3f})" for k in np.argsort(-rhat) if rhat[k] >= RHAT_LIMIT]
        low_ess = [f"{self.names[k]} ({ess[k]:.0f})" for k in np.argsort(ess) if varies[k] and not ess[k] > target]
        if high_rhat:
            advice = "The posterior may have several modes" if np.nanmax(rhat) > 1.1 else "Run longer"
            messages.append(f"The chains disagree (R-hat of {RHAT_LIMIT} or more) on {listing(high_rhat)}. {advice}.")
        if self.draws.shape[1] < LEAST_DRAWS:
            messages.append(f"With under {LEAST_DRAWS} draws in a chain, Monte Carlo errors cannot be estimated.")
        elif low_ess:
            messages.append(f"There are under {target:g} effective draws of {listing(low_ess)}.")
        return messages


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during sampling. `draws` holds each chain's draws so far, of the quantities in `names`."""

    def __init__(self, names: Sequence[str], draws: list[np.ndarray]) -> None:
        super().__init__()
        self.names, self.draws = names, draws


def choose_seed(seed: int | None) -> int:
    """The seed given, or a fresh one that is short enough to type again."""
    if seed is None:
        return int(np.random.default_rng().integers(10**9))
    return whole_number(seed, "seed", least=0)


def run_chains(
    sampler: Sampler,
    length: RunLength,
    executor: Executor,
    seed: int | None = None,
    progress: Callable[[Progress], None] | None = None,
    cheap_steps: int = FIRST_ROUND_STEPS,
    jobs: int | None = 1,
) -> Run:
    """Run the chains on `executor`, and their diagnostics on `jobs` threads. The draws depend on the seed alone.

    An automatic run takes more steps than it is likely to need, up to `cheap_steps`, before its first check.
    Ctrl-C raises Interrupted, and a broken cluster ClusterError: both carry the draws so far.
    """
    seed = choose_seed(seed)
    driver = _Driver(sampler, length, executor, seed, progress or (lambda _: None), jobs)
    try:
        diagnostics = driver.run_fixed(length.n_samples) if length.n_samples else driver.run_to_convergence(cheap_steps)
    except KeyboardInterrupt:
        raise Interrupted(sampler.names, driver.kept()) from None
    except ClusterError as failure:
        failure.names, failure.draws = sampler.names, driver.kept()
        raise
    states, steps = [chain.state for chain in driver.chains], driver.chains[0].steps
    cpu_seconds = driver.cpu_seconds + sum(chain.cpu_seconds for chain in driver.chains)
    return Run(sampler.names, diagnostics, states, length, seed, steps, cpu_seconds)


@dataclass
class _Chain:
    rng: np.random.Generator
    state: Any = None
    warm: bool = False
    steps: int = 0
    cpu_seconds: float = 0.0
    batch: int = 64
    """Steps in the next task: timed so that progress shows and Ctrl-C answers."""


def _work(sampler: Sampler, chain: _Chain, n_draws: int, step: int) -> tuple[_Chain, np.ndarray | None]:
    """One task: some of the warm-up or, after it, up to `n_draws` draws."""
    sampler.compile()
    task, draws = Stopwatch(), None
    if chain.state is None:
        chain.state = sampler.start(chain.rng)
    while not chain.warm and task.seconds() < TASK_SECONDS:
        chain.warm = sampler.warm_up(chain.state, chain.rng)
    if chain.warm:
        sampling = Stopwatch()
        n_draws = min(n_draws, max(1, chain.batch // step), max(1, TASK_VALUES // len(sampler.names)))
        draws = sampler.advance(chain.state, chain.rng, n_draws, step)
        chain.steps += n_draws * step
        chain.batch = int(n_draws * step * TASK_SECONDS / max(sampling.seconds(), 1e-4))
    chain.cpu_seconds += task.cpu_seconds()
    return chain, draws


@dataclass
class _Driver:
    sampler: Sampler
    length: RunLength
    executor: Executor
    seed: int
    report: Callable[[Progress], None]
    jobs: int | None
    rhat: float = math.nan
    ess: float = math.nan
    cpu_seconds: float = 0.0
    chains: list[_Chain] = field(init=False)
    draws: np.ndarray = field(init=False)
    """Chains by draws by quantities, with room for this round. `filled` counts each chain's draws so far."""
    filled: list[int] = field(init=False)

    def __post_init__(self) -> None:
        self.chains = [_Chain(rng) for rng in np.random.default_rng(self.seed).spawn(self.length.n_chains)]
        self.draws, self.filled = np.empty((len(self.chains), 0, len(self.sampler.names))), [0] * len(self.chains)

    def kept(self) -> list[np.ndarray]:
        return [draws[:filled] for draws, filled in zip(self.draws, self.filled, strict=True)]

    def run_fixed(self, n_samples: int) -> Diagnostics:
        burn_in, step = self.length.burn_in, self.length.step
        n_draws = (n_samples - burn_in - 1) // step + 1
        self._check_size(n_draws, "Keep fewer draws, with a larger STEP")
        self._extend(burn_in, 1, n_samples, keep=False)
        self._make_room(n_draws)
        self._extend(1, 1, n_samples)
        self._extend(n_draws - 1, step, n_samples)
        return Diagnostics(self.draws, self.jobs)

    def run_to_convergence(self, cheap_steps: int) -> Diagnostics:
        """Run in rounds, each as long as the last one's diagnostics call for. Slow chains are thinned by halves."""
        n_chains, target = len(self.chains), self.length.ess
        width = len(self.sampler.names)
        least = max(1.3 * target / n_chains, RHAT_STEPS * math.log(width + 50))
        plenty = max(least, min(FIRST_ROUND_VALUES / (n_chains * width), FIRST_ROUND_STEPS))
        goal = int(np.clip(cheap_steps, least, plenty))
        most_draws, most_steps = 4 * int(plenty), MOST_STEPS * max(1, target / 1000)
        self._check_size(most_draws, "Ask for a smaller ESS")
        step = 1
        while True:
            while goal > most_draws * step:
                self.draws = self.draws[:, ::-2][:, ::-1]  # every second draw, ending with the last
                self.filled = [self.draws.shape[1]] * n_chains
                step *= 2
            n_draws = math.ceil((goal - self.chains[0].steps) / step)
            self._make_room(n_draws)
            self._extend(n_draws, step, goal)
            self.report(Progress("checking", goal * n_chains, goal * n_chains, self.rhat, self.ess))
            diagnostics = Diagnostics(self.draws, self.jobs)
            self.rhat = float(np.fmax.reduce(diagnostics.rhat, initial=math.nan))
            self.ess = float(np.nanmin(diagnostics.ess_bulk, initial=math.inf))
            done = self.ess > target and not self.rhat >= RHAT_LIMIT
            if done or goal >= most_steps or self._in_separate_modes(diagnostics):
                return diagnostics
            del diagnostics  # or its draws would outlive their copy
            growth = np.clip(1.15 * target / self.ess, 1.25, 4) if self.ess < target else 1.5
            goal = int(min(goal * growth, most_steps))

    def _in_separate_modes(self, diagnostics: Diagnostics) -> bool:
        """True when the chains are far apart though each has long mixed by itself: more steps will not help."""
        if not self.rhat > 1.2 or self.chains[0].steps < MOST_STEPS / 25:
            return False
        worst = diagnostics.draws[:, :, [np.nanargmax(diagnostics.rhat)]]
        return all(Diagnostics(chain[None]).ess_bulk[0] > 400 for chain in worst)

    def _check_size(self, n_draws: int, remedy: str) -> None:
        if (size := n_draws * len(self.chains) * len(self.sampler.names)) > MOST_VALUES:
            raise InputError(f"the run would keep {size:,} numbers, and the limit is {MOST_VALUES:,}", remedy)

    def _make_room(self, n_draws: int) -> None:
        n_chains, held, width = self.draws.shape
        draws = np.empty((n_chains, held + n_draws, width))
        draws[:, :held] = self.draws
        self.draws = draws

    def _extend(self, n_draws: int, step: int, total: int, keep: bool = True) -> None:
        """Add `n_draws` draws to every chain."""
        watch, left = Stopwatch(), [n_draws] * len(self.chains)
        running: dict[Future, int] = {}
        rhat_due = 2 * TASK_SECONDS

        def submit(number: int) -> None:
            if left[number] > 0:
                running[self.executor.submit(_work, self.sampler, self.chains[number], left[number], step)] = number

        for number in range(len(self.chains)):
            submit(number)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number = running.pop(future)
                self.chains[number], draws = future.result()
                if draws is not None:
                    left[number] -= len(draws)
                    if keep:
                        first = self.filled[number]
                        self.draws[number, first : first + len(draws)] = draws
                        self.filled[number] += len(draws)
                done = sum(chain.steps for chain in self.chains)
                submit(number)
                if (now := watch.seconds()) > rhat_due:
                    self.rhat = rough_rhat(self.kept())
                    rhat_due = now + max(2 * TASK_SECONDS, 50 * (watch.seconds() - now))  # at most 2% of the time
                progress = Progress(
                    stage="sampling" if done else "warming up",
                    done=done,
                    total=total * len(self.chains),
                    rhat=self.rhat,
                    ess=self.ess,
                    chain=number,
                    latest=draws,
                    names=self.sampler.names,
                )
                self.report(progress)
        self.cpu_seconds += watch.cpu_seconds()
