"""Modification indices: a score test of each absent or fixed edge, at the centre of the posterior.

With g the log-likelihood's gradient and I its information, an absent edge k has the efficient score
s = g_k - I_kf I_ff^-1 g_f, over the free parameters f, with the variance v = I_kk - I_kf I_ff^-1 I_fk. Its statistic is
s^2 / v and its expected change s / v. This is Neyman's C(alpha) test: at large n, lavaan's modification index.
"""

from itertools import accumulate, chain, pairwise, starmap

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import chdtrc

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.jacobian import MomentJacobian
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.observation.fit_check import ScoreResiduals
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.partition import independent_parts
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

    misses = (
        (equations.covariance(part)[:, :p, :p] - typical) / sd / sd[:, None] for part in equations.batches(points)
    )
    distances = np.concatenate([np.einsum("dij,dij->d", part, part) for part in misses])
    distances += (((equations.mean(points)[:, :p] - mean) / sd) ** 2).sum(axis=1)
    return points[0 if distances[0] <= np.median(distances[1:]) else distances.argmin()]


def modification_indices(problem: Problem, centre: np.ndarray, residuals: list[ScoreResiduals]) -> pd.DataFrame:
    """The tests, largest first, from each block's residuals at the `centre`. Unavailable for too large a model.

    Each of about 3 m^2 / 2 edges among m variables is set against all the free parameters, pattern by pattern.
    """
    size, free = problem.equations.size, len(problem.specification.free_ties())
    n_patterns = sum(len(block.information_patterns(100)) for block in problem.observations)
    if 1.5 * size**2 * free * (free + 100 * n_patterns) > MOST_WORK:
        raise Unavailable(f"{size:,} variables with {free:,} free parameters are past the limit for these data")
    return ScoreTests(problem, centre).table(residuals)


