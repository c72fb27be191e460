"""Data with heavy tails or skew, made fit for a Gaussian likelihood. Data that look Gaussian are left as they are.

Such data mislead it in two ways. Columns with long tails correlate whenever two of their extreme values fall in one
row: normal scores end that. And where whole rows vary in scale, as in a multivariate t, every correlation has
1 + kappa times its Gaussian variance: the rows are then rescaled, or count for fewer.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dmgpy.learning.imputation import saturated_copula
from dmgpy.learning.inputs import LEAST_ROWS, Standardized, standard_units
from dmgpy.mixed.observation.ranks.margins import pair_information

LEAST_Z = 3.0
"""Standard errors by which kappa must exceed 0."""
MOST_SKEWNESS, MOST_KURTOSIS, MOST_KAPPA = 0.25, 0.25, 0.6
"""What a null correlation's skewness and excess kurtosis, and kappa, may be without normal scores."""


def with_normal_scores(sample: Standardized) -> Standardized:
    """Each value replaced by the normal quantile of its rank in its column, if the columns need that.

    Independent columns with skewnesses g and excess kurtoses k give their correlation a skewness of g_1 g_2 / sqrt(n)
    and an excess kurtosis near k_1 k_2 / n, so enough rows need no scores.
    """
    if sample.rows is None or len(sample.ranked) == len(sample.names):
        return sample
    rows, size, unranked = sample.rows, len(sample.names), np.delete(sample.rows, sample.ranked, axis=1)
    _, skewness, kurtosis = _moments(unranked)
    if not _has_long_tails(unranked) or (
        np.sort(skewness)[-2:].prod() < MOST_SKEWNESS * np.sqrt(sample.n)
        and np.sort(kurtosis)[-2:].prod() < MOST_KURTOSIS * sample.n
        and cross_kurtosis(rows) < MOST_KAPPA
    ):
        return sample
    scores = ndtri((pd.DataFrame(rows).rank().to_numpy() - 0.5) / np.count_nonzero(~np.isnan(rows), axis=0))
    copies = np.abs(standard_units(scores)[1]) > 1 - 1e-9
    if np.count_nonzero(copies) > size:  # a column beside its logarithm: only their values tell them apart
        scores = np.where(copies.sum(axis=0) > 1, rows, scores)
    return with_copula(replace(_with_rows(sample, scores), normal_scores=True))


def with_copula(sample: Standardized) -> Standardized:
    """With ranked columns: the correlations of what underlies them, which ties do not weaken, and its kappa."""
    if not sample.ranked:
        return sample
    correlation, variance, completed = saturated_copula(sample)
    kappa = _kappa(replace(sample, rows=standard_units(completed)[0], correlation=correlation))
    return replace(sample, correlation=correlation, kappa=kappa, least_information=1 / (1 + sample.n * variance.max()))


def with_least_information(sample: Standardized) -> Standardized:
    """For a search, which takes a copula's correlations as those of complete rows: as few rows as ties and missing
    values leave to the pair that has least (after Cui, Groot and Heskes, 2016).

    The copula's own spread says that, and shows a pair whose rare values never meet. As a slow chain understates it,
    the share is at most what theory gives for a weak correlation.
    """
    if not sample.ranked or sample.rows is None:
        return sample
    share = min(pair_information(sample.rows, sample.ranked).min(), sample.least_information)
    share = max(share, LEAST_ROWS / sample.effective_n)
    return replace(sample, kappa=max(sample.kappa, (1 + sample.kappa) / share - 1))


def with_even_rows(sample: Standardized) -> Standardized:
    """Allow for rows that vary in scale.

    In a table with many columns each row shows its scale, and is divided by it. With few columns that would bias the
    correlations by more than their error. What is left of kappa makes the n rows count as n / (1 + kappa), though
    as no fewer than their scatter's rank needs. Ranked columns keep their order, and `with_copula` has set their kappa.
    """
    if sample.rows is None or sample.ranked:
        return sample
    size = len(sample.names)
    if sample.n <= size**2 / 4 and (kappa := cross_kurtosis(residuals := _without_leading_components(sample))):
        sample = replace(_with_rows(sample, _rescaled(sample.rows, residuals, 4 + 2 / kappa)), rescaled_rows=True)
    return replace(sample, kappa=_kappa(sample))


def _kappa(sample: Standardized) -> float:
    most = max(0.0, sample.n / (len(sample.names) + 2) - 1)
    return min(cross_kurtosis(_without_leading_components(sample)), most)


