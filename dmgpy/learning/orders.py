"""A search for directed acyclic graphs through the orders of their variables, to start the search for mixed graphs.

Given an order, each variable takes its parents from those before it by stepwise regression. A move puts one variable
at its best place (Andrews and others, 2023), and so rewires at once what single changes of edges cannot.
"""

import math
from typing import NamedTuple

import networkx as nx
import numpy as np

from dmgpy.compiled import as_int, inner_kernel, outer_kernel
from dmgpy.learning.constraints import BACKWARD, BOTH, FORWARD, Constraints
from dmgpy.learning.interventions import Regimes
from dmgpy.learning.score_cache import ScoreCache, look_up, new_cache, store
from dmgpy.learning.tableau import Tableau, flip, new_tableau


class Regressions(NamedTuple):
    """Variable i has `counts[i]` rows, of covariance `samples[which[i]]`. [i, j] says if j may or must be a parent."""

    samples: np.ndarray
    which: np.ndarray
    counts: np.ndarray
    penalty: float
    allowed: np.ndarray
    required: np.ndarray
    zeros: np.ndarray


class OrderSearch:
    def __init__(
        self, correlation: np.ndarray, n: int, penalty: float, constraints: Constraints, regimes: Regimes
    ) -> None:
        size, samples = len(correlation), [correlation]
        which, counts = np.zeros(size, np.int64), np.full(size, float(n))
        for i in np.flatnonzero(regimes.targets.any(axis=0)):  # on the rows in which it was not set
            moments = -regimes.moments[regimes.targets[:, i]].sum(axis=0)
            share, mean = 1 + moments[size, size], moments[size, :size]
            samples.append((correlation + moments[:size, :size] - np.outer(mean, mean) / share) / share)
            which[i], counts[i] = len(samples) - 1, n * share
        allowed = constraints.allowed[:, :, BACKWARD].copy()
        self.regressions = Regressions(
            np.array(samples), which, counts, penalty, allowed, allowed & constraints.required, np.zeros((size, size))
        )
        self.constraints, self.tableau, self.cache = constraints, new_tableau(size), new_cache((2, size), 2**18)

    def run(self, rng: np.random.Generator) -> np.ndarray:
        """Anneal a random order that fits the knowledge, and return its graph as marks."""
        precedence, size = self.constraints.precedence(), len(self.regressions.which)
        order = np.array(list(nx.lexicographical_topological_sort(precedence, rng.permutation(size).__getitem__)))
        before, parents = nx.to_numpy_array(precedence, dtype=bool, weight=None), np.zeros((size, size), bool)
        buffers = np.zeros(size, bool), np.zeros((3, size))
        for temperature in np.linspace(self.regressions.penalty, 1e-3, np.clip(400 // size, 4, 20)):
            moves = rng.permutation(size), temperature * rng.gumbel(size=(size, size))
            _relocate(order, *moves, before, parents, self.regressions, self.tableau, self.cache, *buffers)
        marks = (BACKWARD * parents + FORWARD * parents.T).astype(np.int8)
        marks[self.constraints.required & (marks == 0)] = BOTH
        return marks


@outer_kernel
def _relocate(
    order: np.ndarray,
    vertices: np.ndarray,
    noise: np.ndarray,
    before: np.ndarray,
    parents: np.ndarray,
    regressions: Regressions,
    tableau: Tableau,
    cache: ScoreCache,
    earlier: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Move each of the vertices to the place where the score plus `noise` is highest. Then fill in the `parents`."""
    size = len(order)
    for vertex in vertices:
        count = 0
        for other in order:  # take it out
            earlier[other] = False
            if other != vertex:
                order[count] = other
                count += 1
        key = 0
        for place in range(size):
            for turn in range(3 if place < size - 1 else 1):  # itself here; the next without it, and with it
                child = order[place] if turn else vertex
                earlier[vertex] = turn == 2
                full_key = key + cache.words[1, child] + (cache.words[0, vertex] if turn == 2 else 0)
                score = look_up(cache, full_key)
                if math.isnan(score):
                    score = _select(child, earlier, regressions, tableau)
                    store(cache, full_key, score)
                scores[turn, place] = score
            earlier[order[place]] = True
            key += cache.words[0, order[place]]
        best, best_place, passed = -math.inf, 0, 0.0
        for place in range(size):
            score = passed + scores[0, place] + noise[vertex, place]
            if score > best:
                best, best_place = score, place
            if place == size - 1 or before[vertex, order[place]]:
                break
            if before[order[place], vertex]:
                best = -math.inf
            passed += scores[1, place] - scores[2, place]
        for place in range(size - 1, best_place, -1):
            order[place] = order[place - 1]
        order[best_place] = vertex
    for j in range(size):
        earlier[j] = False
    for child in order:
        _select(as_int(child), earlier, regressions, tableau)
        for j in range(size):
            parents[child, j] = tableau.inside[j]
        earlier[child] = True


@inner_kernel
def _select(child: int, earlier: np.ndarray, regressions: Regressions, tableau: Tableau) -> float:
    """Add or drop the parent that gains most, until none gains. Returns the score; the parents are `inside`."""
    sample, n, size = regressions.samples[regressions.which[child]], regressions.counts[child], len(earlier)
    diagonal, linear, inside = tableau.diagonal, tableau.linear, tableau.inside
    variance, factor = sample[child, child], math.exp(2.0 * regressions.penalty / n)
    tableau.spouses[0] = 0
    for j in range(size):
        diagonal[j], linear[j], inside[j] = sample[j, j], sample[child, j], False
    for _ in range(4 * size):
        least, best = variance * (1.0 - 1e-12), as_int(-1)
        for j in range(size):
            if not earlier[j] or not regressions.allowed[child, j] or abs(diagonal[j]) < 1e-12:
                continue
            changed = (variance - linear[j] ** 2 / diagonal[j]) * (1.0 / factor if inside[j] else factor)
            if regressions.required[child, j]:
                changed = math.inf if inside[j] else -math.inf
            if changed < least:
                least, best = changed, j
        if best < 0:
            break
        variance = max(variance - linear[best] ** 2 / diagonal[best], 1e-15)
        flip(tableau, best, regressions.zeros, sample, 1.0)
    return -0.5 * n * math.log(variance) - regressions.penalty * tableau.spouses[0]
