"""Factor scores and predictions of missing values, with credible intervals.

Under each draw a hidden value is Gaussian, so its posterior is a mixture. Arrays of means and standard deviations have
a row for each draw and a column for each value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from dmgpy.mixed.kernels.quantiles import TOLERANCE, lower_quantiles
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.observation.mixture import Mixture
from dmgpy.mixed.observation.prediction.conditionals import SWEEPS, Conditionals, GivenRows
from dmgpy.mixed.observation.prediction.intervention import Counterfactuals, Intervention
from dmgpy.mixed.observation.ranks.margins import Margin, Margins
from dmgpy.mixed.observation.row_densities import IN_CACHE
from dmgpy.sampling.estimates import mean_error, spread_draws

_VALUES_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class PredictedRows:
    """The columns of `Prediction.table`; how many values of each column were `filled`; and how many rows were empty."""

    table: pd.DataFrame
    filled: dict[str, int]
    n_empty: int
    n_draws: int


def predict_rows(
    intervention: Intervention,
    levels: dict[str, list[str]],
    draws: np.ndarray,
    rows: np.ndarray,
    level: float,
    rng: np.random.Generator,
    wanted: np.ndarray,
    mixture: Mixture | None,
    margins: Margins,
) -> PredictedRows:
    """From the fewer draws, the more there is to predict. `wanted` marks each column that is missing or changed."""
    block, changed, any_missing = intervention.block, intervention.changed, np.isnan(rows).any() or bool(margins)
    (n, p), size, missing = rows.shape, block.equations.size, np.isnan(rows)
    counts = missing.sum(axis=0)
    in_each_row = len(block.latent) + len(changed) + p / 8 + SWEEPS * (len(levels) + len(margins))
    draws = spread_draws(draws, counts.sum() + n * in_each_row + size**3 / 100)
    conditionals = (
        Counterfactuals(intervention, draws, any_missing, margins)
        if changed
        else Conditionals(block, draws, any_missing)
    )
    figures = {j: np.full((5, n), np.nan) for j in [*range(p, size), *np.flatnonzero(wanted).tolist()]}
    step = max(1, min(_VALUES_AT_ONCE // size, 2 * IN_CACHE) // len(draws))
    for first in range(0, n, step):
        given = GivenRows(rows[first : first + step], mixture, margins)
        given.draw_categories(draws, rng)
        for k, j in enumerate(given.categorical):
            if mixture and len(lacking := np.flatnonzero(missing[first : first + step, j])):
                means = given.category_means[:, lacking, k]
                figures[j][:, first + lacking] = describe_binary(means, mixture.values_of(j), level)
        for j, lacking, means, sds in conditionals.moments(given, rng):
            if j in conditionals.cuts:
                figures[j][:, first + lacking] = describe_levels(means, sds, conditionals.cuts[j], level)
            elif j in margins:
                mean, sd = conditionals.mean[:, j, None], conditionals.sd[:, j, None]
                figures[j][:, first + lacking] = describe_ranked((means - mean) / sd, sds / sd, margins[j], level, rng)
            else:
                figures[j][:, first + lacking] = describe_mixtures(means, sds, level)

    columns = []
    for j in shown_variables(intervention, wanted):
        name = block.graph.vertices[j]
        if j < p and j not in changed:
            figures[j][0] = np.where(missing[:, j], figures[j][0], rows[:, j])
        columns += figure_columns(without_block(name, block.name), figures[j], levels.get(name))
    filled = {name: int(count) for name, count in zip(block.observed, counts, strict=True) if count}
    return PredictedRows(table_of(columns, n), filled, int(missing.all(axis=1).sum()), len(draws))


def figure_columns(name: str, figures: np.ndarray, levels: Sequence[str] | None) -> list[tuple[str, Any]]:
    """A variable's five columns of `Prediction.table`, with their names."""
    centre, spread, lower, upper, mcse = figures
    if levels:
        centre, lower, upper = (level_names(codes, levels) for codes in (centre, lower, upper))
    ends = ("", "_probability" if levels else "_sd", "_lower", "_upper", "_mcse")
    return [(name + end, column) for end, column in zip(ends, (centre, spread, lower, upper, mcse), strict=True)]


def table_of(columns: Sequence[tuple[str, Any]], n: int) -> pd.DataFrame:
    """Of n rows. Two columns may have one name."""
    table = pd.DataFrame({k: column for k, (_, column) in enumerate(columns)}, range(n), copy=False)
    return table.set_axis([name for name, _ in columns], axis=1)


