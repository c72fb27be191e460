"""Recipes for the hyperparameters U and alpha, and empirical Bayes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import networkx as nx
import numpy as np

from dmgpy.arguments import check_choice
from dmgpy.covariance import homogeneous
from dmgpy.covariance.districts import District, block, split
from dmgpy.covariance.matrices import diagonal, standardized
from dmgpy.covariance.targets import RIDGE, common_correlations, correlations_within, nearly_equal_groups
from dmgpy.errors import InputError, listing

SCALES = ("residual", "diagonal", "trace", "identity", "zero")
FAMILIES = ("alpha1", "alpha2", "star")
EMPIRICAL = "empirical"
LEAST_EXCESS, MOST_EXCESS = 1e-3, 1e4
"""Empirical Bayes searches c this far above the least value that gives a proper prior."""
GRID_SIZE = 8
LEAST_RESIDUAL_DF = 5


@dataclass(frozen=True)
class Hyperparameters:
    """U and alpha, in the order of the graph's vertices, with the c and tau that gave them."""

    scale: np.ndarray
    alpha: np.ndarray
    c: float
    tau: float
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Recipe:
    """U is tau times diag(`residual_variances`), diag(S), (tr(S) / m) I, I or 0.

    alpha_i is c, 2 n_i + c or, for `star`, n_i + c.
    `star` gives 2 n_i + c to the vertices in `shrink`: by default the quarter with most earlier neighbours. A tau or c
    of None is chosen by maximising the marginal likelihood.
    """

    scale: str
    tau: float | None
    family: str
    c: float | None
    shrink: tuple | None = None

    @staticmethod
    def parse(scale: str | None = None, alpha: str | None = None, shrink: Sequence | None = None) -> "Recipe":
        """Read `NAME[:TAU]` and `FAMILY:C`, where a number may be `empirical`; alpha may be that or `reference`."""
        if not (scale or alpha):
            return DefaultRecipe("residual", 1.0, "alpha2", 4.0)
        if alpha == "reference":
            if scale not in (None, "zero"):
                raise InputError(f"the reference prior has the scale zero, not {scale}", "Leave the scale out")
            scale, alpha = "zero", "alpha1:2"
        alpha = f"alpha2:{EMPIRICAL}" if alpha == EMPIRICAL else alpha or "alpha2:5"
        family, _, c = alpha.partition(":")
        if family not in FAMILIES or not c:
            remedy = "Give alpha1:C, alpha2:C or star:C with a number for C, or reference, or empirical"
            raise InputError(f"alpha is {alpha}", remedy)
        name, _, tau = (scale or ("diagonal:empirical" if c == EMPIRICAL else "diagonal")).partition(":")
        check_choice(name, SCALES, "scale")
        if name == "zero" and EMPIRICAL in (tau, c):
            cause = "empirical Bayes needs a marginal likelihood, and a prior with the scale zero is improper"
            raise InputError(cause, "Choose another scale")
        recipe = Recipe(name, _number(tau or "1", "scale"), family, _number(c, "alpha"), tuple(shrink or ()) or None)
        if recipe.tau == 0:
            raise InputError(f"the scale is {scale}", "Give a positive multiple, or the scale zero")
        return recipe

    @property
    def is_empirical(self) -> bool:
        return self.tau is None or self.c is None

    def searches(self, districts: Sequence[District], n: float) -> bool:
        """Whether tau or c depends on the data, so that data sets cannot be stacked."""
        return self.is_empirical

    @property
    def label(self) -> str:
        tau, c = (EMPIRICAL if value is None else f"{value:g}" for value in (self.tau, self.c))
        scale = self.scale if tau == "1" else f"{self.scale}:{tau}"
        return f"{scale}, {self.family}:{c}"

    def hyperparameters(self, districts: Sequence[District], scatter: np.ndarray, n: float) -> Hyperparameters:
        """For n rows with mean zero. Empirical Bayes needs a Hasse order."""
        variances = residual_variances(districts, scatter, n) if self.scale == "residual" else diagonal(scatter) / n
        common = {"trace": variances.mean(axis=-1, keepdims=True), "identity": 1, "zero": 0}
        base = np.broadcast_to(common.get(self.scale, variances), variances.shape)[..., None] * np.eye(
            scatter.shape[-1]
        )
        offsets = self._offsets(districts)
        if self.tau is not None and self.c is not None:
            return Hyperparameters(self.tau * base, offsets + self.c, self.c, self.tau)
        return self._maximize(districts, scatter, n, base, offsets)

    def _offsets(self, districts: Sequence[District]) -> np.ndarray:
        """alpha - c."""
        n_earlier = np.zeros(sum(map(len, districts)))
        places = {name: place for one in districts for name, place in zip(one.names, one.places, strict=True)}
        for district in districts:
            n_earlier[district.places] = district.n_earlier
        if self.family != "star":
            return 2 * n_earlier if self.family == "alpha2" else np.zeros_like(n_earlier)
        if unknown := [name for name in self.shrink or () if name not in places]:
            raise InputError(f"{listing(unknown)} cannot be shrunk", "Name variables of the graph")
        quarter = np.argsort(n_earlier, kind="stable")[3 * len(n_earlier) // 4 :]
        n_earlier[quarter if self.shrink is None else [places[name] for name in self.shrink]] *= 2
        return n_earlier

    def _maximize(
        self, districts: Sequence[District], scatter: np.ndarray, n: float, base: np.ndarray, offsets: np.ndarray
    ) -> Hyperparameters:
        """Search in log(c - least) and log(tau / c), since tau and c grow together where the data is near the prior."""
        from scipy.optimize import minimize

        least = 2 + max(float((one.n_earlier - offsets[one.places]).max()) for one in districts)
        if self.c is not None and self.c <= least:
            cause = f"empirical Bayes needs a marginal likelihood, and the prior is improper at c = {self.c:g}"
            raise InputError(cause, f"Give a c over {least:g}")
        free = np.array([self.c is None, self.tau is None])
        start = np.array([1.0, np.log(np.diag(scatter) / n / np.diag(base)).mean() - 1])
        bounds = np.array([np.log([LEAST_EXCESS, MOST_EXCESS]), start[1] + np.array([-30, 30])])[free]

        def values(point: np.ndarray) -> tuple[float, float]:
            c = least + math.exp(point[0]) if self.c is None else self.c
            return c, c * math.exp(point[-1]) if self.tau is None else self.tau

        def objective(point: np.ndarray) -> float:
            c, tau = values(point)
            return -_log_score(districts, scatter, n, tau * base, offsets + c)

        simplex = start[free] + np.eye(free.sum() + 1, free.sum())
        options = {"xatol": 1e-6, "fatol": 1e-6, "initial_simplex": simplex}
        point = minimize(objective, start[free], method="Nelder-Mead", bounds=bounds, options=options).x
        (c, tau), warnings = values(point), []
        if np.abs(point[:, None] - bounds).min() < 0.05:
            warnings.append(
                f"Empirical Bayes stopped at the edge of its range, with c = {c:.4g} and tau = {tau:.4g}: "
                "the marginal likelihood was still rising."
            )
        return Hyperparameters(tau * base, offsets + c, c, tau, warnings)


class DefaultRecipe(Recipe):
    """U = diag(`residual_variances`) with alpha2:4: one row's worth of each variance given its neighbours.

    So weak a prior would overfit where the rows are few for a vertex's regression on its k earlier neighbours. There
    U = w T with alpha2:(w + 4), which gives a target T the weight of w rows. w is the likeliest of a grid from 1 to
    min(k, n). T has the sample variances, and the correlations of `targets.py`.
    """

    @property
    def label(self) -> str:
        return "default"

    def searches(self, districts: Sequence[District], n: float) -> bool:
        return any(_has_few_rows(district, n) for district in districts)

    def hyperparameters(self, districts: Sequence[District], scatter: np.ndarray, n: float) -> Hyperparameters:
        if not self.searches(districts, n):
            return super().hyperparameters(districts, scatter, n)
        alone, alpha = split(nx.empty_graph(1)), self._offsets(districts) + 4
        correlations, units = standardized(scatter / n)
        groups = nearly_equal_groups(correlations, n)
        common = common_correlations(districts, correlations, n, groups)

        def log_bayes_factor(w: float) -> float:
            """Against independence: U holds the sample variances, whose likelihood just favours a large w."""
            variance = _log_score(alone, np.array([[n]]), n, np.array([[w]]), np.array([w + 4]))
            return _log_score(districts, scatter, n, w * common * units, alpha + w) - len(scatter) * variance

        most_parents = max(int(district.n_earlier.max()) for district in districts)
        best = max(np.geomspace(1, min(most_parents, n), GRID_SIZE).tolist(), key=log_bayes_factor)
        target = (common + correlations_within(groups, correlations, n)) * units
        return Hyperparameters(best * target, alpha + best, best + 4, best)


def _has_few_rows(district: District, n: float) -> bool:
    """Whether a vertex has over n / 2 earlier neighbours, or over n / 4 that are not joined to the best
    connected one.

    Neighbours that are all joined leave the vertex's variance unbiased. The others add their noise to it.
    """
    joined = (np.tril(district.adjacent) * (district.n_earlier + 1)).max(axis=1)
    return bool(district.n_earlier.max() > max(n / 2, 1) or (district.n_earlier - joined).max() > n / 4)


def residual_variances(districts: Sequence[District], scatter: np.ndarray, n: float) -> np.ndarray:
    """Each variable's variance given its neighbours, or given the closest of them if the rows are too few for that.

    A prior on this scale adds as little to a small residual as to a large one. `scatter` may be a stack.
    """
    shares = np.empty(scatter.shape[:-1])
    for district in districts:
        correlations = standardized(district.block(scatter))[0]
        share = 1 + RIDGE * n - np.square(correlations * district.adjacent).max(axis=-1)
        for _, twins in district.twin_classes:
            family = np.flatnonzero(district.closed[twins[0]])
            if (df := n - len(family) + 1) >= max(LEAST_RESIDUAL_DF, n / 4):
                precision = np.linalg.inv(block(correlations, family, family) + RIDGE * n * np.eye(len(family)))
                share[..., twins] = n / df / diagonal(precision)[..., np.searchsorted(family, twins)]
        shares[..., district.places] = np.minimum(share, 1)
    return shares * diagonal(scatter) / n


def _log_score(
    districts: Sequence[District], scatter: np.ndarray, n: float, scale: np.ndarray, alpha: np.ndarray
) -> float:
    """The log marginal likelihood, up to a constant, of each vertex's regression on its earlier neighbours.

    Under a Hasse order, that is the graph's.
    """
    scales, alphas = np.array([scale, scale + scatter]), np.array([alpha, alpha + n])
    try:
        logs = [homogeneous.log_normalizer(one, one.block(scales), alphas[:, one.places]) for one in districts]
    except np.linalg.LinAlgError:  # U is lost in the rounding of a singular scatter
        return -1e300
    return float(np.diff(logs).sum())


def _number(text: str, what: str) -> float | None:
    if text == EMPIRICAL:
        return None
    try:
        if 0 <= (value := float(text)) <= 1e100:
            return value
    except ValueError:
        pass
    raise InputError(f"the number in the {what} is {text}", f"Give a number from 0 to 1e100, or {EMPIRICAL}")
