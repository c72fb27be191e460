"""Modification indices: a score test of each absent or fixed edge, at the centre of the posterior.

With g the log-likelihood's gradient and I its information, an absent edge k has the efficient score
s = g_k - I_kf I_ff^-1 g_f, over the free parameters f, with the variance v = I_kk - I_kf I_ff^-1 I_fk. Its statistic is
s^2 / v and its expected change s / v. This is Neyman's C(alpha) test: at large n, lavaan's modification index.

Blocks meet only in tied parameters. So each block's private parameters are taken out of its scores first, and then
the shared ones, with the information that the private ones leave them summed over the blocks.
"""

from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import chdtrc

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.jacobian import MomentJacobian
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.fit_check import ScoreResiduals
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.partition import independent_parts
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED

COLUMNS = ["statistic", "mcse", "p_value", "p_adjusted", "expected", "standardized"]
_CELLS_AT_ONCE, _WORK = 1_000_000, 100_000_000
MOST_WORK = 5e11

Tie = list[Parameter]


def modification_indices(
    problem: Problem, centre: np.ndarray, signs: np.ndarray, residuals: list[ScoreResiduals]
) -> pd.DataFrame:
    """The tests, largest first, from each block's residuals at the `centre`. Unavailable for too large a model.

    `signs` orient the variables' standardised values. Each of about 3 m^2 / 2 edges among a block's m variables is set
    against all the block's free parameters, pattern by pattern.
    """
    if problem.identification.rank == problem.identification.moments:  # the model is saturated
        return pd.DataFrame(columns=COLUMNS, index=pd.Index([], name="edge"), dtype=float)
    ties = [tie for tie in problem.specification.free_ties() if tie[0].kind != "threshold"]
    shared = [tie for tie in ties if len({parameter.block for parameter in tie}) > 1]
    private: dict[str, list[Tie]] = {block.block.name: [] for block in problem.observations}
    for tie in ties:
        if all(parameter.block == tie[0].block for parameter in tie):
            private[tie[0].block].append(tie)
    work = 0.0
    for block in problem.observations:
        free = len(private[block.block.name]) + len(shared)
        work += 1.5 * block.block.equations.size**2 * free * (free + 100 * len(block.information_patterns(100)))
    if work > MOST_WORK:
        size = len(problem.specification.variables)
        raise Unavailable(f"{size:,} variables with {len(ties):,} free parameters are past the limit for these data")

    blocks = [
        ScoreTests(problem, block, centre, private[block.block.name], shared, residual)
        for block, residual in zip(problem.observations, residuals, strict=True)
    ]
    information = np.sum([block.shared.information for block in blocks], axis=0)
    gradient = np.sum([block.shared.scores for block in blocks], axis=0)
    whitener = _whitener(information, np.sum([block.shared.diagonal for block in blocks], axis=0))
    table = pd.concat([block.table(whitener, gradient @ whitener, signs) for block in blocks])
    table["p_adjusted"] = (table["p_value"] * len(table)).clip(upper=1)
    return table[COLUMNS].sort_values("statistic", ascending=False, kind="stable")


class SharedTerms(NamedTuple):
    """One block's part in three sums for the shared ties: the `information` that its private ties leave them, their
    whole information's `diagonal`, and their efficient `scores` in the data and then in any replicates."""

    information: np.ndarray
    diagonal: np.ndarray
    scores: np.ndarray


