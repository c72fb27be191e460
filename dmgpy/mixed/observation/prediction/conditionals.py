"""Conditional distributions of latents and missing values, given a row's observed values.

The work is in standard scores z, under each draw's means and standard deviations. With P the inverse of the observed
variables' correlations, a row's missing values h have the mean -P_hh^-1 P_hk z_k and the covariance P_hh^-1, given its
other values k. Given a whole row, the latents have the mean G z and the covariance R_ll - G R_ol, for the factor score
coefficients G = R_lo P.
"""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from dmgpy.compiled import kernel
from dmgpy.dense import solve_lower, solve_upper
from dmgpy.mixed.kernels.conditional import factor_submatrix, whitened_mean
from dmgpy.mixed.kernels.truncated import truncated_normal
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.observation.patterns import find_patterns, pattern_order
from dmgpy.mixed.observation.ranks.margins import NO_MARGINS, Margins

FIRST_SWEEPS, SWEEPS = 100, 4
_CONTINUOUS, _ORDINAL, _RANKED = range(3)
Hidden = tuple[int, np.ndarray, np.ndarray, np.ndarray]
"""A variable's position, the rows that lack it, and by draw and row its Gaussian mean and sd."""


class CategoryImputer(Protocol):
    """What `mixture.Mixture` does for the categorical covariates in `columns`."""

    @property
    def columns(self) -> list[int]: ...

    def impute(
        self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]: ...


def hidden_draws(
    block: Block,
    draws: np.ndarray,
    rows: np.ndarray,
    rng: np.random.Generator,
    mixture: CategoryImputer | None = None,
    margins: Margins = NO_MARGINS,
) -> Iterator[np.ndarray]:
    """For a few draws at a time, every variable's value in every row, with the shape (draw, row, variable)."""
    table, equations = GivenRows(rows, mixture, margins), block.equations
    for batch in equations.batches(draws, len(rows) * equations.size):
        table.draw_categories(batch, rng)
        yield Conditionals(block, batch, table.any_missing or bool(margins)).draw(table, rng)


class GivenRows:
    """Rows to condition on, coded as `Observations.code` gives them.

    The values underlying ordinal ones have no exact draw, so a Gibbs sampler runs through the draws, a few sweeps at
    each. Its `state` is in standard scores, whose distribution changes little from draw to draw.

    So it does for ranked columns, whose `margins` give each value's `bounds`: by end, row and column.

    The `categorical` columns of a `mixture` do not count as `missing`: they are known in each draw's `categories`.
    """

    def __init__(
        self, values: np.ndarray, mixture: CategoryImputer | None = None, margins: Margins = NO_MARGINS
    ) -> None:
        self.values, self._mixture = np.ascontiguousarray(values), mixture
        self.missing, self.categorical = np.isnan(self.values), mixture.columns if mixture else []
        self.missing[:, self.categorical] = False
        self.categories = self.category_means = np.empty(0)
        incomplete = np.flatnonzero(self.missing.any(axis=1))
        self.any_missing = len(incomplete) > 0
        self.order = incomplete[pattern_order(self.missing[incomplete])]
        self.patterns = find_patterns(self.missing[self.order])
        self.state: np.ndarray | None = None
        self.ranked, self.bounds = list(margins), np.zeros((2, len(values) if margins else 0, values.shape[1]))
        for j, margin in margins.items():
            self.bounds[:, :, j] = margin.bounds(self.values[:, j])

    def draw_categories(self, draws: np.ndarray, rng: np.random.Generator) -> None:
        if self._mixture:
            self.categories, self.category_means = self._mixture.impute(self.values, draws, rng)