class ScoreTests:
    """At one point, in units of the implied standard deviations.

    With u, v and w as in `model.jacobian`, m = w u the change in the mean, and P the precision of a row's observed
    values, its information between two parameters is (u'P u*)(v'P v*) + (u'P v*)(v'P u*) + m'P m*.
    """

    def __init__(self, problem: Problem, point: np.ndarray) -> None:
        specification, equations, p = problem.specification, problem.equations, problem.equations.n_observed
        covariance, effects = equations.covariance(point[None])[0], equations.total_effects(point[None])[0]
        self._problem, self._point, sd = problem, point, np.sqrt(covariance.diagonal())
        self._sd = sd = np.where(sd > 0, sd, 1.0)  # A latent whose variance is fixed at 0 keeps its units.
        correlation, index = covariance[:p] / sd / sd[:p, None], specification.graph.index
        effects, mean = effects[:p] * sd / sd[:p, None], equations.mean(point[None])[0] / sd
        self._jacobian = jacobian = MomentJacobian(index, effects, correlation, mean)
        self._correlation, self._basis, self._slopes = correlation[:, :p], jacobian.basis, jacobian.mean_slopes
        self._columns = [np.array([index[name] for name in block.observed]) for block in specification.blocks]
        self._edges = [edge for block in specification.blocks for edge in _candidates(specification, block)]
        self._ends = self._jacobian.of_parameters(self._edges)
        parts = self._find_free_tangents()

        self._patterns = self._pattern_precisions()
        self._only_gram = [self._gram(*self._patterns[0])] if len(self._patterns) == 1 else []
        average = sum(share * precision for share, precision in self._patterns)
        weighted = average @ self._shifts
        self._shift_squares = (weighted * self._shifts).sum(axis=0)
        self._shift_products = weighted.T @ self._free_shifts
        information = self._information(self._free_ends)[1]
        information[self._is_location] = self._free_shifts[:, self._is_location].T @ average @ self._free_shifts
        self._whiteners = [(part, _whitener(information[part, part], ties)) for part, ties in parts]

    def table(self, residuals: list[ScoreResiduals]) -> pd.DataFrame:
        """Where the residuals have replicates, the score's variance is theirs, and not the information."""
        n, n_edges, n_replicates = self._problem.n, len(self._edges), len(residuals[0].replicates)
        ends = np.hstack([self._ends, self._free_ends])
        slopes, mean_gradient = np.zeros((1 + n_replicates, ends.shape[1])), np.zeros(len(self._correlation))
        for columns, moments, block in zip(self._columns, self._problem.moments, residuals, strict=True):
            precision, share = np.linalg.inv(self._correlation[np.ix_(columns, columns)]), moments.n / n
            weighted, mean_gradient[columns] = precision @ self._basis[columns], share * precision @ block.mean
            for row, residual in zip(slopes, [block.covariance, *block.replicates], strict=True):
                row += share * (weighted.T @ residual @ weighted)[*ends]
        scores, gradient = np.hsplit(slopes, [n_edges])
        white, by_shift = self._whiten(gradient + mean_gradient @ self._free_shifts), mean_gradient @ self._shifts

        step, variance = max(1, _CELLS_AT_ONCE // max(1, len(self._is_location))), np.empty(n_edges)
        for part in (slice(first, first + step) for first in range(0, n_edges, step)):
            (u, v), (whole, crossed) = self._ends[:, part], self._information(self._ends[:, part])
            crossed = self._whiten(crossed)
            scores[:, part] += by_shift[u] * self._slopes[v] - white @ crossed.T
            left = whole - np.einsum("kf,kf->k", crossed, crossed)
            variance[part] = np.where(left > 1e-6 * whole + 1e-12, left, np.nan)  # or the edge is not identified
        is_identified = np.isfinite(variance)
        statistic = scores[0] ** 2 / ((scores[1:] ** 2).mean(axis=0) if n_replicates else variance / n).clip(1e-300)
        error = statistic * np.sqrt(2 / n_replicates) if n_replicates else np.nan
        p_value = chdtrc(1, statistic)
        adjusted = (p_value * is_identified.sum()).clip(max=1)
        figures = statistic, error, p_value, adjusted, *self._in_units(scores[0] / variance)
        names = pd.Index([edge.name for edge in self._edges], name="edge")
        table = pd.DataFrame(dict(zip(COLUMNS, figures, strict=True)), names)[is_identified]
        return table.sort_values("statistic", ascending=False, kind="stable")

    def _find_free_tangents(self) -> list[tuple[slice, np.ndarray]]:
        """Each free parameter's u, v and m. Returns the parts between which there is no information: each one's
        parameters, and their changes (in rows) for one of the data's units of each tie of equal ones."""
        problem, specification, p = self._problem, self._problem.specification, len(self._correlation)
        ties = [tie for tie in specification.free_ties() if tie[0].kind != "threshold"]
        parts = [[ties[k] for k in part] for part in independent_parts(specification, problem.moments, ties)]
        if any(intercept.value is not None or intercept.label for intercept in specification.of_kind("intercept")):
            parts = [ties]  # the means' tangents below would join them
        parameters = [parameter for part in parts for tie in part for parameter in tie]
        blocks = zip(self._columns, problem.observations, strict=True)
        freed = list(chain.from_iterable(columns[block.scale_free] for columns, block in blocks))
        self._free_ends = np.hstack([self._jacobian.of_parameters(parameters), self._jacobian.of_units(freed)])
        is_location = [parameter.kind == "intercept" and not parameter.label for parameter in parameters]
        self._is_location = np.append(is_location, np.repeat([False, True], len(freed))).astype(bool)

        # What free intercepts absorb is taken out of the other means' tangents, or large means would swamp the rest.
        u, v = self._free_ends
        absorbed = self._basis[:, u[self._is_location]]
        axes, lengths, _ = np.linalg.svd(np.hstack([absorbed, np.zeros((p, p))]), full_matrices=False)
        self._shifts = axes[:, lengths < 1e-9] @ (axes[:, lengths < 1e-9].T @ self._basis)
        self._free_shifts = self._shifts[:, u] * self._slopes[v]
        self._free_shifts[:, self._is_location] = absorbed

        units = np.append([self._unit(parameter) for parameter in parameters], np.ones(2 * len(freed)))
        sizes = [[len(tie) for tie in part] for part in parts]
        sizes[-1] += [1] * (2 * len(freed))  # data that free them have only one part
        spans = starmap(slice, pairwise(accumulate(map(sum, sizes), initial=0)))
        members = [np.eye(len(part)).repeat(part, axis=0) for part in sizes]
        return [(span, member * units[span, None]) for span, member in zip(spans, members, strict=True)]

    def _unit(self, parameter: Parameter) -> float:
        """How much of its tangent a parameter takes, for one of the data's units."""
        index, kind = self._problem.specification.graph.index, parameter.kind
        target, source = self._sd[index[parameter.target]], self._sd[index.get(parameter.source, 0)]
        by_kind = {"coefficient": source, "intercept": 1, "variance": 0.5 / source, "covariance": 1 / source}
        return by_kind[kind] / target

    def _information(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For some parameters k that are not free intercepts: I_kk and I_kf."""
        (u, v), w = ends, self._slopes[ends[1]]
        whole, crossed = self._shift_squares[u] * w**2, self._shift_products[u] * w[:, None]
        for gram, free_u, free_v in self._only_gram or starmap(self._gram, self._patterns):
            whole += gram[u, u] * gram[v, v] + gram[u, v] ** 2
            crossed += free_u[u] * free_v[v] + free_v[u] * free_u[v]
        return whole, crossed

    def _gram(self, share: float, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A pattern's products of the basis with itself, and with the free parameters' u and v."""
        gram = np.sqrt(share) * self._basis.T @ precision @ self._basis
        return gram, gram.take(self._free_ends[0], axis=1), gram.take(self._free_ends[1], axis=1)

    def _whiten(self, values: np.ndarray) -> np.ndarray:
        """From a column for each free parameter to combinations whose information is the identity."""
        return np.hstack([values[:, part] @ whitener for part, whitener in self._whiteners])

    def _in_units(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Expected changes in the data's units, and standardised: for a covariance, as the errors' correlation."""
        (target, v), sd, errors = self._ends, self._sd, self._problem.equations.errors
        directed, source = divmod(v, len(sd))
        is_variance, error_sd = errors.sources == errors.targets, np.empty(len(sd))
        error_sd[errors.targets[is_variance]] = np.sqrt(self._point[errors.columns[is_variance]])
        raw = change * sd[target] * np.where(directed, 1 / sd[source], sd[source])
        return raw, np.where(directed, change, raw / np.where(directed, 1, error_sd[target] * error_sd[source]))

    def _pattern_precisions(self) -> list[tuple[float, np.ndarray]]:
        """Each missing-value pattern's share of all the rows, and its precision, padded with zeros."""
        most, patterns = int(np.clip(_WORK // max(1, len(self._edges) * len(self._is_location)), 100, 1000)), []
        for columns, block in zip(self._columns, self._problem.observations, strict=True):
            for count, observed in block.information_patterns(most):
                at, precision = np.ix_(columns[observed], columns[observed]), np.zeros_like(self._correlation)
                precision[at] = np.linalg.inv(self._correlation[at])
                patterns.append((count / self._problem.n, precision))
        return patterns


def _whitener(information: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """As columns, the combinations of the `ties` that have information, scaled to have one unit each."""
    information = ties.T @ information @ ties
    size = np.sqrt(information.diagonal()).clip(1e-150)
    eigenvalues, vectors = np.linalg.eigh(information / size / size[:, None])
    kept = eigenvalues > 1e-10
    return ties @ (vectors[:, kept] / np.sqrt(eigenvalues[kept]) / size[:, None])


def _candidates(specification: Specification, block: Block) -> list[Parameter]:
    """The edges worth testing, whether absent or fixed.

    An indicator is a childless observed child of a latent. It gets no child, and covaries only with observed
    variables. A covariate gets no parent. No edge closes a cycle in a model that has none.
    """
    graph, latent, directed = block.graph, set(block.latent), block.graph.directed
    indicators = {n for n in block.observed if not directed.succ[n] and latent.intersection(directed.pred[n])}
    exact = {name for name in graph.vertices if specification.variance(name).value == 0}
    acyclic, has_arrows, edges = nx.is_directed_acyclic_graph(directed), directed.number_of_edges() > 0, []

    def is_free(source: str, arrow: str, target: str) -> bool:
        parameter = specification.find(source, arrow, target)
        return parameter is not None and parameter.value is None

    for i, source in enumerate(graph.vertices):
        barred = block.exogenous | {source} | (nx.ancestors(directed, source) if acyclic else set())
        for j, target in enumerate(graph.vertices):
            ends = {source, target}
            if i < j and not (
                ends & exact or (ends & latent and ends & indicators) or is_free(source, BIDIRECTED, target)
            ):
                edges.append(Parameter(source, BIDIRECTED, target, block=block.name))
            if has_arrows and not (source in indicators or target in barred or is_free(source, DIRECTED, target)):
                edges.append(Parameter(source, DIRECTED, target, block=block.name))
    return edges