def shown_variables(intervention: Intervention, wanted: np.ndarray) -> list[int]:
    """The positions of the latents and of the `wanted` columns, but for products and those that are set."""
    positions = [*range(len(wanted), intervention.block.equations.size), *np.flatnonzero(wanted).tolist()]
    products = [intervention.block.graph.index[name] for name in intervention.block.products]
    return [j for j in positions if j not in intervention.fixed and j not in products]


def level_names(codes: np.ndarray, levels: Sequence[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), pd.Index(levels), ordered=True)


def describe_binary(means: np.ndarray, values: np.ndarray, level: float) -> np.ndarray:
    """The mean, sd, interval and Monte Carlo error of what takes one of two `values`, from its means by draw."""
    (low, high), mean, tail = values, means.mean(axis=0), (1 - level) / 2
    share = ((mean - low) / (high - low)).clip(0, 1)
    lower, upper = np.where(share > 1 - tail, high, low), np.where(share < tail, low, high)
    return np.array([mean, (high - low) * np.sqrt(share * (1 - share)), lower, upper, mean_error(means)])


def describe_mixtures(means: np.ndarray, sds: np.ndarray, level: float) -> np.ndarray:
    """The mean, sd, interval and Monte Carlo error of each column's equal mixture of Gaussians."""
    count = min(means.shape[1], 1 + 2 * means.size // IN_CACHE)
    parts = (np.array_split(array, count, axis=1) for array in np.broadcast_arrays(means, sds))
    return np.hstack([_describe(centres, widths, (1 - level) / 2) for centres, widths in zip(*parts, strict=True)])


def _describe(means: np.ndarray, sds: np.ndarray, tail: float) -> np.ndarray:
    """In standard units a component has the mean c and the variance 1 + d. Where both are small, the interval comes
    from the mixture's skewness and kurtosis (Cornish and Fisher, 1938), which leave out terms of (c^2 + d^2)^(3/2)."""
    mean, x = means.mean(axis=0), ndtri(tail)
    offsets, variances = means - mean, sds**2
    sd = np.sqrt(_mean_product(offsets, offsets) + variances.mean(axis=0))
    unit = np.where(sd > 0, sd, 1.0)
    c, d = offsets / unit, variances / unit**2 - 1
    squares = c * c
    skewness = _mean_product(c, squares + 3 * d)
    kurtosis = _mean_product(squares, squares + 6 * d) + 3 * _mean_product(d, d)
    shift = skewness * (x**2 - 1) / 6
    reach = x + kurtosis * (x**3 - 3 * x) / 24 - skewness**2 * (2 * x**3 - 5 * x) / 36
    lower, upper = shift + reach, shift - reach

    squares += d * d
    if (far := _mean_product(squares, squares) ** 0.75 * max(-x, 2) ** 5 / 80 > TOLERANCE).any():
        centres, inverse_sds = c.T[far], 1 / (sds.T[far] / unit[far, None]).clip(1e-9)
        for end, sign in ((lower, 1.0), (upper, -1.0)):
            quantiles = sign * end[far]
            lower_quantiles(np.ascontiguousarray(sign * centres), np.ascontiguousarray(inverse_sds), tail, quantiles)
            end[far] = sign * quantiles
    return np.array([mean, sd, mean + sd * lower, mean + sd * upper, mean_error(offsets)])


def _mean_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("dc,dc->c", first, second) / len(first)


def describe_ranked(
    means: np.ndarray, sds: np.ndarray, margin: Margin, level: float, rng: np.random.Generator
) -> np.ndarray:
    """`describe_mixtures` in a ranked column's units, from its standard scores. The interval's ends carry over. For the
    mean and the sd, each draw gives one value, from a different stratum of its Gaussian."""
    shape = np.broadcast_shapes(means.shape, sds.shape)
    strata = rng.permutation(len(means))[:, None] + rng.random(shape)
    values = margin.quantiles(means + sds * ndtri(strata / len(means)))
    lower, upper = margin.quantiles(describe_mixtures(means, sds, level)[2:4])
    return np.array([values.mean(axis=0), values.std(axis=0), lower, upper, mean_error(values)])


def describe_levels(means: np.ndarray, sds: np.ndarray, cuts: np.ndarray, level: float) -> np.ndarray:
    """For ordinal values: the most probable level, its probability, the interval and the probability's error."""
    below = ndtr((cuts[:, :, None] - means[:, None]) / sds[:, None].clip(1e-100))
    shares, cumulative = np.diff(below, axis=1), below.mean(axis=0)[1:-1]
    best = shares.mean(axis=0).argmax(axis=0)
    probability = shares[:, best, np.arange(len(best))]
    lower, upper = ((cumulative < tail).sum(axis=0) for tail in ((1 - level) / 2, (1 + level) / 2))
    return np.array([best, probability.mean(axis=0), lower, upper, mean_error(probability)])
