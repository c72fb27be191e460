"""Local search with restarts, for any space of graphs that has moves on pairs of variables.

A restart climbs, and then anneals one small set of related variables after another, keeping each result unless it
is worse. Throughout, it notes for each pair and each of its states the best score met with the pair in that state.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from dmgpy.learning.constraints import MIRROR

TIE = 0.01
"""Scores closer than this are equal, as far as the fits can tell."""
ALIKE = 3.0
"""Graphs within this of the best log score, a factor of 20, score alike."""
FOCUS, FOCUS_MOVES = 6, 400


class Plan(NamedTuple):
    """Moves (i, j, kind) to try in turn. One is taken if the score stays above `floor` and
    weight * (change of fit) - (change of penalty) > bar."""

    moves: np.ndarray
    weights: np.ndarray
    bars: np.ndarray
    floor: float


class Space(Protocol):
    """Graphs, each held as an array, with a log score. It can be pickled."""

    @property
    def n(self) -> int:
        """The rows of data."""

    @property
    def closeness(self) -> np.ndarray:
        """How strongly each pair of variables is related, from 0 to 1."""

    @property
    def n_kinds(self) -> int:
        """The kinds of move on an ordered pair."""

    def start(self) -> np.ndarray:
        """A graph that fits the knowledge."""

    def workspace(self) -> Any:
        """A restart's cache and buffers."""

    def walk(self, graph: np.ndarray, plan: Plan, rivals: np.ndarray, work: Any) -> float:
        """Follow the plan, noting the scores met in `rivals`. Leave the best graph met, and return its score."""

    def marks(self, graph: np.ndarray) -> np.ndarray:
        """The state of each pair."""


@dataclass(frozen=True)
class Found:
    """The best graph and its score. `rivals[i, j, state]` is the best score met with that pair in that state."""

    graph: np.ndarray
    score: float
    rivals: np.ndarray
    restarts_at_best: int = 1


def search(
    space: Space, restarts: int, seed: int, executor: Executor, progress: Callable[[str, float, float], None]
) -> Found:
    """The best of the restarts, after a last round from there, which also explores the graphs that score alike."""
    *seeds, last = np.random.SeedSequence(seed).spawn(restarts + 1)
    futures = [executor.submit(restart, space, space.start(), own) for own in seeds]
    for done, _ in enumerate(as_completed(futures), 1):
        progress(f"searching, restart {done} of {restarts}", done, restarts + 1)
    results = [future.result() for future in futures]
    best = executor.submit(restart, space, max(results, key=lambda found: found.score).graph, last).result()
    rivals = np.max([found.rivals for found in [*results, best]], axis=0)
    return Found(best.graph, best.score, rivals, sum(found.score > best.score - ALIKE for found in results))


def restart(space: Space, graph: np.ndarray, seed: np.random.SeedSequence, rounds: int = 4) -> Found:
    """Search from this graph, with `rounds` annealings around each variable."""
    size, rng = len(graph), np.random.default_rng(seed)
    graph, work, rivals = graph.copy(), space.workspace(), np.full((size, size, 4), -math.inf)

    def walk(moves: np.ndarray, weights: Any = 1.0, heat: float = 0.0, floor: float = -math.inf) -> float:
        bars = heat * np.log1p(-rng.random(len(moves))) - TIE / 10
        return space.walk(graph, Plan(moves, weights * np.ones(len(moves)), bars, floor), rivals, work)

    def climb() -> float:
        score, moves = -math.inf, _moves(np.argwhere(~np.eye(size, dtype=bool)), space.n_kinds)
        while (higher := walk(rng.permutation(moves))) > score + TIE:
            score = higher
        return higher

    # The fit counts for little at first, so the strongest edges come in first.
    least = min(0.5, 20 / space.n)
    everything = _moves(np.argwhere(~np.eye(size, dtype=bool)), space.n_kinds)
    for weight in np.geomspace(least, 1, 4):
        walk(rng.permutation(everything), weight)
    climb()
    for centre in np.concatenate([rng.permutation(size) for _ in range(max(rounds, 60 // size))]):
        focus = _focus(space.closeness, space.marks(graph) > 0, centre, rng)
        first = rng.integers(len(focus), size=FOCUS_MOVES)
        second = (first + rng.integers(1, len(focus), size=FOCUS_MOVES)) % len(focus)
        moves = np.column_stack([focus[first], focus[second], rng.integers(space.n_kinds, size=FOCUS_MOVES)])
        walk(moves, np.geomspace(least ** rng.random(), 2, FOCUS_MOVES).clip(max=1), heat=1.0)
    score = climb()
    if len(moves := _moves(np.argwhere(space.marks(graph) > 0), space.n_kinds)):
        for slack in (TIE, ALIKE):
            walk(moves[rng.integers(len(moves), size=20 * len(moves))], heat=ALIKE, floor=score - slack)
    score = climb()
    return Found(graph, score, np.maximum(rivals, rivals.transpose(1, 0, 2)[:, :, MIRROR]))


def _moves(pairs: np.ndarray, n_kinds: int) -> np.ndarray:
    return np.column_stack([np.repeat(pairs, n_kinds, axis=0), np.tile(np.arange(n_kinds), len(pairs))])


def _focus(closeness: np.ndarray, joined: np.ndarray, centre: int, rng: np.random.Generator) -> np.ndarray:
    """A few variables, grown at random from the centre along edges and strong relations."""
    focus = [centre]
    for _ in range(min(len(joined), rng.integers(3, FOCUS + 1)) - 1):
        pull = (joined[focus] + closeness[focus] ** 2).sum(axis=0) / rng.exponential(size=len(joined))
        pull[focus] = -1
        focus.append(int(pull.argmax()))
    return np.array(focus)


def support(rivals: np.ndarray) -> np.ndarray:
    """Each state's share of its pair.

    The odds of an edge are exp(best score with one - best score without), and its kinds share that in proportion
    to their own best scores. So three kinds that fit equally get a third each.
    """
    weights = np.exp(rivals - rivals.max(axis=2, keepdims=True))
    edge, total = weights[:, :, 1:].max(axis=2, keepdims=True), weights[:, :, 1:].sum(axis=2, keepdims=True)
    weights[:, :, 1:] *= edge / np.maximum(total, 1e-300)
    return weights / weights.sum(axis=2, keepdims=True)
