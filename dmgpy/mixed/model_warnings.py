"""Warnings that need the estimates: empty factors, bounds, poor markers, and independence that the data deny."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import chdtrc

from dmgpy.errors import listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.definitions import inequalities
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.start import proxies
from dmgpy.sampling.chains import Run
from dmgpy.syntax.parsing import quote
from dmgpy.syntax.statements import BIDIRECTED, Edge

WEAK_MARKER, SLIGHT = 0.2, 0.15
MOST_DEPTH = 4.0
HALF_NORMAL = math.sqrt(2 / (math.pi - 2))
"""The mean over the standard deviation of a normal distribution that is cut off at its mode."""
FEWEST_DRAWS, MOST_IN_DISTRICT = 200, 30
MOST_CELLS = 20_000
"""Draws times variables, in the search for a district's least eigenvalue."""


def estimate_warnings(
    problem: Problem, summary: pd.DataFrame, covariances: Sequence[np.ndarray], has_draws: bool
) -> Iterator[str]:
    """`covariances` are the blocks' implied ones."""
    if empty := _empty_factors(problem):
        yield (
            f"The factor {listing(empty)} is empty, as far as these data show: its indicators correlate no more than "
            "chance would make them, so its loadings mean nothing. Check the columns, or remove it."
        )
    yield from _marker_warnings(problem, summary, empty)
    for block, covariance in zip(problem.observations, covariances, strict=True):
        yield from _independence_warnings(problem, block.block, block.moments, covariance)
    definitions = problem.specification.definitions
    without_draws = [] if has_draws else inequalities(definitions)
    if without_draws:
        yield f"A point estimate gives the inequality {listing(without_draws)} no probability. Use `dmgpy gibbs`."
    defined = [definition.name for definition in definitions if definition.name not in without_draws]
    if undefined := [name for name in defined if not np.isfinite(summary.loc[name, "mean"])]:
        where = "in some draws" if has_draws else "at the estimates"
        yield f"{listing(undefined)} is undefined {where}, as the root or log of a negative number is."


