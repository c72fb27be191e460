"""Khare and Rajaratnam's Wishart distribution for covariance graphs, with a shape for each vertex."""

import copy
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import networkx as nx
import numpy as np

from dmgpy.arguments import check_choice, checked
from dmgpy.covariance import homogeneous
from dmgpy.covariance.districts import District, join, split
from dmgpy.covariance.estimators import AVERAGES, MODES, check_estimable, exact_average
from dmgpy.covariance.matrices import as_floats, as_symmetric, is_positive_definite
from dmgpy.covariance.maxima import maximize, objective
from dmgpy.covariance.normalizer import Effort, LogConstant, Seed, check_proper, generator, log_product, shape_shortfall
from dmgpy.covariance.orders import decomposable_order
from dmgpy.covariance.sampler import DistrictSampler, WishartSampler
from dmgpy.errors import InputError, listing
from dmgpy.graphs import classes

Part = tuple[District, np.ndarray, np.ndarray]


class CovarianceWishart:
    """The distribution pi(U, alpha) of a covariance matrix that is zero at the missing edges of a decomposable graph.

    Put the vertices in an elimination order and write Sigma = L D L'. The density of (L, D) is

        exp(-tr(Sigma^-1 U) / 2) prod D_i^(-alpha_i / 2) / z(U, alpha).

    Every matrix and vector, given or returned, is in the order of the graph's vertices. The closed forms need a
    homogeneous graph in a Hasse order. The distribution may be improper, as a prior often is; whatever needs it to be
    proper raises InputError.

    With n_i earlier neighbours, it is proper if U is positive definite on each district and every alpha_i > n_i + 2,
    and has a mean if every alpha_i > n_i + 4. On a homogeneous graph, a diagonal U with alpha_i = 2 n_i + c has the
    mean U / (c - 4).

    Parameters
    ----------
    graph : networkx.Graph
        A decomposable graph, whose edges are the covariances that may differ from zero.
    scale : array_like
        U, a symmetric matrix. A DataFrame is matched by its labels.
    alpha : float or array_like
        The shape: one number, or one for each vertex.
    order : sequence, optional
        The elimination order, on which the distribution depends. By default one is found.

    References
    ----------
    Khare and Rajaratnam (2011), "Wishart distributions for decomposable covariance graph models", Annals of Statistics.
    """

    @checked
    def __init__(self, graph: nx.Graph, scale: object, alpha: object, order: Sequence[Any] | None = None) -> None:
        self.graph, self.order = graph, decomposable_order(graph, order)
        self.districts = split(graph, self.order)
        self.scale = self._matrix(scale, "the scale matrix U")
        shapes = as_floats(alpha, "alpha")
        self.alpha = np.full(len(graph), shapes) if shapes.ndim == 0 else shapes.copy()
        if self.alpha.shape != (len(graph),) or not np.isfinite(self.alpha).all():
            raise InputError("alpha does not match the graph", "Give one finite number, or one for each vertex")

    @classmethod
    @checked
    def g_inverse_wishart(cls, graph: nx.Graph, a: float, scale: object) -> Self:
        """The member with density |Sigma|^(-a/2) exp(-tr(Sigma^-1 U) / 2) in Sigma. It has alpha_i = a - 2 c_i."""
        distribution = cls(graph, scale, a)
        for district in distribution.districts:
            distribution.alpha[district.places] -= 2 * district.n_later
        return distribution

    @property
    def has_closed_forms(self) -> bool:
        return all(district.is_hasse for district in self.districts)

    @property
    def is_proper(self) -> bool:
        """Whether U is positive definite and each alpha_i > n_i + 2. That suffices, and a Hasse order needs it."""
        return all(is_positive_definite(u) and shape_shortfall(one, alpha).max() < 0 for one, u, alpha in self.parts())

    def parts(self) -> Iterator[Part]:
        """Each district with its U and alpha. The districts are independent."""
        return ((one, one.block(self.scale), self.alpha[one.places]) for one in self.districts)

    @checked
    def update(self, scatter: object, n: float) -> Self:
        """The posterior pi(U + Y'Y, alpha + n), given the scatter matrix Y'Y of n rows with mean zero."""
        if not 0 <= n < math.inf:
            raise InputError(f"n is {n}", "Give the number of rows behind the scatter matrix")
        return self._with(self.scale + self._matrix(scatter, "the scatter matrix"), self.alpha + n)

    @checked
    def log_normalizer(
        self, *, n_samples: int | None = None, target_error: float = 0.01, monte_carlo: bool = False, seed: Seed = None
    ) -> LogConstant:
        """log z(U, alpha). The options are those of `dmgpy.covariance.log_normalizer`."""
        return log_product(list(self.parts()), Effort(n_samples, target_error, monte_carlo), seed)

    @checked
    def log_marginal_likelihood(
        self, scatter: object, n: float, *, target_error: float = 0.01, seed: Seed = None
    ) -> LogConstant:
        """log p(Y) = log z(U + Y'Y, alpha + n) - log z(U, alpha) - (n m / 2) log(2 pi), under this prior."""
        for part in self.parts():
            check_proper(*part, "there is no marginal likelihood, as the prior")
        rng, each = generator(seed), target_error / math.sqrt(2)
        after = self.update(scatter, n).log_normalizer(target_error=each, seed=rng)
        before = self.log_normalizer(target_error=each, seed=rng)
        return after - before - LogConstant(n * len(self.graph) / 2 * homogeneous.LOG_2PI)

    def log_kernel(self, covariance: object) -> float:
        """log z plus the log density of Sigma's free entries: -(tr(Sigma^-1 U) + sum (alpha_i + 2 c_i) log D_i) / 2."""
        matrix = self._matrix(covariance, "the covariance matrix")
        if matrix[~join(self.districts, [district.closed for district in self.districts])].any():
            return -math.inf
        return (
            sum(objective(one.block(matrix), scale, alpha + 2 * one.n_later) for one, scale, alpha in self.parts()) / 2
        )

    def mean(self) -> np.ndarray:
        """E[Sigma]."""
        return self.estimate("mean")

    def mean_precision(self) -> np.ndarray:
        """E[Sigma^-1]."""
        return join(self.districts, [homogeneous.mean_precision(*part) for part in self._exact_parts()])

    def mean_log_determinant(self) -> float:
        """E log|Sigma|."""
        return sum(float(homogeneous.mean_log_determinant(*part)) for part in self._exact_parts())

    @checked
    def estimate(self, estimator: str = "mean") -> np.ndarray:
        """`mean`, `precision` (E[Sigma^-1]^-1) or `stein` in closed form; or `mode` or `mode-ld`, on any graph."""
        check_choice(estimator, AVERAGES | MODES, "estimator")
        if estimator in MODES:
            return self.search_mode(estimator)[0]
        return join(self.districts, [exact_average(*part, estimator) for part in self._exact_parts(estimator)])

    def search_mode(self, estimator: str, restarts: int | None = None) -> tuple[np.ndarray, list[str]]:
        """The mode of Sigma's density or, for `mode-ld`, of (L, D)'s; and warnings from the search."""
        found = []
        for district, scale, alpha in self.parts():
            check_proper(district, scale, alpha, "the distribution")
            divisors = alpha + 2 * district.n_later if estimator == "mode" else alpha
            found.append(maximize(district, scale, divisors, restarts))
        return join(self.districts, [mode for mode, _ in found]), [text for _, texts in found for text in texts]

    def laplace_transform(self, theta: object) -> float:
        """E exp(-tr(Theta Sigma^-1)) = z(U + 2 Theta, alpha) / z(U, alpha); infinite unless U + 2 Theta is positive."""
        before = log_product(self._exact_parts(), Effort(), 0)
        tilted = self._with(self.scale + 2 * self._matrix(theta, "Theta"), self.alpha)
        return _exp((tilted.log_normalizer() - before).value) if tilted.is_proper else math.inf

    @checked
    def regression_laplace_transform(self, vertex: Hashable, rate: float, weights: Mapping[Hashable, float]) -> float:
        """E exp(-rate D - w' beta) for the regression of a vertex on its earlier neighbours, which key `weights`."""
        for district, scale, alpha in self._exact_parts():
            if vertex in district.names:
                number = district.names.index(vertex)
                parents = [district.names[k] for k in np.flatnonzero(district.adjacent[number, :number])]
                if unknown := [name for name in weights if name not in parents]:
                    cause = f"{listing(unknown)} is not an earlier neighbour of {vertex}"
                    raise InputError(cause, f"Give weights for these alone: {listing(parents) or 'none'}")
                vector = np.array([weights.get(name, 0.0) for name in district.names])
                return _exp(homogeneous.log_regression_transform(district, scale, alpha, number, rate, vector))
        raise InputError(f"the graph has no vertex {vertex}", f"Choose one of {listing(self.graph)}")

    def sampler(self, gibbs: bool = False) -> WishartSampler:
        """A sampler for `run_chains`. `gibbs` asks for the block Gibbs sampler even where there are exact draws."""
        for part in self.parts():
            check_proper(*part, "the distribution")
        return WishartSampler([DistrictSampler(*part, gibbs) for part in self.parts()])

    @checked
    def sample(self, n_draws: int, seed: Seed = None, *, gibbs: bool = False) -> np.ndarray:
        """A stack of draws of Sigma: independent if there are closed forms, and else one chain after its warm-up."""
        if n_draws < 1:
            raise InputError(f"the number of draws is {n_draws}", "Give 1 or more")
        rng, samplers = generator(seed), self.sampler(gibbs).districts
        return join(self.districts, [sampler.district.matrix(sampler.sample(n_draws, rng)) for sampler in samplers])

    def _matrix(self, values: object, what: str) -> np.ndarray:
        return as_symmetric(values, list(self.graph), what)

    def _with(self, scale: np.ndarray, alpha: np.ndarray) -> Self:
        other = copy.copy(self)
        other.scale, other.alpha = scale, alpha
        return other

    def _exact_parts(self, estimator: str = "") -> list[Part]:
        if not self.has_closed_forms:
            raise no_closed_form(self.graph, "this", "Average over draws, from `sample` or `dmgpy.covariance.fit`")
        parts = list(self.parts())
        for part in parts:
            check_estimable(*part, estimator, "the distribution")
        return parts


def no_closed_form(graph: nx.Graph, what: str, remedy: str) -> InputError:
    if path := classes.induced_path(graph):
        cause = f"{what} needs a homogeneous graph, and {' <-> '.join(map(str, path))} is a path with no chord"
        return InputError(cause, remedy)
    return InputError(f"{what} needs a Hasse order, in which hubs come last", "Give no order and one will be found")


def _exp(value: float) -> float:
    return math.exp(value) if value < 709 else math.inf
