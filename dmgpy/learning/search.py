"""Local search with restarts, for any space of graphs that has moves on pairs of variables.

A restart anneals the whole graph, and then one small set of related variables after another, keeping each result
unless it is worse. Throughout, it notes for each state of each pair the best score met with the pair in that state.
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
FOCUS, FOCUS_MOVES, ROUNDS, MOST_PERTURBATIONS = 6, 400, 4, 2000


class Plan(NamedTuple):
    """Moves (i, j, kind) to try in turn. One is taken if the score stays above `floor` and
    weight * (change of fit) - (change of penalty) > threshold."""

    moves: np.ndarray
    weights: np.ndarray
    thresholds: np.ndarray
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

    def walk(self, graph: np.ndarray, plan: Plan, state_scores: np.ndarray, work: Any) -> float:
        """Follow the plan, noting the scores met in `state_scores`. Leave the best graph met, and return its score."""

    def marks(self, graph: np.ndarray) -> np.ndarray:
        """The state of each pair."""


@dataclass(frozen=True)
class SearchResult:
    """The best graph and its score. `state_scores[i, j, state]` is the best score met with that pair in that state."""

    graph: np.ndarray
    score: float
    state_scores: np.ndarray
    restarts_at_best: int = 1


def search(
    space: Space, restarts: int, seed: int, executor: Executor, progress: Callable[[str, float, float], None]
) -> SearchResult:
    """The best of the restarts, with the best score for each state of each pair.

    If no two restarts come near the best score, the search cannot tell which is right. The best three then count as
    equals, so that an edge on which they differ does not look sure.
    """
    *seeds, last = np.random.SeedSequence(seed).spawn(restarts + 1)
    futures = [executor.submit(restart, space, child) for child in seeds]
    for done, _ in enumerate(as_completed(futures), 1):
        progress(f"searching, restart {done} of {restarts}", done, restarts + 1)
    results = sorted((future.result() for future in futures), key=lambda found: -found.score)
    best = executor.submit(perturb_edges, space, results[0].graph, last).result()
    near = sum(found.score > best.score - ALIKE for found in results)
    state_scores = [found.state_scores for found in [*results, best]]
    state_scores += [found.state_scores + best.score - found.score for found in results[:3] if near < 2]
    return SearchResult(best.graph, best.score, np.max(state_scores, axis=0), near)


def restart(space: Space, seed: np.random.SeedSequence) -> SearchResult:
    """Anneal the whole graph from the least that the knowledge allows, and then the parts around each variable."""
    annealer = _Annealer(space, space.start(), seed)
    size, moves = len(annealer.graph), annealer.all_moves
    moves = moves[annealer.rng.integers(len(moves), size=max(4 * len(moves), min(40_000, 300 * size**2)))]
    temperature = np.geomspace(2, 1, len(moves)) * min(
        1, 12 / size
    )  # a high temperature fills a large graph with idle edges
    annealer.walk(moves, np.geomspace(annealer.least_weight, 1, len(moves)), temperature)
    annealer.climb()
    for centre in np.concatenate([annealer.rng.permutation(size) for _ in range(ROUNDS)]):
        annealer.anneal([centre])
    return annealer.finish()


def perturb_edges(space: Space, graph: np.ndarray, seed: np.random.SeedSequence) -> SearchResult:
    """Look for competing graphs: force each change on each edge in turn, and let its surroundings adapt to that."""
    annealer = _Annealer(space, graph.copy(), seed)
    edges = _moves(np.argwhere(space.marks(graph) > 0), space.n_kinds)
    for forced in annealer.rng.permutation(edges)[:MOST_PERTURBATIONS]:
        annealer.anneal(list(forced[:2]), forced)
    return annealer.finish()


class _Annealer:
    """A graph that is replaced only by one as good or better, and the best scores met on the way."""

    def __init__(self, space: Space, graph: np.ndarray, seed: np.random.SeedSequence) -> None:
        self.space, self.graph, self.rng, self.work = space, graph, np.random.default_rng(seed), space.workspace()
        self.state_scores = np.full((len(graph), len(graph), 4), -math.inf)
        self.all_moves = _moves(np.argwhere(~np.eye(len(graph), dtype=bool)), space.n_kinds)
        self.least_weight = min(0.5, 20 / space.n)
        """Annealing starts as if there were 20 rows, so that the strongest edges come in first."""

    def walk(self, moves: np.ndarray, weights: Any = 1.0, temperature: Any = 0.0, floor: float = -math.inf) -> float:
        thresholds = temperature * -self.rng.exponential(size=len(moves)) - TIE / 10
        plan = Plan(np.ascontiguousarray(moves), weights * np.ones(len(moves)), thresholds, floor)
        return self.space.walk(self.graph, plan, self.state_scores, self.work)

    def climb(self) -> float:
        """Go on until no single move gains."""
        score = -math.inf
        while (higher := self.walk(self.rng.permutation(self.all_moves))) > score + TIE:
            score = higher
        return higher

    def anneal(self, centres: list[int], forced: np.ndarray | None = None) -> None:
        """Rearrange a few variables around these, after a `forced` move on the centres, which then stays."""
        rng, space = self.rng, self.space
        focus = _focus(space.closeness, space.marks(self.graph) > 0, centres, rng)
        first = rng.integers(len(focus), size=FOCUS_MOVES)
        second = (first + rng.integers(1, len(focus), size=FOCUS_MOVES)) % len(focus)
        moves = np.column_stack([focus[first], focus[second], rng.integers(space.n_kinds, size=FOCUS_MOVES)])
        if forced is not None:
            moves = np.vstack([forced, moves[first + second > 1]])
        weights, temperature = (
            np.geomspace(self.least_weight ** rng.random(), 2, len(moves)).clip(max=1),
            np.ones(len(moves)),
        )
        temperature[0] = 1.0 if forced is None else math.inf
        self.walk(moves, weights, temperature)

    def finish(self) -> SearchResult:
        """Climb, and wander among the graphs that nearly tie with the top, and then those that score alike."""
        score = self.climb()
        if len(moves := _moves(np.argwhere(self.space.marks(self.graph) > 0), self.space.n_kinds)):
            for slack in (ALIKE / 3, ALIKE):
                self.walk(
                    moves[self.rng.integers(len(moves), size=20 * len(moves))], temperature=ALIKE, floor=score - slack
                )
        score = self.climb()
        return SearchResult(
            self.graph, score, np.maximum(self.state_scores, self.state_scores.transpose(1, 0, 2)[:, :, MIRROR])
        )


def _moves(pairs: np.ndarray, n_kinds: int) -> np.ndarray:
    return np.column_stack([np.repeat(pairs, n_kinds, axis=0), np.tile(np.arange(n_kinds), len(pairs))])


def _focus(closeness: np.ndarray, joined: np.ndarray, centres: list[int], rng: np.random.Generator) -> np.ndarray:
    """A few variables, grown at random from the centres along edges and strong relations."""
    focus = list(centres)
    for _ in range(min(len(joined), int(rng.integers(3, FOCUS + 1))) - len(focus)):
        affinity = (joined[focus] + closeness[focus] ** 2).sum(axis=0) / rng.exponential(size=len(joined))
        affinity[focus] = -1
        focus.append(int(affinity.argmax()))
    return np.array(focus)


def support(state_scores: np.ndarray) -> np.ndarray:
    """Each state's share of its pair.

    The odds of an edge are exp(best score with one - best score without), and its kinds share that in proportion
    to their best scores. So three kinds that fit equally get a third each.
    """
    weights = np.exp(state_scores - state_scores.max(axis=2, keepdims=True))
    edge, total = weights[:, :, 1:].max(axis=2, keepdims=True), weights[:, :, 1:].sum(axis=2, keepdims=True)
    weights[:, :, 1:] *= edge / np.maximum(total, 1e-300)
    return weights / weights.sum(axis=2, keepdims=True)
