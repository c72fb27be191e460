"""Where a chain starts: the modes that climbs from scattered points find, and Laplace's approximation at one."""

import math
import threading
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.kernels.log_density import Work
from dmgpy.mixed.mcmc.reparameterize import to_reparameterized
from dmgpy.mixed.target import start
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.laplace import coupled_laplace, laplace
from dmgpy.mixed.target.metric import PartitionedMetric
from dmgpy.mixed.target.modes import Mode, climb, find_modes

NEGLIGIBLE = 6.0
"""A mode with this many nats less mass than another is not worth starting a chain at."""
FINE = 1e-6
"""In nats: the tolerance of the climbs that tell modes apart."""
NEAR = 0.2
SPREADS = [1.5, NEAR, *[1.5, 0.7] * 4]
"""How far from the rough estimate each of a chain's climbs starts."""


class RankedMode(NamedTuple):
    """`depth` is the log ratio of the greatest mode's mass to this one's, by Laplace's approximation."""

    point: np.ndarray
    depth: float


class ModeSearch:
    """It climbs the `plain` target, and gives metrics for the `reparameterized` one.

    Every chain climbs from a widely scattered point of its own. Mostly that ends at the mode near the rough estimate,
    which is found once for them all, with its metric. If not, the chain climbs from more points. So does one that is
    `alone`, which no other can contradict; and any under feedback, where two climbs may both lie on the wrong side of a
    singular I - B.
    """

    def __init__(self, plain: Target, reparameterized: Target, alone: bool) -> None:
        self._plain, self._target, self._alone = plain, reparameterized, alone
        self._lock = threading.Lock()
        self._nearest: tuple[np.ndarray, PartitionedMetric] | None = None

    def __reduce__(self) -> tuple:
        return ModeSearch, (self._plain, self._target, self._alone)

    def __call__(
        self, work: Work, rough: np.ndarray, rng: np.random.Generator
    ) -> tuple[list[RankedMode], PartitionedMetric]:
        """The modes, and the metric at the first: the greatest if alone, and else the first found that is not
        negligible, so that chains differ where modes do. `work` and `rough` are the same for every chain."""
        target, is_thorough = self._plain, self._alone or bool(self._plain.layout.loops)
        nearest, metric = (None, None) if is_thorough else self._near(work, rough)

        def next_start(attempt: int, modes: list[Mode]) -> np.ndarray | None:
            agrees = attempt == 1 and modes and nearest is not None and _is_at(modes[0], nearest)
            if agrees or attempt == len(SPREADS):
                return None
            return start.scatter(target, work, rough, SPREADS[attempt], rng)

        modes = self._ranked(work, find_modes(target, work, next_start, _is_at))
        modes.sort(key=lambda mode: mode.depth if self._alone else not mode.depth < NEGLIGIBLE)
        few_errors = 3 / math.sqrt(target.terms.n.min(initial=target.n))
        if metric is None or np.abs(modes[0].point - nearest).max(initial=0) > few_errors:
            metric = self._metric(work, modes[0].point, rng)
        return modes, metric

    def _near(self, work: Work, rough: np.ndarray) -> tuple[np.ndarray, PartitionedMetric]:
        """Its random numbers are fixed, so that it does not matter which chain comes first."""
        with self._lock:
            if self._nearest is None:
                rng = np.random.default_rng(0)
                point, _ = climb(self._plain, work, start.scatter(self._plain, work, rough, NEAR, rng))
                self._nearest = point, self._metric(work, point, rng)
            return self._nearest

    def _metric(self, work: Work, point: np.ndarray, rng: np.random.Generator) -> PartitionedMetric:
        return coupled_laplace(self._target, work, to_reparameterized(self._target, point), rng)

    def _ranked(self, work: Work, modes: list[Mode]) -> list[RankedMode]:
        target = self._plain
        if len(modes) > 1:  # rough climbs also stop at different places along one narrow valley
            least = max(mode.height for mode in modes) - 2 * NEGLIGIBLE
            ends = iter([mode.point for mode in modes if mode.height >= least])
            low = [mode for mode in modes if mode.height < least]
            modes = [*find_modes(target, work, lambda *_: next(ends, None), _is_at, FINE), *low]
        masses = np.array([mode.height for mode in modes])
        if len(modes) > 1:
            masses += [laplace(target, work, mode.point).log_volume for mode in modes]
        return [RankedMode(mode.point, masses.max() - mass) for mode, mass in zip(modes, masses, strict=True)]


def _is_at(mode: Mode, point: np.ndarray) -> bool:
    return np.abs(point - mode.point).max(initial=0) <= 1
