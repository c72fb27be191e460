"""Modes and maximum likelihood: the maximum of -tr(Sigma^-1 U) - sum divisor_i log D_i on a district."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from dmgpy.arguments import checked
from dmgpy.covariance import homogeneous
from dmgpy.covariance.districts import District, join, split
from dmgpy.covariance.estimators import loss
from dmgpy.covariance.matrices import as_symmetric, inverse, is_positive_definite, standardized
from dmgpy.errors import InputError, listing
from dmgpy.results import Result, plain
from dmgpy.tables import Table, fixed, number

TOLERANCE = 1e-10
"""On the change of any entry, in standard units, over one round."""
SAME_MAXIMUM = 0.01
"""An ascent has met a known maximum once no entry is further from it than this share of its least residual variance."""
ROUND, MOST_ROUNDS, MOST_WORK = 5, 4000, 2e11
MOST_RESTARTS = 1000
MOST_ERRORS = 3000
"""The most parameters that get standard errors, which take the inverse of a matrix of that size."""


@dataclass(frozen=True, repr=False, eq=False)
class MaximumLikelihood(Result):
    """The maximum likelihood estimate of a covariance graph model.

    Attributes
    ----------
    covariance : ndarray
        The estimate of Sigma.
    deviance_per_row : float or None
        tr(Sigma^-1 S) - log|Sigma^-1 S| - m, for m variables. None if S is singular.
    df : int
        The number of missing edges.
    variables : list
        The graph's vertices, in the order of the matrix.
    warnings : list of str
        Reasons to doubt the result.
    """

    covariance: np.ndarray
    deviance_per_row: float | None
    df: int
    variables: list
    warnings: list[str] = field(default_factory=list)

    def facts(self) -> dict[str, str]:
        if self.deviance_per_row is None:
            return {}
        return {"Deviance": f"{fixed(self.deviance_per_row, 4)} for each row, on {self.df:,} df"}

    def tables(self, in_full: bool = False) -> list[Table]:
        names, entries = self.variables, np.argwhere(np.triu(self.covariance))
        rows = [[f"{names[i]} <-> {names[j]}", number(self.covariance[i, j])] for i, j in entries]
        return [Table("Maximum likelihood estimates", ["", "estimate"], rows)]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self) | {"variables": list(map(str, self.variables))})


@checked
def maximum_likelihood(
    graph: nx.Graph, sample_covariance: object, *, restarts: int | None = None, seed: int = 0
) -> MaximumLikelihood:
    """The maximum likelihood estimate of Sigma on any graph.

    It is exact on homogeneous districts. Elsewhere it is the best of iterative conditional fitting from several starts.

    Parameters
    ----------
    graph : networkx.Graph
        The covariances that may differ from zero.
    sample_covariance : array_like
        S, with its rows in the order of the graph's vertices. A DataFrame is matched by its labels.
    restarts : int, optional
        Random starts beside the diagonal one: by default 20, and fewer in districts of over 58 variables.
    seed : int
        The seed of those starts.

    Returns
    -------
    MaximumLikelihood

    References
    ----------
    Chaudhuri, Drton and Richardson (2007), "Estimation of a covariance matrix with zeros", Biometrika.
    """
    names = list(graph)
    sample, districts = as_symmetric(sample_covariance, names, "the sample covariance matrix"), split(graph)
    for district in districts:
        if not is_positive_definite(district.block(sample)):
            cause = f"maximum likelihood needs a positive definite sample covariance on {listing(district.names)}"
            raise InputError(cause, "Use more rows than variables and no collinear columns, or a Bayes estimator")
    found = [maximize(one, one.block(sample), np.ones(len(one)), restarts, seed) for one in districts]
    covariance, deviance = join(districts, [matrix for matrix, _ in found]), None
    if is_positive_definite(sample):
        deviance = max(float(loss("stein", sample, covariance)), 0.0)
    df = math.comb(len(names), 2) - sum(int(district.n_later.sum()) for district in districts)
    return MaximumLikelihood(
        covariance, deviance, df, names, [warning for _, warnings in found for warning in warnings]
    )


def standard_errors(district: District, covariance: np.ndarray, n: float) -> np.ndarray:
    """Those of maximum likelihood, from the information (n / 2) tr(Omega dSigma Omega dSigma); NaN if too many."""
    rows, columns = district.entries
    if len(rows) > MOST_ERRORS:
        return np.full_like(covariance, np.nan)
    precision, counts = inverse(covariance), np.where(rows == columns, 0.5, 1.0)
    first, second = precision[rows], precision[columns]
    information = (first[:, rows] * second[:, columns] + first[:, columns] * second[:, rows]) * np.outer(counts, counts)
    if not is_positive_definite(information):
        return np.full_like(covariance, np.nan)
    return district.matrix(np.sqrt(np.diag(inverse(information)) / n))


def maximize(
    district: District, scale: np.ndarray, divisors: np.ndarray, restarts: int | None = None, seed: int = 0
) -> tuple[np.ndarray, list[str]]:
    """The best matrix found, and warnings. The divisors must be equal unless the order is an elimination order."""
    if restarts is not None and not 0 <= restarts <= MOST_RESTARTS:
        raise InputError(f"the number of restarts is {restarts}", f"Give from 0 to {MOST_RESTARTS:,}")
    if district.is_hasse:
        return homogeneous.mode(district, scale, divisors), []
    unit, units = standardized(scale / divisors.mean())
    divisors, rng = divisors / divisors.mean(), np.random.default_rng(seed)
    restarts = min(20, 4_000_000 // len(district) ** 3) if restarts is None else restarts
    step, cost = _step(district, unit, divisors)
    rounds = int(np.clip(MOST_WORK / (ROUND * cost * (1 + restarts)), 20, MOST_ROUNDS))
    starts = [np.eye(len(district)), *(_random_start(district, rng) for _ in range(restarts))]
    matrices, changes = zip(*_distinct_ascents(step, starts, rounds), strict=True)
    values = np.array([objective(matrix, unit, divisors) for matrix in matrices])
    if not np.isfinite(values.max()):
        cause = f"the covariance matrix of {listing(district.names)} became singular in floating point"
        raise InputError(cause, "Drop a column that is nearly a combination of others")
    near = 1e-7 * (1 + abs(values.max()))
    best, warnings = min(np.flatnonzero(values > values.max() - near), key=lambda k: changes[k] > TOLERANCE), []
    if changes[best] > 1e-6:
        warnings.append(
            f"The search for the maximum on {listing(district.names)} stopped while correlations were still "
            f"moving by {changes[best] / ROUND:.1g} a cycle."
        )
    if ((values < values.max() - near) & (np.array(changes) <= TOLERANCE)).any():
        warnings.append(
            f"There are several local maxima on {listing(district.names)}, a sign of a poor fit or of few rows. "
            f"This is the highest from {len(starts)} starts."
        )
    return matrices[best] * units, warnings


def _step(
    district: District, scale: np.ndarray, divisors: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    """A round of uphill cycles, and the cost of one. Gibbs sweeps without noise are cheaper, where they are valid."""
    size, n_edges = len(district), district.n_later.sum()
    if not district.is_elimination:
        from dmgpy.covariance.conditional_fitting import fit_conditionally  # loads numba

        cost = 4 * size**3 + size * np.sum(district.degrees**2) // 2
        return lambda matrix: fit_conditionally(district, scale, matrix, ROUND), cost
    from dmgpy.covariance.sweeps import Sweeps  # loads numba

    sweeps = Sweeps(district)
    noiseless = np.zeros((ROUND, n_edges)), np.tile(divisors, (ROUND, 1)), np.arange(ROUND) == ROUND - 1
    cost = 3 * size * (size + n_edges) + np.sum(district.n_later**3) + size**3 // 50
    return lambda matrix: district.matrix(sweeps.run(scale, sweeps.factorize(matrix), *noiseless)[0]), cost


def _distinct_ascents(
    step: Callable[[np.ndarray], np.ndarray], starts: list[np.ndarray], rounds: int
) -> Iterator[tuple[np.ndarray, float]]:
    """The last matrix and last change of each ascent that meets no earlier maximum. NaN if the ascent broke down."""
    maxima: list[tuple[np.ndarray, float]] = []
    for matrix in starts:
        change, known = math.inf, False
        for _ in range(rounds):
            try:
                with np.errstate(invalid="ignore"):
                    matrix, before = step(matrix), matrix
            except (np.linalg.LinAlgError, InputError):
                matrix, change = np.full_like(matrix, np.nan), math.inf
                break
            known = any(np.abs(matrix - maximum).max() < radius for maximum, radius in maxima)
            if known:
                break
            change = float(np.abs(matrix - before).max())
            if change <= TOLERANCE or math.isnan(change):
                break
        if not known:
            yield matrix, change
            if change <= TOLERANCE and len(starts) > 1 and is_positive_definite(matrix):
                maxima.append((matrix, SAME_MAXIMUM / inverse(matrix).diagonal().max()))


def _random_start(district: District, rng: np.random.Generator) -> np.ndarray:
    edges = district.matrix(rng.uniform(-1, 1, len(district.entries[0]))) * district.adjacent
    return np.eye(len(district)) - 0.95 * edges / np.linalg.eigvalsh(edges)[0]


def objective(matrix: np.ndarray, scale: np.ndarray, divisors: np.ndarray) -> float:
    """-tr(Sigma^-1 U) - sum divisor_i log D_i; minus infinity unless Sigma is positive definite."""
    if not is_positive_definite(matrix):
        return -math.inf
    return float(-np.sum(inverse(matrix) * scale) - 2 * divisors @ np.log(np.diag(np.linalg.cholesky(matrix))))
