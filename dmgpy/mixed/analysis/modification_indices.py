"""The absent edges that the data most ask for: a score test of each, at the centre of the posterior.

With g the log-likelihood's gradient and I its information, an absent edge k has the efficient score
s = g_k - I_kf I_ff^-1 g_f, over the free parameters f, with the variance v = I_kk - I_kf I_ff^-1 I_fk. Its statistic is
s^2 / v and its expected change s / v. This is Neyman's C(alpha) test: at large n, lavaan's modification index.
"""

from collections.abc import Iterator
from itertools import starmap

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import chdtrc

from dmgpy.mixed.analysis.summaries import exogenous
from dmgpy.mixed.observation.sample import gap_patterns
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.partition import independent_blocks
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED

COLUMNS = ["statistic", "mcse", "p_value", "p_adjusted", "expected", "standardized"]
_CELLS_AT_ONCE, _WORK = 1_000_000, 100_000_000
MOST_WORK = 5e11


def central_point(problem: Problem, draws: np.ndarray) -> np.ndarray:
    """The posterior mean or, where that lies between modes, the draw whose implied moments are most typical.

    Its free intercepts are moved to give the posterior mean of the variables' means, which theirs does not where a
    cause lies far from 0.
    """
    equations, p, parameters = problem.equations, problem.equations.n_observed, problem.specification.parameters
    points = np.vstack([draws.mean(axis=0), draws[:: -(-len(draws) // 100)]])
    typical = equations.summed_covariance(points[1:])[0][:p, :p] / len(points[1:])
    sd, mean = np.sqrt(typical.diagonal()), equations.mean(draws[:: -(-len(draws) // 1000)])[:, :p].mean(axis=0)

    free = [parameters[k].value is None and not parameters[k].label for k in equations.intercepts.columns]
    slopes = equations.total_effects(points[:1])[0][:p, equations.intercepts.targets[free]] / sd[:, None]
    size, miss = np.linalg.norm(slopes, axis=0).clip(1e-300), (mean - equations.mean(points[:1])[0, :p]) / sd
    points[0, equations.intercepts.columns[free]] += np.linalg.lstsq(slopes / size, miss)[0] / size

    gaps = ((equations.covariance(own)[:, :p, :p] - typical) / sd / sd[:, None] for own in equations.batches(points))
    distances = np.concatenate([np.einsum("dij,dij->d", own, own) for own in gaps])
    distances += (((equations.mean(points)[:, :p] - mean) / sd) ** 2).sum(axis=1)
    return points[0 if distances[0] <= np.median(distances[1:]) else distances.argmin()]


def why_untested(problem: Problem) -> str | None:
    """Each of about 3 m^2 / 2 edges among m variables is set against all the free parameters, pattern by pattern."""
    sample, size, free = problem.sample, problem.equations.size, len(problem.specification.free_ties())
    has_gaps = sample.n_missing and sample.values is not None and not problem.specification.ordinal
    patterns = min(len(list(gap_patterns(sample.rows("gaps")))), 100) if has_gaps else 1
    if 1.5 * size**2 * free * (free + 100 * patterns) <= MOST_WORK:
        return None
    return f"{size:,} variables with {free:,} free parameters{' and gaps' * bool(has_gaps)} are past the tests' limit"


class ScoreTests:
    """At one point, in units of the implied standard deviations.

    A parameter changes the covariance by u v' + v u', where u and v are columns of a basis: each variable's effects
    on the observed ones (F), its covariances with them, and the unit vectors. So j -> i has (F_i, Sigma_j), and moves
    the mean by w = F_i mean_j; i <-> j has (F_i, F_j). With P the precision, one row's information between two
    parameters is (u'P u*)(v'P v*) + (u'P v*)(v'P u*) + w'P w*. `free_scales` frees every mean and variance, for
    ordinal data.
    """

    def __init__(self, problem: Problem, point: np.ndarray, free_scales: bool) -> None:
        equations, p = problem.equations, problem.equations.n_observed
        covariance, effects = equations.covariance(point[None])[0], equations.total_effects(point[None])[0]
        self.sd, self.n = np.sqrt(covariance.diagonal()), problem.sample.n
        self._problem, self._point, scale = problem, point, self.sd[:p, None]
        self.correlation = covariance[:p, :p] / scale / scale.T
        self._precision = np.linalg.inv(self.correlation)
        self._basis = np.hstack([effects[:p] * self.sd / scale, covariance[:p] / self.sd / scale, np.eye(p, p + 1)])
        self._means = equations.mean(point[None])[0] / self.sd
        self.names, self._ends = _candidates(problem)
        members = self._find_free_tangents(free_scales)

        self._patterns = [(1.0, self._precision)] if free_scales else list(self._pattern_precisions())
        self._only_gram = [self._gram(*self._patterns[0])] if len(self._patterns) == 1 else []
        average = sum(share * precision for share, precision in self._patterns)
        pulled = average @ self._shifts
        self._own_shifts, self._free_shifts = (pulled * self._shifts).sum(axis=0), pulled.T @ self._w
        information = self._information(self._free_ends)[1]
        information[self._alone] = self._w[:, self._alone].T @ average @ self._w
        self._whiteners = [(own, _whitener(information[own, own], ties)) for own, ties in members]

    def table(self, residual: np.ndarray, shift: np.ndarray, replicates: np.ndarray | None = None) -> pd.DataFrame:
        """The tests, largest first, given the residual covariance about the implied mean and the residual mean.

        Where the residuals are not those of Gaussian data, the score's variance is that of its `replicates`, which
        are residual matrices too.
        """
        residuals = residual[None] if replicates is None else np.concatenate([residual[None], replicates])
        pulled, ends, pull = (
            self._precision @ self._basis,
            np.hstack([self._ends, self._free_ends]),
            self._precision @ shift,
        )
        scores, gradient = np.hsplit(
            np.array([(pulled.T @ own @ pulled)[*ends] for own in residuals]), [len(self.names)]
        )
        white, pulls = self._whiten(gradient + pull @ self._w), pull @ self._shifts
        step, variance = max(1, _CELLS_AT_ONCE // max(1, len(self._alone))), np.empty(len(self.names))
        for own in (slice(first, first + step) for first in range(0, len(self.names), step)):
            (a, b), (whole, crossed) = self._ends[:, own], self._information(self._ends[:, own])
            crossed = self._whiten(crossed)
            scores[:, own] += pulls[a] * self._levers[b] - white @ crossed.T
            left = whole - np.einsum("kf,kf->k", crossed, crossed)
            variance[own] = np.where(left > 1e-6 * whole + 1e-12, left, np.nan)  # or the edge is not identified
        spread = variance / self.n if replicates is None else (scores[1:] ** 2).mean(axis=0) + 0 * variance
        statistic, change = scores[0] ** 2 / spread.clip(1e-300), scores[0] / variance
        error = np.nan if replicates is None else statistic * np.sqrt(2 / len(replicates))
        p_value = chdtrc(1, statistic)
        adjusted = (p_value * np.isfinite(variance).sum()).clip(max=1)
        figures = statistic, error, p_value, adjusted, *self._in_units(change)
        table = pd.DataFrame(dict(zip(COLUMNS, figures, strict=True)), pd.Index(self.names, name="edge"))
        return table.dropna(subset="statistic").sort_values("statistic", ascending=False, kind="stable")

    def _find_free_tangents(self, free_scales: bool) -> list[tuple[slice, np.ndarray]]:
        """Each free parameter's u, v and w. Returns the blocks between which there is no information: each one's
        parameters, and their changes (in rows) for one of the data's units of each tie of equal ones."""
        specification, sd, p = self._problem.specification, self.sd, len(self.correlation)
        index, size, zero = specification.graph.index, len(sd), 2 * len(sd) + p
        ties, tangents = [tie for tie in specification.free_ties() if tie[0].kind != "threshold"], []
        blocks = [[ties[k] for k in own] for own in independent_blocks(specification, self._problem.moments, ties)]
        if any(own.value is not None or own.label for own in specification.of_kind("intercept")):
            blocks = [ties]  # the means' tangents below would join them
        for parameter in (parameter for block in blocks for tie in block for parameter in tie):
            i, j = index[parameter.target], index.get(parameter.source, 0)
            b, unit = {
                "coefficient": (size + j, sd[j] / sd[i]),
                "intercept": (zero, 1 / sd[i]),
                "variance": (j, 0.5 / sd[i] ** 2),
                "covariance": (j, 1 / sd[i] / sd[j]),
            }[parameter.kind]
            tangents.append((i, b, unit, parameter.kind == "intercept" and not parameter.label))
        tangents += [(2 * size + i, size + i, 1, False) for i in range(p * free_scales)]
        a, b, units, alone = np.array(tangents, dtype=float).reshape(-1, 4).T
        self._free_ends, self._alone = np.array([a, b], dtype=int), alone > 0
        # What free intercepts absorb is taken out of the other means' tangents, or large means would swamp the rest.
        shifts = np.eye(p) if free_scales else self._basis[:, self._free_ends[0, self._alone]]
        axes, lengths, _ = np.linalg.svd(np.hstack([shifts, np.zeros((p, p))]), full_matrices=False)
        self._shifts = axes[:, lengths < 1e-9] @ (axes[:, lengths < 1e-9].T @ self._basis)
        self._levers = np.concatenate([np.zeros(size), self._means, np.zeros(p), [1]])
        self._w = self._shifts[:, self._free_ends[0]] * self._levers[self._free_ends[1]]
        self._w[:, self._alone] = 0 if free_scales else shifts

        members, done = [], 0
        for block in blocks:  # ordinal data has only one, which the free scales join
            counts = [*map(len, block), *[1] * (p * free_scales)]
            own, done = slice(done, done + sum(counts)), done + sum(counts)
            members.append((own, np.repeat(np.eye(len(counts)), counts, axis=0) * units[own, None]))
        return members

    def _information(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For some parameters k, whose w is a column of the shifts times a lever: I_kk and I_kf."""
        (a, b), levers = ends, self._levers[ends[1]]
        whole, crossed = self._own_shifts[a] * levers**2, self._free_shifts[a] * levers[:, None]
        for gram, u, v in self._only_gram or starmap(self._gram, self._patterns):
            whole += gram[a, a] * gram[b, b] + gram[a, b] ** 2
            crossed += u[a] * v[b] + v[a] * u[b]
        return whole, crossed

    def _gram(self, share: float, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A pattern's products of the basis with itself, and with the free parameters' u and v."""
        gram = np.sqrt(share) * self._basis.T @ precision @ self._basis
        return gram, gram.take(self._free_ends[0], axis=1), gram.take(self._free_ends[1], axis=1)

    def _whiten(self, values: np.ndarray) -> np.ndarray:
        """From a column for each free parameter to combinations whose information is the identity."""
        return np.hstack([values[:, own] @ whitener for own, whitener in self._whiteners])

    def _in_units(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Expected changes in the data's units, and standardised: for a covariance, as the errors' correlation."""
        (a, b), size, errors = self._ends, len(self.sd), self._problem.equations.errors
        own, error_sd, directed = errors.sources == errors.targets, np.empty(size), b >= size
        error_sd[errors.targets[own]] = np.sqrt(self._point[errors.columns[own]])
        raw = change * self.sd[a] * self.sd[b % size] ** np.where(directed, -1, 1)
        return raw, np.where(directed, change, raw / np.where(directed, 1, error_sd[a] * error_sd[b % size]))

    def _pattern_precisions(self) -> Iterator[tuple[float, np.ndarray]]:
        """Each pattern of gaps' share of the rows, and the precision of its known cells, padded with zeros.

        Where the patterns are too many, evenly spaced rows stand for them all.
        """
        sample, p = self._problem.sample, len(self.correlation)
        if not sample.n_missing or sample.values is None:
            yield 1.0, self._precision
            return
        patterns = list(gap_patterns(sample.values))
        counts = np.array([len(members) for members, _ in patterns])
        most = int(np.clip(_WORK // max(1, len(self.names) * len(self._alone)), 100, 1000))
        if len(patterns) > most:
            chosen = np.searchsorted(np.cumsum(counts), (np.arange(most) + 0.5) * sample.n / most)
            counts = np.bincount(chosen, minlength=len(patterns))
        for count, (_, missing) in zip(counts / counts.sum(), patterns, strict=True):
            if count:
                seen, precision = np.ix_(*[np.delete(np.arange(p), missing)] * 2), np.zeros((p, p))
                precision[seen] = np.linalg.inv(self.correlation[seen])
                yield count, precision


def _whitener(information: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """As columns, the combinations of the `ties` that have information, scaled to have one unit each."""
    information = ties.T @ information @ ties
    size = np.sqrt(information.diagonal()).clip(1e-150)
    eigenvalues, vectors = np.linalg.eigh(information / size / size[:, None])
    kept = eigenvalues > 1e-10
    return ties @ (vectors[:, kept] / np.sqrt(eigenvalues[kept]) / size[:, None])


def _candidates(problem: Problem) -> tuple[list[str], np.ndarray]:
    """The edges worth testing, whether absent or fixed, and their columns in the basis.

    An indicator is a childless observed child of a latent. It gets no child, and covaries only with observed
    variables. A covariate gets no parent. No edge closes a cycle in a model that has none.
    """
    specification, graph = problem.specification, problem.specification.graph
    latent, directed, size = set(specification.latent), graph.directed, len(graph.vertices)
    indicators = {n for n in specification.observed if not directed.succ[n] and latent.intersection(directed.pred[n])}
    covariates = exogenous(specification)
    exact = {name for name in graph.vertices if specification.variance(name).value == 0}
    acyclic, has_arrows, edges = nx.is_directed_acyclic_graph(directed), directed.number_of_edges() > 0, {}

    def is_free(source: str, arrow: str, target: str) -> bool:
        parameter = specification.find(source, arrow, target)
        return parameter is not None and parameter.value is None

    for i, source in enumerate(graph.vertices):
        barred = covariates | {source} | (nx.ancestors(directed, source) if acyclic else set())
        for j, target in enumerate(graph.vertices):
            ends = {source, target}
            if i < j and not (
                ends & exact or (ends & latent and ends & indicators) or is_free(source, BIDIRECTED, target)
            ):
                edges[f"{source} {BIDIRECTED} {target}"] = i, j
            if has_arrows and not (source in indicators or target in barred or is_free(source, DIRECTED, target)):
                edges[f"{source} {DIRECTED} {target}"] = j, size + i
    return list(edges), np.array(list(edges.values()), dtype=int).reshape(-1, 2).T
