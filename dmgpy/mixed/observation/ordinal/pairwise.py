"""The posterior predictive check of a model with ordinal variables, on each pair of its variables.

A table is reduced to the products of its features: a 0/1 column for each level of an ordinal variable, each continuous
variable, and a 1. Missing values are imputed anew at each draw (Gelman and others, 2005), which keeps the check valid
when whether a value is missing depends on other values.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, owens_t

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.fit_check import Deviance, Discrepancy, FitCheck, ScoreResiduals, share_error
from dmgpy.mixed.observation.gaussian.likelihood import correlations
from dmgpy.mixed.observation.ordinal.densities import PropagatedDensities
from dmgpy.mixed.observation.ordinal.underlying import UnderlyingDeviance, calibrated, ordinal_margin
from dmgpy.mixed.observation.prediction.conditionals import SWEEPS, hidden_draws

_ROWS_AT_ONCE = 5000
_FAR = 8.0
_MOST_CORRELATION = 0.99
_SHAPE_DRAWS = 50
"""They add at most 2 / 50 to the variance of the data's products."""


def work_per_draw(block: Block, moments: Moments, rows: np.ndarray) -> float:
    (n, p), pairs, n_incomplete = rows.shape, Pairs(block, moments), np.isnan(rows).any(axis=1).sum()
    return (n + SWEEPS * n_incomplete) * p + n * pairs.width**2 / 1000 + 32 * pairs.n_corners + 20_000