def variance_ridge(sample: Standardized) -> float:
    """The share by which new rows will outrun the variances of long-tailed columns, up to 1.

    Most samples hold too few of such a column's extreme values. Leaving each value out in turn measures that: its
    squared distance from the others' mean, over their variance. It is pooled, since any column may be the next.
    """
    if sample.rows is None or sample.ranked or not _has_long_tails(sample.rows):
        return 0.0
    counts = np.count_nonzero(~np.isnan(sample.rows), axis=0)
    squares = sample.rows**2 * counts / (counts - 1)
    ratios = squares * counts / (counts - 1) * (counts - 2) / (counts - 1 - squares).clip(1e-9)
    return float(np.clip((np.nanmean(ratios, axis=0) - 1).clip(0, len(counts) / 4).mean(), 0, 1))


def _moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each standardised column's number of values, size of skewness, and excess kurtosis if that is positive."""
    filled, counts = np.nan_to_num(rows), np.count_nonzero(~np.isnan(rows), axis=0)
    squares = filled**2
    third, fourth = (np.einsum("ij,ij->j", squares, other) / counts for other in (filled, squares))
    return counts, np.abs(third), (fourth - 3).clip(0)


def _has_long_tails(rows: np.ndarray) -> bool:
    """Whether the columns' mean Jarque-Bera statistic is far above the 2 or less of Gaussian ones."""
    counts, skewness, kurtosis = _moments(rows)
    return bool(np.mean(counts * (skewness**2 / 6 + kurtosis**2 / 24)) > 2 + 20 / np.sqrt(len(counts)))


def cross_kurtosis(rows: np.ndarray) -> float:
    """kappa in E[z_i^2 z_j^2] = (1 + kappa) (1 + 2 r_ij^2), pooled over pairs; 0 if Gaussian rows could give it.

    For those, n times the variance of the pooled fourth moment is at most 8 tr(R^2)^2 + 16 tr(R^4).
    """
    filled, seen = np.nan_to_num(standard_units(rows)[0]), 1.0 - np.isnan(rows)
    squares, counts = filled**2, seen.T @ seen
    products, variances = filled.T @ filled, squares.T @ seen  # each pair on the rows that have both
    expected = (variances * variances.T + 2 * products**2) / (counts + 2)
    observed, pairs = squares.T @ squares, ~np.eye(len(counts), dtype=bool)
    kappa = observed[pairs].sum() / max(expected[pairs].sum(), 1e-300) - 1
    correlation = products / counts.clip(1)
    squared = correlation @ correlation
    variance = (8 * np.trace(squared) ** 2 + 16 * (squared**2).sum()) / max(counts[pairs].mean(), 1)
    error = np.sqrt(variance) / (1 + 2 * correlation[pairs] ** 2).sum()
    return float(kappa) if kappa > LEAST_Z * error else 0.0


def _without_leading_components(sample: Standardized) -> np.ndarray:
    """Complete rows, with each principal component that stands out of the noise shrunk to the others' mean variance.

    A strong component would hide the rows' scales behind its own size.
    """
    assert sample.rows is not None
    if sample.n_missing:
        return sample.rows
    values, vectors = np.linalg.eigh(sample.correlation)
    leading = values > (1 + np.sqrt(len(values) / sample.n)) ** 2
    shares = 1 - np.sqrt(values[~leading].mean() / values[leading])
    return sample.rows - (sample.rows @ vectors[:, leading] * shares) @ vectors[:, leading].T


def _rescaled(rows: np.ndarray, residuals: np.ndarray, freedom: float) -> np.ndarray:
    """Each row times the root of (nu + m) / (nu + d), its weight in a multivariate t with nu degrees of freedom.

    m counts the row's values, and d sums the squares of its standardised residuals.
    """
    seen, distances = ~np.isnan(rows), np.nansum(standard_units(residuals)[0] ** 2, axis=1)
    weights = ((freedom + seen.sum(axis=1)) / (freedom + distances))[:, None]
    centre = np.nansum(weights * rows, axis=0) / (weights * seen).sum(axis=0)
    return (rows - centre) * np.sqrt(weights)


def _with_rows(sample: Standardized, rows: np.ndarray) -> Standardized:
    rows, correlation, _ = standard_units(rows)
    return replace(sample, rows=rows, correlation=correlation)
