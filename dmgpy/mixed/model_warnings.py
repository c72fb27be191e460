"""Warnings that need the posterior: markers that serve their latents badly, and independence that the data deny."""

import math
from collections.abc import Iterator

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.errors import listing
from dmgpy.mixed.model.moments import joined
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.start import proxies
from dmgpy.sampling.chains import Run
from dmgpy.syntax.parsing import quote
from dmgpy.syntax.statements import Edge

WEAK_MARKER = 0.2
MOST_DEPTH = 4.0


def estimate_warnings(
    problem: Problem, summary: pd.DataFrame, implied_covariance: np.ndarray, where: str
) -> Iterator[str]:
    """`where` says what the summary is of: "in some draws" or "at the estimates"."""
    yield from _marker_warnings(problem, summary)
    yield from _independence_warnings(problem, implied_covariance)
    defined = [definition.name for definition in problem.specification.definitions]
    if undefined := [name for name in defined if not np.isfinite(summary.loc[name, "mean"])]:
        yield f"{listing(undefined)} is undefined {where}, as the root or log of a negative number is."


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
        if apart := [
            p.name for k, p in enumerate(parameters) if beyond[k] and p.kind not in ("intercept", "threshold")
        ]:
            return [
                f"The posterior has several modes, and the chains missed one with about {math.exp(-depth):.0%} of the "
                f"greatest one's mass. It differs in {listing(apart)}. Run more chains to see it, or change the prior."
            ]
    return []


def _marker_warnings(problem: Problem, summary: pd.DataFrame) -> Iterator[str]:
    specification, size = problem.specification, summary["standardized"].abs()
    for name in specification.latent:
        marker = specification.marker(name)
        free = [loading for loading in specification.loadings(name) if loading.value is None]
        others = [loading for loading in free if loading.target not in specification.latent] or free
        if not (marker and marker.value and others):
            continue
        best = max(others, key=lambda loading: size[loading.name])
        remedy = f"make {best.target} the marker (list it first, or fix its loading), or use --std-lv"
        opposed = [loading for loading in others if summary.loc[loading.name, "median"] * marker.value < 0]
        if size[marker.name] < WEAK_MARKER:
            yield f"{marker.target} barely measures {name}, so it sets its scale and sign poorly: {remedy}."
        elif 2 * len(opposed) > len(others) + 1:
            yield (
                f"The marker of {name}, {marker.target}, opposes most of its indicators, so {name} runs against them. "
                f"If that is not meant, reverse {marker.target}, {remedy}."
            )


def _independence_warnings(problem: Problem, implied_covariance: np.ndarray) -> Iterator[str]:
    """Compare the correlations of unjoined causes' proxies with those that the model implies, by Fisher's z."""
    specification, sample, graph = problem.specification, joined(problem.moments), problem.specification.graph
    causes = [name for name in graph.vertices if graph.directed.succ[name] and not graph.directed.pred[name]]
    held = set(specification.covariates.coded(specification.covariates.held))
    causes = [name for name in causes if name not in held]
    if len(causes) < 2 or sample.n < 10:
        return
    weights = proxies(specification, sample)[[graph.index[name] for name in causes]]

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
    denied = nx.Graph(pair for pair in pairs if not (graph.bidirected.has_edge(*pair) or frozenset(pair) in stated))
    for part in map(graph.in_order, nx.connected_components(denied)):
        line = " ".join(["correlated", *map(quote, part)])
        yield f"The model makes {listing(part)} independent, and the data plainly disagree. Add the line `{line}`."