class Conditionals:
    """The conditional distributions under each of some draws.

    The precisions take most of the memory, and only rows with ordinal or missing values need them.
    """

    def __init__(self, block: Block, draws: np.ndarray, any_missing: bool = True) -> None:
        equations, p, q, done = block.equations, len(block.observed), len(block.latent), 0
        self.mean, self.cuts = equations.mean(draws), block.cuts(draws)
        self.precision = np.empty((len(draws) if any_missing or self.cuts else 0, p, p))
        self.sd, self.coefficients = np.empty((len(draws), p + q)), np.empty((len(draws), q, p))
        self.latent_covariance = np.empty((len(draws), q, q))
        for covariance in map(equations.covariance, equations.batches(draws)):
            batch, done = slice(done, done + len(covariance)), done + len(covariance)
            self.sd[batch] = sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
            units = np.where(sd > 0, sd, 1.0)  # A latent whose variance is fixed at 0 is a constant.
            correlation = covariance / units[:, None] / units[:, :, None]
            if len(self.precision):
                self.precision[batch] = np.linalg.inv(correlation[:, :p, :p])
                self.coefficients[batch] = correlation[:, p:, :p] @ self.precision[batch]
            else:
                self.coefficients[batch] = np.linalg.solve(correlation[:, :p, :p], correlation[:, :p, p:]).mT
            self.latent_covariance[batch] = correlation[:, p:, p:] - self.coefficients[batch] @ correlation[:, :p, p:]

    def draw(self, rows: GivenRows, rng: np.random.Generator) -> np.ndarray:
        """Every variable's value, with the shape (draw, row, variable)."""
        scores = self._scores(rows, rng)
        if rows.any_missing:
            scores[:, rows.missing] = rng.standard_normal((len(scores), rows.missing.sum()))
            _impute(*rows.patterns, rows.order, self.precision, self.coefficients, scores, np.empty((0, 0, 0)))
        variances, axes = np.linalg.eigh(self.latent_covariance)
        noise = rng.standard_normal((*scores.shape[:2], variances.shape[1])) * np.sqrt(variances.clip(0))[:, None]
        scores = np.concatenate([scores, scores @ self.coefficients.mT + noise @ axes.mT], axis=2)
        return self.mean[:, None] + self.sd[:, None] * scores

    def moments(self, rows: GivenRows, rng: np.random.Generator) -> Iterator[Hidden]:
        """For each variable with hidden values, given the observed ones and a draw of those underlying ordinal ones."""
        if rows.any_missing or self.cuts or rows.ranked or rows.categorical:
            scores, variances = self._imputed(rows, rng, self.coefficients)
            return self._hidden(rows, scores, self.coefficients @ scores.mT, variances)
        (n, p), (n_draws, size) = rows.values.shape, self.sd.shape  # one product serves all the draws
        slopes, centre = self.coefficients / self.sd[:, None, :p], self.mean[0, :p]
        latents = (slopes.reshape(-1, p) @ (rows.values - centre).T).reshape(n_draws, size - p, n)
        latents += slopes @ (centre - self.mean[:, :p])[:, :, None]
        return self._hidden(rows, np.empty(0), latents, np.zeros((n_draws, 1, size)))

    def _imputed(
        self, rows: GivenRows, rng: np.random.Generator, combinations: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`_scores` with the missing values' means; and by draw and row, the variances that missing values give to
        each column and then to each of some `combinations` of the columns. With none missing, one row serves all."""
        scores, (n, p) = self._scores(rows, rng), rows.values.shape
        variances = np.zeros((len(scores), n if rows.any_missing else 1, p + combinations.shape[1]))
        if rows.any_missing:
            scores[:, rows.missing] = 0.0
            _impute(*rows.patterns, rows.order, self.precision, combinations, scores, variances)
        return scores, variances

    def _hidden(
        self, rows: GivenRows, scores: np.ndarray, latents: np.ndarray, variances: np.ndarray
    ) -> Iterator[Hidden]:
        """From what `_imputed` gives, and the latents' mean scores by draw, latent and row."""
        n, p = rows.values.shape
        for j in [*np.flatnonzero(rows.missing.any(axis=0)).tolist(), *range(p, self.sd.shape[1])]:
            if j < p:
                lacking = np.flatnonzero(rows.missing[:, j])
                centre, variance = scores[:, lacking, j], variances[:, lacking, j]
            else:
                lacking, centre = np.arange(n), latents[:, j - p]
                variance = variances[:, :, j] + self.latent_covariance[:, j - p, j - p, None].clip(0)
            sd = self.sd[:, j, None]
            yield j, lacking, self.mean[:, j, None] + sd * centre, sd * np.sqrt(variance)

    def _scores(self, rows: GivenRows, rng: np.random.Generator) -> np.ndarray:
        """The observed values' standard scores, by draw, row and column. An ordinal value's is drawn."""
        p = rows.values.shape[1]
        scores = np.subtract(rows.values, self.mean[:, None, :p], order="C")
        if at := rows.categorical:
            scores[:, :, at] = rows.categories - self.mean[:, None, at]
        scores /= self.sd[:, None, :p]
        if self.cuts or rows.ranked:
            bounds, sweeps = standard_bounds(self.cuts, self.mean, self.sd), SWEEPS
            if rows.state is None:
                rows.state, sweeps = np.zeros(rows.values.shape), FIRST_SWEEPS
            kinds = np.full(p, _CONTINUOUS)
            kinds[list(self.cuts)], kinds[rows.ranked] = _ORDINAL, _RANKED
            values = np.where(rows.missing, np.nan, np.nan_to_num(rows.values))
            _draw_underlying(scores, rows.state, values, kinds, bounds, rows.bounds, self.precision, sweeps, rng)
        return scores


def standard_bounds(cuts: dict[int, np.ndarray], mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """`Block.cuts` as standard scores, by draw, variable and level."""
    bounds = np.zeros((*mean.shape, max((values.shape[1] for values in cuts.values()), default=0)))
    for j, values in cuts.items():
        bounds[:, j, : values.shape[1]] = (values - mean[:, j, None]) / sd[:, j, None]
    return bounds


@kernel
def _impute(
    first_row: np.ndarray,
    first_column: np.ndarray,
    column: np.ndarray,
    order: np.ndarray,
    precisions: np.ndarray,
    coefficients: np.ndarray,
    scores: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Replace the xi of `kernels.conditional`, which stands in each missing value's place, by the value that it gives.

    Unless `variances` is empty, it gets the missing values' variances, and what they add to the latents'.
    """
    q, p = coefficients.shape[1:]
    chol, vector, noise = np.empty((p, p)), np.empty(p), np.empty(p)
    for d in range(len(scores)):
        precision = precisions[d]
        for g in range(len(first_row) - 1):
            columns, members = column[first_column[g] : first_column[g + 1]], order[first_row[g] : first_row[g + 1]]
            h = len(columns)
            factor_submatrix(precision, columns, chol)
            for r in members:
                for i in range(h):
                    noise[i], scores[d, r, columns[i]] = scores[d, r, columns[i]], 0.0
                whitened_mean(precision, columns, chol, scores[d, r], vector)
                for i in range(h):
                    vector[i] += noise[i]
                solve_upper(chol, vector, h)
                for i in range(h):
                    scores[d, r, columns[i]] = vector[i]
            if not len(variances):
                continue
            for k in range(h + q):  # a combination w of the missing values has the variance |G^-1 w|^2
                for i in range(h):
                    vector[i] = coefficients[d, k - h, columns[i]] if k >= h else 0.0
                if k < h:
                    vector[k] = 1.0
                solve_lower(chol, vector, h)
                variance = 0.0
                for i in range(h):
                    variance += vector[i] * vector[i]
                for r in members:
                    variances[d, r, columns[k] if k < h else p + k - h] = variance


@kernel
def _draw_underlying(
    scores: np.ndarray,
    state: np.ndarray,
    values: np.ndarray,
    kinds: np.ndarray,
    bounds: np.ndarray,
    ranked_bounds: np.ndarray,
    precision: np.ndarray,
    first_sweeps: int,
    rng: np.random.Generator,
) -> None:
    """At each draw, redraw every underlying or missing value of `state` given its row, and copy it to `scores`."""
    n, p = values.shape
    spread = np.empty(p)
    for d in range(len(scores)):
        for j in range(p):
            spread[j] = 1.0 / math.sqrt(precision[d, j, j])
        for r in range(n):
            for j in range(p):
                if kinds[j] == _CONTINUOUS and not math.isnan(values[r, j]):
                    state[r, j] = scores[d, r, j]
            for _ in range(SWEEPS if d else first_sweeps):
                for j in range(p):
                    if math.isnan(values[r, j]):
                        low, high = -1e300, 1e300
                    elif kinds[j] == _ORDINAL:
                        low, high = bounds[d, j, int(values[r, j])], bounds[d, j, int(values[r, j]) + 1]
                    elif kinds[j] == _RANKED:
                        low, high = ranked_bounds[0, r, j], ranked_bounds[1, r, j]
                    else:
                        continue
                    total = 0.0
                    for k in range(p):
                        total += precision[d, j, k] * state[r, k]
                    centre = state[r, j] - total * spread[j] * spread[j]
                    white = truncated_normal((low - centre) / spread[j], (high - centre) / spread[j], rng)
                    state[r, j] = centre + spread[j] * white
            for j in range(p):
                scores[d, r, j] = state[r, j]
