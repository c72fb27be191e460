"""Local search with rounds of restarts, for any space of graphs that has moves on pairs of variables.

A restart anneals the whole graph, and then one small set of related variables after another, keeping each result
unless it is worse. Throughout, it notes for each state of each pair the best score met with the pair in that state.
Rounds go on until the best score has been found again and again, and the edges that hold have stopped changing.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from dmgpy.learning.constraints import MIRROR

TIE = 0.01
"""Scores closer than this are equal, as far as the fits can tell."""
ALIKE = 3.0
"""Log scores within this, a factor of 20, are near each other."""
LEAST_NEAR, LEAST_SHARE_NEAR, MOST_ROUNDS = 3, 0.25, 6
"""The number and share of restarts that must come near the best score, and the rounds that they have for it."""
CHALLENGES, CHALLENGE_WORK = 2, 4000
"""A round's searches without each edge that holds; in all, at most the second number over the squared variables."""
FOCUS, FOCUS_MOVES, PASSES, MOST_PERTURBATIONS = 6, 400, 4, 2000


class Plan(NamedTuple):
    """Moves (i, j, kind) to try in turn. One is taken if the score stays above `floor` and
    weight * (change of fit) - (change of penalty) > threshold."""

    moves: np.ndarray
    weights: np.ndarray
    thresholds: np.ndarray
    floor: float


def no_moves() -> Plan:
    """The plan that only scores a graph."""
    return Plan(np.zeros((0, 3), np.int64), np.zeros(0), np.zeros(0), -math.inf)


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

    @property
    def margin(self) -> float:
        """Graphs within this of the best log score count as alike."""

    def start(self) -> np.ndarray:
        """The least graph that fits the knowledge."""

    def guess(self, rng: np.random.Generator) -> np.ndarray | None:
        """A good graph that fits the knowledge, by other means than these moves, if the space has any."""

    def without(self, i: int, j: int, state: int) -> "Space | None":
        """The graphs in which the pair is not in this state, if they are worth a separate search."""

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
    restarts: int = 1
    stable: bool = True

    @property
    def is_reproduced(self) -> bool:
        return self.restarts_at_best >= max(LEAST_NEAR, LEAST_SHARE_NEAR * self.restarts)

    def alike(self, space: Space) -> np.ndarray:
        """For each pair, the other states that it has in graphs that score alike."""
        return (self.state_scores > self.score - space.margin) & (np.arange(4) != space.marks(self.graph)[:, :, None])

    def holding(self, space: Space) -> np.ndarray:
        """The marks of the edges that all those graphs share."""
        return space.marks(self.graph) * ~self.alike(space).any(axis=2)


def search(
    space: Space, restarts: int, seed: int, executor: Executor, progress: Callable[[str, float, float], None]
) -> SearchResult:
    """Rounds of so many restarts, each followed by a look for competitors to the best graphs so far.

    If the best score is seldom found again, the search cannot tell which graph is right. All the restarts
    then count as equals, so that an edge on which they differ does not look sure.
    """
    seeds, results = np.random.SeedSequence(seed), list[SearchResult]()
    rounds: list[SearchResult] = []
    while len(rounds) < MOST_ROUNDS:
        futures = [executor.submit(restart, space, child, k % 2 == 0) for k, child in enumerate(seeds.spawn(restarts))]
        for done, _ in enumerate(as_completed(futures), 1):
            progress(f"searching, round {len(rounds) + 1}, restart {done} of {restarts}", done, restarts + 1)
        latest = sorted((future.result() for future in futures), key=lambda found: -found.score)
        results += latest
        graphs = [found.graph for found in [*rounds[-1:], latest[0]]]
        best = _pooled([*rounds[-1:], *latest, *executor.map(perturb_edges, [space] * 2, graphs, seeds.spawn(2))])
        near = sum(found.score > best.score - ALIKE for found in results)
        best = replace(best, restarts_at_best=near, restarts=len(results))
        if best.is_reproduced:
            best = _challenged(space, best, seeds.spawn(1)[0], executor)
        if best.is_reproduced and rounds and np.array_equal(rounds[-1].holding(space), best.holding(space)):
            return best
        rounds.append(best)
    if not best.is_reproduced:
        equals = [found.state_scores + best.score - found.score for found in results]
        best = replace(best, state_scores=np.max([best.state_scores, *equals], axis=0))
    return replace(best, stable=False)