class ScoreTests:
    """One block's, at one point, in units of the implied standard deviations.

    With u, v and w as in `model.jacobian`, m = w u the change in the mean, and P the precision of a row's observed
    values, its information between two parameters is (u'P u*)(v'P v*) + (u'P v*)(v'P u*) + m'P m*.
    """

    def __init__(
        self,
        problem: Problem,
        observations: Observations,
        point: np.ndarray,
        private: list[Tie],
        shared: list[Tie],
        residuals: ScoreResiduals,
    ) -> None:
        block = observations.block
        equations, p = block.equations, len(block.observed)
        covariance, effects = equations.covariance(point[None])[0], equations.total_effects(point[None])[0]
        self._problem, self._observations, self._block, self._point = problem, observations, block, point
        sd = np.sqrt(covariance.diagonal().clip(0))
        self._sd = sd = np.where(sd > 0, sd, 1.0)  # A latent whose variance is fixed at 0 keeps its units.
        correlation = covariance[:p] / sd / sd[:p, None]
        effects, mean = effects[:p] * sd / sd[:p, None], equations.mean(point[None])[0] / sd
        self._jacobian = jacobian = MomentJacobian(block.graph.index, effects, correlation, mean)
        self._correlation, self._basis, self._slopes = correlation[:, :p], jacobian.basis, jacobian.mean_slopes
        self._edges = _candidates(problem.specification, block)
        self._ends = self._jacobian.of_parameters(self._edges)
        parts, self._shared_changes = self._find_free_tangents(private, shared)

        self._patterns = self._pattern_precisions()
        self._only_gram = [self._gram(*self._patterns[0])] if len(self._patterns) == 1 else []
        average = sum(share * precision for share, precision in self._patterns)
        weighted = average @ self._shifts
        self._shift_squares = (weighted * self._shifts).sum(axis=0)
        self._shift_products = weighted.T @ self._free_shifts
        information = self._information(self._free_ends)[1]
        information[self._is_location] = self._free_shifts[:, self._is_location].T @ average @ self._free_shifts
        of_ties = ((part, ties, ties.T @ information[part, part] @ ties) for part, ties in parts)
        self._whiteners = [(part, ties @ _whitener(matrix, matrix.diagonal())) for part, ties, matrix in of_ties]

        self._inflation = residuals.inflation
        self._scores, gradient = self._find_scores(residuals)
        self._white, crossed = self._whiten(gradient), self._shared_changes.T @ information
        self._shared_white, whole = self._whiten(crossed), crossed @ self._shared_changes
        self.shared = SharedTerms(
            whole - self._shared_white @ self._shared_white.T,
            whole.diagonal(),
            gradient @ self._shared_changes - self._white @ self._shared_white.T,
        )

    def table(self, shared_whitener: np.ndarray, shared_scores: np.ndarray, signs: np.ndarray) -> pd.DataFrame:
        """Where the residuals have replicates, the score's variance is theirs, and not the information."""
        n, n_edges, scores = self._problem.n, len(self._edges), self._scores.copy()
        step, variance = max(1, _CELLS_AT_ONCE // max(1, len(self._is_location))), np.empty(n_edges)
        for part in (slice(first, first + step) for first in range(0, n_edges, step)):
            whole, crossed = self._information(self._ends[:, part])
            private = self._whiten(crossed)
            shared = (crossed @ self._shared_changes - private @ self._shared_white.T) @ shared_whitener
            scores[:, part] -= self._white @ private.T + shared_scores @ shared.T
            left = whole - np.einsum("kf,kf->k", private, private) - np.einsum("kf,kf->k", shared, shared)
            variance[part] = np.where(left > 1e-6 * whole + 1e-12, left, np.nan)  # or the edge is not identified
        n_replicates = len(scores) - 1
        statistic = scores[0] ** 2 / ((scores[1:] ** 2).mean(axis=0) if n_replicates else variance / n).clip(1e-300)
        statistic /= self._inflation
        error = statistic * np.sqrt(2 / n_replicates) if n_replicates else np.nan
        expected, standardized = self._in_units(scores[0] / variance)
        index = self._problem.specification.graph.index
        standardized *= [signs[index[edge.source]] * signs[index[edge.target]] for edge in self._edges]
        figures = {"statistic": statistic, "mcse": error, "p_value": chdtrc(1, statistic)}
        figures |= {"expected": expected, "standardized": standardized}
        return pd.DataFrame(figures, pd.Index([edge.name for edge in self._edges], name="edge"))[np.isfinite(variance)]

    def _find_scores(self, residuals: ScoreResiduals) -> tuple[np.ndarray, np.ndarray]:
        """The gradient in the absent edges and in the free parameters: a row for the data and for each replicate."""
        precision, share = np.linalg.inv(self._correlation), self._observations.moments.total_weight / self._problem.n
        ends, weighted = np.hstack([self._ends, self._free_ends]), precision @ self._basis
        slopes = [(weighted.T @ matrix @ weighted)[*ends] for matrix in [residuals.covariance, *residuals.replicates]]
        scores, gradient = np.hsplit(share * np.array(slopes), [len(self._edges)])
        means = residuals.mean[None]
        if residuals.mean_replicates is not None:
            means = np.vstack([means, residuals.mean_replicates])
        of_mean, (u, v) = share * means @ precision, self._ends
        return scores + (of_mean @ self._shifts)[:, u] * self._slopes[v], gradient + of_mean @ self._free_shifts

    def _find_free_tangents(
        self, private: list[Tie], shared: list[Tie]
    ) -> tuple[list[tuple[slice, np.ndarray]], np.ndarray]:
        """Each free parameter's u, v and m. Returns the private parts between which there is no information: each
        one's parameters, and their changes (in rows) for one of the data's units of each tie of equal ones. And the
        changes of all the parameters for each shared tie."""
        specification, p, parts = self._problem.specification, len(self._correlation), [private]
        intercepts = (self._block.table[k] for k in self._block.equations.intercepts.columns)
        if len(specification.blocks) == 1 and all(p.value is None and not p.label for p in intercepts):
            # Otherwise the means' tangents below would join the parts.
            positions = independent_parts(specification, self._problem.moments, private)
            parts = [[private[k] for k in part] for part in positions]
        members = [(k, member) for k, tie in enumerate(shared) for member in tie if member.block == self._block.name]
        parameters = [member for _, member in members] + [member for part in parts for tie in part for member in tie]
        freed = self._observations.scale_free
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
        shared_changes = np.zeros((len(units), len(shared)))
        shared_changes[range(len(members)), [k for k, _ in members]] = units[: len(members)]
        sizes = [[len(tie) for tie in part] for part in parts]
        sizes[-1] += [1] * (2 * len(freed))  # data that free them have only one part
        spans = starmap(slice, pairwise(accumulate(map(sum, sizes), initial=len(members))))
        changes = (np.eye(len(part)).repeat(part, axis=0) for part in sizes)
        return [(span, change * units[span, None]) for span, change in zip(spans, changes, strict=True)], shared_changes

    def _unit(self, parameter: Parameter) -> float:
        """How much of its tangent a parameter takes, for one of the data's units."""
        index, kind = self._block.graph.index, parameter.kind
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
        target, sd, errors = self._ends[0], self._sd, self._block.equations.errors
        directed = np.array([edge.arrow == DIRECTED for edge in self._edges], dtype=bool)
        source = np.array([self._block.graph.index[edge.source] for edge in self._edges], dtype=int)
        is_variance, error_sd = errors.sources == errors.targets, np.empty(len(sd))
        error_sd[errors.targets[is_variance]] = np.sqrt(self._point[errors.columns[is_variance]].clip(1e-300))
        raw = change * sd[target] * np.where(directed, 1 / sd[source], sd[source])
        return raw, np.where(directed, change, raw / np.where(directed, 1, error_sd[target] * error_sd[source]))

    def _pattern_precisions(self) -> list[tuple[float, np.ndarray]]:
        """Each missing-value pattern's share of all the rows, and its precision, padded with zeros."""
        most, patterns = int(np.clip(_WORK // max(1, len(self._edges) * len(self._is_location)), 100, 1000)), []
        for count, observed in self._observations.information_patterns(most):
            at, precision = np.ix_(observed, observed), np.zeros_like(self._correlation)
            precision[at] = np.linalg.inv(self._correlation[at])
            patterns.append((count / self._problem.n, precision))
        return patterns


def _whitener(information: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """As columns, the combinations that have information, judged beside the `diagonal`, scaled to one unit each."""
    size = np.sqrt(diagonal.clip(1e-300))
    eigenvalues, vectors = np.linalg.eigh(information / size / size[:, None])
    kept = eigenvalues > 1e-10
    return vectors[:, kept] / np.sqrt(eigenvalues[kept]) / size[:, None]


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
            may_covary = not (ends & exact or (ends & latent and ends & indicators))
            if i < j and may_covary and not is_free(source, BIDIRECTED, target):
                edges.append(Parameter(source, BIDIRECTED, target, block=block.name))
            if has_arrows and not (source in indicators or target in barred or is_free(source, DIRECTED, target)):
                edges.append(Parameter(source, DIRECTED, target, block=block.name))
    products = block.products.keys()  # these can only be parents
    return [e for e in edges if e.target not in products and (e.arrow == DIRECTED or e.source not in products)]