class PairwiseCheck(FitCheck):
    """Under each draw, the data and a replicate each have a discrepancy for each pair, and an error E: the pair's
    estimated correlation (polychoric, polyserial or Pearson's) less the implied one.

    "ppp_tables" sums the discrepancies. "ppp" is of tr((R^-1 E)^2), with R the implied correlations: a wrong graph
    shows in this sooner than in the tables, most of whose cells test only normality.

    Weighted rows make weighted tables. Their replicate is a simple random sample, as large as their total weight.
    """

    def __init__(
        self,
        block: Block,
        moments: Moments,
        rows: np.ndarray,
        weights: np.ndarray | None,
        draws: np.ndarray,
        centre: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(block, moments, centre)
        pairs, p, incomplete = Pairs(block, moments), rows.shape[1], np.isnan(rows).any(axis=1)
        n = round(moments.total_weight)
        weights = np.ones(n) if weights is None else weights * n / moments.total_weight
        self._n, self._weights = n, weights
        complete = pairs.products(rows[~incomplete], weights[~incomplete])
        shape = _effect_of_shape(block, pairs, rows, weights, draws, rng)
        imputed = (table for batch in hidden_draws(block, draws, rows[incomplete], rng) for table in batch)
        figures, distances, sums, average = [], [], [], np.zeros_like(complete)
        for mean, covariance, cuts in _distributions(block, draws):
            filled = pairs.products(_cut(next(imputed)[:, :p], cuts), weights[incomplete]) if incomplete.any() else 0
            seen = pairs.without(complete + filled, shape)
            sd, correlation = np.sqrt(covariance.diagonal()), correlations(covariance)
            root, replicate = np.linalg.cholesky(correlation) * sd[:, None], np.zeros_like(complete)
            for size in np.diff([*range(0, n, _ROWS_AT_ONCE), n]):
                replicate += pairs.products(_cut((root @ rng.standard_normal((p, size))).T + mean, cuts))
            implied = correlation[pairs.first, pairs.second]
            discrepancies, errors = zip(*(pairs.compare(table, implied) for table in (seen, replicate)), strict=True)
            estimates = map(pairs.refine, (seen, replicate), implied + np.array(errors))
            figures.append([*discrepancies, implied, errors[1], *estimates])
            sums.append(np.array([[seen[-1], replicate[-1]], [seen.diagonal(), replicate.diagonal()]]))
            weighted = np.linalg.solve(correlation, _symmetric(np.array(errors), p))
            distances.append((weighted * weighted.mT).sum(axis=(1, 2)))
            average += seen / len(draws)
        by_figure = np.moveaxis(np.array(figures), 1, 0)
        self._observed, self._replicated, self._implied, self._replicate_errors = by_figure[:4]
        self._estimates, self._sums = by_figure[4:], np.moveaxis(np.array(sums), 0, 2)
        self._pairs, self._rows, self._draws, self._rng = pairs, rows, draws, rng
        self._distances, self._estimate = np.array(distances).T, self._implied.mean(axis=0)
        for _ in range(40):  # Fisher scoring
            step = pairs.compare(average, self._estimate)[1]
            self._estimate = (self._estimate + step.clip(-0.2, 0.2)).clip(-0.999, 0.999)
            if np.abs(step).max(initial=0) < 1e-5:
                break

    def discrepancies(self) -> dict[str, Discrepancy]:
        if len(self.block.observed) < 2:
            raise Unavailable("the model has no pair of columns")
        observed, replicated = (values[:, self.shown].sum(axis=1) for values in (self._observed, self._replicated))
        return {
            "ppp": Discrepancy(self._distances[0], self._distances[1], is_paired=True),
            "ppp_tables": Discrepancy(observed, replicated, is_paired=True),
        }

    def deviance(self, covariates: set[str]) -> Deviance:
        """That of the underlying variables, calibrated by the replicates."""
        n, p, present = self._n, self._rows.shape[1], (~np.isnan(self._rows)).astype(float)
        errors = np.array([_symmetric((each - self._implied) * self.shown, p) for each in self._estimates])
        shares = present.T * self._weights @ present / n
        deviance = UnderlyingDeviance(_symmetric(self._implied, p) + np.eye(p), errors, shares)
        observed, replicated = n * deviance.of_draws(*np.stack(list(self._margins()), axis=-1))
        n_moments = len(self.pairs) + self._pairs.n_margins
        by_draw = calibrated(observed, replicated, n_moments)
        baseline, baseline_df = deviance.of_baseline(self.baseline_sets(covariates), self.ends, n)
        return Deviance(
            by_draw=by_draw,
            at_centre=float(by_draw.mean() - self._effective_parameters()),
            n_moments=n_moments,
            baseline=baseline,
            baseline_df=baseline_df,
            excess_variance=max(float(replicated.var()) - 2 * n_moments, 0.0),
        )

    def _margins(self) -> Iterator[np.ndarray]:
        """Each variable's, as `ordinal_margin` gives them."""
        n, cuts = self._n, self.block.cuts(self._draws)
        moments = [(mean, np.sqrt(v.diagonal())) for mean, v, _ in _distributions(self.block, self._draws)]
        for j, (mean, sd) in enumerate(np.transpose(moments)):
            means, squares = self._sums[..., self._pairs.features(j)] / n
            if j in cuts:
                yield ordinal_margin(means, (cuts[j][:, 1:-1] - mean[:, None]) / sd[:, None], n)
                continue
            location = self.moments.mean[j] + self.moments.sd[j] * means[..., 0]
            scale = self.moments.sd[j] * np.sqrt(squares - means**2)[..., 0]
            yield np.array([(location - mean) / sd, scale / sd, np.zeros_like(scale)])

    def _effective_parameters(self) -> float:
        """Spiegelhalter's pD, from the likelihood itself. Only a stated prior calls for it, so it is NaN with none.

        Loadings on ordinal items have long tails, so it is taken at the draws' medians where those fit better.
        """
        if not any(parameter.prior for parameter in self.block.table):
            return math.nan
        densities = PropagatedDensities(self.block, self.moments, self._rows)
        points = np.vstack([self.centre, np.median(self._draws, axis=0), self._draws])
        logliks = np.sum([self._weights[at] @ logs for at, logs in densities.by_row(points, self._rng)], axis=0)
        return 2 * float(np.fmax(*logliks[:2]) - logliks[2:].mean())

    def residual_correlations(self) -> np.ndarray:
        return (self._estimate - self._implied)[:, self.shown]

    def pair_checks(self, inflation: float) -> pd.DataFrame:
        observed, replicated = self._observed[:, self.shown], inflation * self._replicated[:, self.shown]
        exceeds = (replicated >= observed).astype(float)
        figures = {"ppp": exceeds.mean(axis=0), "mcse": share_error(exceeds)}
        figures |= {"discrepancy": observed.mean(axis=0), "replicated": replicated.mean(axis=0)}
        return pd.DataFrame(figures, self.pairs)

    def score_residuals(self) -> ScoreResiduals:
        p = len(self.block.observed)
        implied = correlations(self.block.equations.covariance(self.centre[None])[0, :p, :p])[np.triu_indices(p, 1)]
        matrices = _symmetric(np.vstack([self._estimate - implied, self._replicate_errors]), p)
        return ScoreResiduals(np.zeros(p), matrices[0], matrices[1:])


def _effect_of_shape(
    block: Block, pairs: "Pairs", rows: np.ndarray, weights: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """What the features' products owe to covariates that are not Gaussian, as dummies and products never are.

    The model holds given the covariates, whatever their distribution, but a polyserial correlation takes them to be
    Gaussian. So this is the mean difference between tables that are simulated given the data's covariates, and given
    Gaussian ones with just their means and covariances.
    """
    names = block.exogenous.union(block.products, *map(block.graph.parents, block.products))
    (n, p), ordinal = rows.shape, block.cuts(draws[:1])
    given = [j for j, name in enumerate(block.observed) if name in names and j not in ordinal]
    effect = np.zeros((pairs.width, pairs.width))
    if not given:
        return effect
    seen = rows[:, given]
    if (lacking := np.isnan(seen).any(axis=1)).any():
        seen[lacking] = next(iter(hidden_draws(block, draws[:1], rows[lacking], rng)))[0][:, given]
    centre, roots = np.average(seen, axis=0, weights=weights), np.sqrt(weights)[:, None]
    scatter_root = np.linalg.qr(roots * (seen - centre), mode="r")
    for mean, covariance, cuts in _distributions(block, draws[np.linspace(0, len(draws) - 1, _SHAPE_DRAWS, dtype=int)]):
        sd, correlation = np.sqrt(covariance.diagonal()), correlations(covariance)
        slopes = np.linalg.solve(correlation[np.ix_(given, given)], correlation[given]) * sd / sd[given, None]
        table = rng.standard_normal((n, p)) @ np.linalg.cholesky(correlation).T * sd + mean
        errors, normals = table - table[:, given] @ slopes, rng.standard_normal(seen.shape)
        normals -= np.average(normals, axis=0, weights=weights)
        gaussian = np.linalg.qr(roots * normals)[0] / roots @ scatter_root + centre
        actual, ideal = (pairs.products(_cut(errors + x @ slopes, cuts), weights) for x in (seen, gaussian))
        effect += (actual - ideal) / _SHAPE_DRAWS
    return effect


def _symmetric(values: np.ndarray, p: int) -> np.ndarray:
    """A matrix with a zero diagonal for each row of values by pair."""
    matrices = np.zeros((len(values), p, p))
    matrices[:, *np.triu_indices(p, 1)] = values
    return matrices + matrices.mT


def _distributions(block: Block, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]]:
    """Each draw's mean, covariance and thresholds."""
    for batch in block.equations.batches(draws):
        cuts = block.cuts(batch)
        for d, (mean, covariance) in enumerate(zip(*block.observed_moments(batch), strict=True)):
            yield mean, covariance, {j: bounds[d, 1:-1] for j, bounds in cuts.items()}


def _cut(table: np.ndarray, cuts: dict[int, np.ndarray]) -> np.ndarray:
    for j, thresholds in cuts.items():
        table[:, j] = (table[:, j] > thresholds[:, None]).sum(axis=0)
    return table


class Pairs:
    """The pairs of a block's observed variables."""

    def __init__(self, block: Block, moments: Moments) -> None:
        self._moments, observed = moments, block.observed
        self._sizes = 1 + np.bincount(block.equations.thresholds.targets, minlength=len(observed))
        self._starts = np.cumsum(self._sizes) - self._sizes
        self.width = int(self._sizes.sum()) + 1
        self._variable = np.repeat(np.arange(len(observed)), self._sizes)
        self._level = np.arange(self.width - 1) - self._starts[self._variable]
        self.first, self.second = np.triu_indices(len(observed), 1)
        shapes = np.column_stack([self._sizes[self.first], self._sizes[self.second]])
        tables = (shapes > 1).all(axis=1)
        self._tables = [np.flatnonzero((shapes == shape).all(axis=1)) for shape in np.unique(shapes[tables], axis=0)]
        self.n_corners = int((shapes[tables] - 1).prod(axis=1).sum())
        self.n_margins = int(np.where(self._sizes > 1, self._sizes - 1, 2).sum())
        """The thresholds, and the continuous variables' means and variances."""

    def features(self, j: int) -> slice:
        return slice(self._starts[j], self._starts[j] + self._sizes[j])

    def products(self, table: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The sums of products of the features of some complete rows."""
        total, continuous = np.zeros((self.width, self.width)), np.flatnonzero(self._sizes == 1)
        mean, sd = self._moments.mean[continuous, None], self._moments.sd[continuous, None]
        for first in range(0, len(table), _ROWS_AT_ONCE):
            columns = table[first : first + _ROWS_AT_ONCE].T
            features = np.ones((self.width, columns.shape[1]), np.float32)
            features[:-1] = columns.astype(np.float32)[self._variable] == self._level[:, None].astype(np.float32)
            features[self._starts[continuous]] = (columns[continuous] - mean) / sd
            if weights is not None:
                features *= np.sqrt(weights[first : first + _ROWS_AT_ONCE], dtype=np.float32)
            total += features @ features.T
        return total

    def without(self, products: np.ndarray, effect: np.ndarray) -> np.ndarray:
        """The products less an effect on those of the ordinal variables' levels. No count falls below 0."""
        is_level = np.append(self._sizes[self._variable] > 1, False)
        is_count = np.append(is_level[:-1], True)
        rest = products - effect * (is_level | is_level[:, None])
        return np.where(is_count & is_count[:, None], rest.clip(0), rest)

    def refine(self, products: np.ndarray, rho: np.ndarray) -> np.ndarray:
        """Each pair's correlation after one more step of Fisher scoring. A table with an empty cell may have its
        maximum at 1, and a fixed number of steps keeps clear of that, in the data and in a replicate alike."""
        rho = rho.clip(-_MOST_CORRELATION, _MOST_CORRELATION)
        return (rho + self.compare(products, rho)[1].clip(-0.2, 0.2)).clip(-1, 1)

    def compare(self, products: np.ndarray, rho: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's discrepancy from the correlation rho, and the step from rho toward the pair's estimate.

        Two ordinal variables have G^2 = 2 sum n_ab log(n_ab / (n pi_ab)), with pi from the bivariate normal at the
        table's margins. Other pairs have n (z(r) - z(r*))^2, with Fisher's z, r the correlation of their levels'
        numbers, and r* = rho sum_t phi(t) / sd its expectation.
        """
        n, shares = products[-1, -1], products[-1, :-1] / products[-1, -1]
        is_level = self._sizes[self._variable] > 1
        below = np.cumsum(shares * is_level)
        below -= (below - shares * is_level)[self._starts][self._variable]
        thresholds = ndtri(below.clip(1e-15, 1 - 1e-15)).clip(-_FAR, _FAR)

        weights = np.zeros((self.width - 1, len(self._sizes)))
        weights[np.arange(self.width - 1), self._variable] = np.where(is_level, self._level, 1)
        covariance = weights.T @ (products[:-1, :-1] / n - np.outer(shares, shares)) @ weights
        sd = np.sqrt(covariance.diagonal().clip(1e-12))
        attenuation = np.add.reduceat(np.exp(-(thresholds**2) / 2), self._starts) / np.sqrt(2 * np.pi) / sd
        attenuation = np.where(self._sizes > 1, attenuation.clip(1e-3, 1), 1)
        slope = attenuation[self.first] * attenuation[self.second]
        seen = (covariance / sd / sd[:, None])[self.first, self.second]
        z, expected_z = np.arctanh(np.clip([seen, slope * rho], -0.9999, 0.9999))
        discrepancy = n * (z - expected_z) ** 2
        step = seen / slope - rho

        for alike in self._tables:
            rows, columns = (
                self._starts[ends[alike], None] + np.arange(self._sizes[ends[alike[0]]])
                for ends in (self.first, self.second)
            )
            counts = products[rows[:, :, None], columns[:, None]]
            cells, slopes = _cells(thresholds[rows[:, :-1]], thresholds[columns[:, :-1]], rho[alike])
            discrepancy[alike] = 2 * (counts * np.log(counts.clip(1e-30) / (n * cells))).sum(axis=(1, 2))
            information = n * (slopes**2 / cells).sum(axis=(1, 2))
            step[alike] = (counts * slopes / cells).sum(axis=(1, 2)) / information.clip(1.0)
        return discrepancy, step


def _cells(down: np.ndarray, across: np.ndarray, rho: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By pair, the standard bivariate normal's mass in each cell between the thresholds, and its derivative in rho.

    The distribution function is Owen's (1956): (Phi(h) + Phi(k)) / 2 - T(h, a_h) - T(k, a_k) - [h k < 0] / 2.
    """
    h, k = np.where(down == 0, 1e-12, down)[:, :, None], np.where(across == 0, 1e-12, across)[:, None]
    r = rho.clip(-0.99999, 0.99999)[:, None, None]
    root = np.sqrt(1 - r**2)
    below, density = np.zeros((2, len(rho), down.shape[1] + 2, across.shape[1] + 2))
    inner = (ndtr(h) + ndtr(k) - (h * k < 0)) / 2
    below[:, 1:-1, 1:-1] = inner - owens_t(h, (k - r * h) / (h * root)) - owens_t(k, (h - r * k) / (k * root))
    below[:, 1:-1, -1], below[:, -1, 1:-1], below[:, -1, -1] = ndtr(down), ndtr(across), 1
    density[:, 1:-1, 1:-1] = np.exp((2 * r * h * k - h**2 - k**2) / (2 * root**2)) / (2 * np.pi * root)
    cells, slopes = (np.diff(np.diff(corners, axis=1), axis=2) for corners in (below, density))
    return cells.clip(1e-12), slopes