def bound_warnings(problem: Problem, values: np.ndarray, scales: np.ndarray) -> list[str]:
    """Name what the draws pile up against: a variance of 0, or errors that are perfectly correlated.

    The distance from the bound is then spread like a normal distribution whose mode is at the bound or beyond it, which
    is where maximum likelihood would end on the boundary.
    """
    if len(values) < FEWEST_DRAWS:
        return []
    step, specification = max(1, len(values) // 4000), problem.specification
    distances = _distances_from_bounds(specification, values[::step], scales[::step])
    left_out = set(problem.unidentified)
    for name in _empty_factors(problem):
        left_out |= {specification.variance(other).name for other in [name, *specification.graph.children(name)]}
    pressed = [
        name for names, distance in distances if distance.mean() < HALF_NORMAL * distance.std() for name in names
    ]
    if not (pressed := [name for name in pressed if name not in left_out]):
        return []
    return [
        f"The posterior presses on the boundary at {listing(pressed)}: the data would be fitted best by a variance "
        "of 0 or less, or by a correlation of 1 or more in size. The model may be wrong or the sample small."
    ]


def _distances_from_bounds(
    specification: Specification, values: np.ndarray, scales: np.ndarray
) -> Iterator[tuple[list[str], np.ndarray]]:
    """By draw, each error's share of its variable's variance; the variance of a latent with no parent and only fixed
    loadings; and the least eigenvalue of each district's correlations, under the names of those that make it small."""
    graph, position, latent = specification.graph, specification.position, set(specification.latent)
    for name in graph.vertices:
        variance = specification.variance(name)
        if graph.parents(name) and variance.value != 0:
            yield [variance.name], values[:, position[variance]] / scales[:, graph.index[name]] ** 2
        elif name in latent and all(loading.value is not None for loading in specification.loadings(name)):
            yield [variance.name], values[:, position[variance]]
    for names in graph.districts():
        if not 1 < len(names) <= MOST_IN_DISTRICT or latent.isdisjoint({*names}.union(*map(graph.parents, names))):
            continue
        edges = {
            (i, j): edge
            for (i, first), (j, second) in combinations(enumerate(names), 2)
            if (edge := specification.find(first, BIDIRECTED, second))
        }
        part = values[:: math.ceil(len(values) * len(names) / MOST_CELLS)]
        sd = np.sqrt(part[:, [position[specification.variance(name)] for name in names]]).clip(1e-150)
        correlations = np.tile(np.eye(len(names)), (len(part), 1, 1))
        for (i, j), edge in edges.items():
            correlations[:, j, i] = part[:, position[edge]] / sd[:, i] / sd[:, j]
        eigenvalues, vectors = np.linalg.eigh(correlations)
        weights = (vectors[:, :, 0] ** 2).mean(axis=0)
        involved = weights > weights.max() / 5
        yield [edge.name for (i, j), edge in edges.items() if involved[i] and involved[j]], eigenvalues[:, 0]


def _empty_factors(problem: Problem) -> list[str]:
    """The latents with a free loading whose indicators pass for independent.

    A latent with two rests on their correlations with other columns too, so there one must be independent of all.
    """
    empty = []
    for observations in problem.observations:
        block = observations.block
        for name in block.latent:
            loadings = [p for p in problem.specification.loadings(name) if p.value != 0]
            items = [block.graph.index[p.target] for p in loadings if p.target not in block.latent]
            if len(items) < 2 or all(loading.value for loading in loadings):
                continue
            sets = [list(combinations(items, 2))]
            if len(items) == 2:
                sets = [[(i, j) for j in range(len(block.observed)) if j != i] for i in items]
            if any(_pass_for_independent(observations.moments, *np.array(pairs).T) for pairs in sets):
                empty.append(name)
    return empty


def _pass_for_independent(moments: Moments, first: np.ndarray, second: np.ndarray) -> bool:
    """By the sum of (n - 1) r^2 over these pairs: at the 5% level or, if they are too small to matter, at 0.1%."""
    counts = moments.rows_showing(first, second)
    squares, counts = moments.correlation[first, second][counts > 2] ** 2, counts[counts > 2]
    if not len(squares):
        return False
    return bool(chdtrc(len(squares), (counts - 1) @ squares) > (0.001 if squares.mean() < SLIGHT**2 else 0.05))


def missed_modes(problem: Problem, run: Run) -> list[str]:
    """Chains can agree and yet all miss a mode. Name the greatest that their starts found beyond the draws' range.

    A parameter counts only if the mode that the chain began at is within that range.
    """
    parameters, draws = problem.specification.parameters, run.draws.reshape(-1, len(run.names))
    other_modes = [
        (mode, state.modes[0]) for state in run.states for mode in state.modes[1:] if mode.depth < MOST_DEPTH
    ]
    seen = np.nanmax(run.diagnostics.rhat, initial=0) > 1.1
    if seen or len(draws) < 1000 or not other_modes:
        return []
    low, high = draws.min(axis=0), draws.max(axis=0)
    for (point, depth), (start, _) in sorted(other_modes, key=lambda pair: pair[0].depth):
        beyond = ((point < low) | (point > high)) & (low <= start) & (start <= high)
        apart = [p.name for k, p in enumerate(parameters) if beyond[k] and p.kind not in ("intercept", "threshold")]
        if apart:
            return [
                f"The posterior has several modes, and the chains missed one with about {math.exp(-depth):.0%} of the "
                f"greatest one's mass. It differs in {listing(apart)}. Run more chains to see it, or change the prior."
            ]
    return []


def _marker_warnings(problem: Problem, summary: pd.DataFrame, empty: list[str]) -> Iterator[str]:
    specification, size = problem.specification, summary["standardized"].abs()
    for name in specification.latent:
        marker = specification.marker(name)
        free = [loading for loading in specification.loadings(name) if loading.value is None]
        others = [loading for loading in free if loading.target not in specification.latent] or free
        if name in empty or not (marker and marker.value and others):
            continue
        best = max(others, key=lambda loading: size[loading.name])
        remedy = f"make {best.target} the marker (list it first, or fix its loading), or use --std-lv"
        opposed = [loading for loading in others if summary.loc[loading.name, "median"] * marker.value < 0]
        if size[marker.name] < WEAK_MARKER:
            yield (
                f"{marker.target} barely measures {name}, so the estimates in its units, and their signs, are "
                f"unstable. Read the standardised ones, {remedy}."
            )
        elif 2 * len(opposed) > len(others) + 1:
            yield (
                f"The marker of {name}, {marker.target}, opposes most of its indicators, so {name} runs against them. "
                f"If that is not meant, reverse {marker.target}, {remedy}."
            )


def _independence_warnings(
    problem: Problem, block: Block, sample: Moments, implied_covariance: np.ndarray
) -> Iterator[str]:
    """Compare the correlations of unjoined causes' proxies with those that the model implies, by Fisher's z."""
    specification, graph = problem.specification, block.graph
    causes = [name for name in graph.vertices if graph.directed.succ[name] and not graph.directed.pred[name]]
    held = set(specification.covariates.coded(specification.covariates.held))
    causes = [name for name in causes if specification.written_name(name) not in held]
    if specification.cluster_effects.intersection(block.observed):  # clusters' means correlate through their rows too
        causes = [name for name in causes if name in block.observed and name not in specification.cluster_effects]
    unjoined = [pair for pair in combinations(causes, 2) if not graph.bidirected.has_edge(*pair)]
    if not unjoined or sample.n < 10:
        return
    alone = replace(specification, graph=graph, observed=block.observed, latent=block.latent)
    weights = proxies(alone, alone.blocks[0], sample)[[graph.index[name] for name in causes]]

    def fisher_z(covariance: np.ndarray) -> np.ndarray:
        scaled = weights / np.sqrt(covariance.diagonal())
        crossed = scaled @ covariance @ scaled.T
        sd = np.sqrt(crossed.diagonal()).clip(1e-9)
        return np.arctanh((crossed / sd / sd[:, None]).clip(-0.999, 0.999))

    seen, implied = fisher_z(sample.correlation), fisher_z(implied_covariance)
    limit = max(0.1, np.sqrt(9 + 4 * np.log(len(causes))) / np.sqrt(sample.n - 3))
    pairs = [
        (causes[i], causes[j]) for i, j in np.argwhere(np.triu((abs(seen - implied) > limit) & (abs(seen) > limit)))
    ]
    stated = {frozenset((line.source, line.target)) for line in specification.statements if isinstance(line, Edge)}
    stated |= {frozenset(in_block(name, block.name) for name in pair) for pair in stated}
    denied = nx.Graph(pair for pair in pairs if not (graph.bidirected.has_edge(*pair) or frozenset(pair) in stated))
    for part in map(graph.in_order, nx.connected_components(denied)):
        line = " ".join(["correlated", *(quote(specification.written_name(name)) for name in part)])
        yield f"The model makes {listing(part)} independent, and the data plainly disagree. Add the line `{line}`."