def _challenged(space: Space, best: SearchResult, seed: np.random.SeedSequence, executor: Executor) -> SearchResult:
    """Search afresh without each edge that holds. Its best rival may differ in many edges, and no walk gets there."""
    held = best.holding(space)
    pairs = np.random.default_rng(seed).permutation(np.argwhere(np.triu(held)))
    spaces = [rest for i, j in pairs if (rest := space.without(i, j, held[i, j])) is not None]
    spaces = (spaces * CHALLENGES)[: CHALLENGE_WORK // len(held) ** 2]
    found = _pooled([best, *executor.map(restart, spaces, seed.spawn(len(spaces)), [True] * len(spaces))])
    near = best.restarts_at_best if found.score < best.score + ALIKE else 0
    return replace(found, restarts_at_best=near, restarts=best.restarts)


def _pooled(results: list[SearchResult]) -> SearchResult:
    best = max(results, key=lambda found: found.score)
    return replace(best, state_scores=np.max([found.state_scores for found in results], axis=0))


def restart(space: Space, seed: np.random.SeedSequence, guessing: bool) -> SearchResult:
    """Take the space's guess, or anneal the whole graph from its start. Then anneal the parts around each variable."""
    annealer = _Annealer(space, space.start(), seed)
    size, moves = len(annealer.graph), annealer.all_moves
    if guessing and (guess := space.guess(annealer.rng)) is not None:
        annealer.graph = guess
    else:
        moves = moves[annealer.rng.integers(len(moves), size=max(4 * len(moves), min(40_000, 300 * size**2)))]
        # A high temperature fills a large graph with idle edges.
        temperature = np.geomspace(2, 1, len(moves)) * min(1, 12 / size)
        annealer.walk(moves, np.geomspace(annealer.least_weight, 1, len(moves)), temperature)
    annealer.climb()
    for centre in np.concatenate([annealer.rng.permutation(size) for _ in range(PASSES)]):
        annealer.anneal([centre])
    return annealer.finish()


def perturb_edges(space: Space, graph: np.ndarray, seed: np.random.SeedSequence) -> SearchResult:
    """Look for competing graphs: force each change on each edge in turn, and let its surroundings adapt to that."""
    annealer = _Annealer(space, graph.copy(), seed)
    edges = _moves(np.argwhere(space.marks(graph) > 0), space.n_kinds)
    for forced in annealer.rng.permutation(edges)[:MOST_PERTURBATIONS]:
        annealer.anneal(list(forced[:2]), forced)
        annealer.wander(list(forced[:2]))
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
        rng, moves = self.rng, self._moves_around(centres)
        if forced is not None:
            moves = np.vstack([forced, moves[~np.isin(moves[:, :2], centres).all(axis=1)]])
        weights = np.geomspace(self.least_weight ** rng.random(), 2, len(moves)).clip(max=1)
        temperature = np.ones(len(moves))
        temperature[0] = 1.0 if forced is None else math.inf
        self.walk(moves, weights, temperature)

    def wander(self, centres: list[int]) -> None:
        """Move at random among the graphs that score alike, around these variables. One more edge can free many."""
        score = self.walk(self.all_moves[:0])
        self.walk(self._moves_around(centres), temperature=math.inf, floor=score - self.space.margin)

    def _moves_around(self, centres: list[int]) -> np.ndarray:
        rng, space = self.rng, self.space
        focus = _focus(space.closeness, space.marks(self.graph) > 0, centres, rng)
        first = rng.integers(len(focus), size=FOCUS_MOVES)
        second = (first + rng.integers(1, len(focus), size=FOCUS_MOVES)) % len(focus)
        return np.column_stack([focus[first], focus[second], rng.integers(space.n_kinds, size=FOCUS_MOVES)])

    def finish(self) -> SearchResult:
        """Climb, and wander among the graphs that nearly tie with the top, and then those that score alike."""
        score = self.climb()
        if len(moves := _moves(np.argwhere(self.space.marks(self.graph) > 0), self.space.n_kinds)):
            for slack in (ALIKE / 3, ALIKE, self.space.margin):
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
