"""R-hat and the effective sample size of Vehtari and others (2021), on arrays of the shape (quantity, chain, draw).

They equal ArviZ's, which the tests check. ArviZ takes every lag's autocovariance where a well-mixed chain needs a few,
and that alone takes longer than the sampling does; importing it takes longer than a small run.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy.special import ndtri

_FIRST_LAGS, _MOST_DIRECT_LAGS = 8, 128


def split(chains: np.ndarray) -> np.ndarray:
    """Each chain as two, without its middle draw if it has one."""
    n_quantities, n_chains, n_draws = chains.shape
    even = np.delete(chains, n_draws // 2, axis=2) if n_draws % 2 else chains
    return even.reshape(n_quantities, 2 * n_chains, n_draws // 2)


class RankScores:
    """Replaces a quantity's `size` values, an even number, by the normal quantiles of (rank - 3/8) / (size + 1/4)."""

    def __init__(self, size: int) -> None:
        self._scores = ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))  # of the ranks 1, 1.5, 2, ...
        self._positions = np.arange(size, dtype=np.int32)

    def __call__(self, chains: np.ndarray) -> Iterator[np.ndarray]:
        """The scores of the values and then, if asked, those of their distances from the median."""
        order = self._argsort(chains.reshape(len(chains), -1), "quicksort")
        ordered = chains.take(order)
        yield self._scatter(ordered, order).reshape(chains.shape)
        # Outwards from the middle, the distances are two sorted runs, which a stable sort only has to merge.
        half = ordered.shape[1] // 2
        median = ordered[:, half - 1 : half + 1].mean(axis=1, keepdims=True)
        distances = np.hstack([median - ordered[:, half - 1 :: -1], ordered[:, half:] - median])
        order, merged = np.hstack([order[:, half - 1 :: -1], order[:, half:]]), self._argsort(distances, "stable")
        yield self._scatter(distances.take(merged), order.take(merged)).reshape(chains.shape)

    @staticmethod
    def _argsort(rows: np.ndarray, kind: Literal["quicksort", "stable"]) -> np.ndarray:
        """Each row's order, as positions in the whole array."""
        order = rows.argsort(kind=kind)
        order += rows.shape[1] * np.arange(len(rows))[:, None]
        return order

    def _scatter(self, ordered: np.ndarray, order: np.ndarray) -> np.ndarray:
        """The scores of sorted rows, each put where its value came from. Ties share their mean rank."""
        size = len(self._positions)
        rises = np.ones((len(order), size + 1), dtype=bool)
        np.not_equal(ordered[:, 1:], ordered[:, :-1], out=rises[:, 1:-1])
        n_smaller = np.maximum.accumulate(rises[:, :-1] * self._positions, axis=1)
        n_larger = np.maximum.accumulate(rises[:, :0:-1] * self._positions, axis=1)[:, ::-1]
        scores = np.empty(order.size)
        scores[order] = self._scores.take(n_smaller - n_larger + (size - 1))
        return scores


def scale_reduction(chains: np.ndarray) -> np.ndarray:
    """R-hat: sqrt((n - 1) / n + B / W), with B the variance of the chains' means and W the mean of their variances."""
    n, means = chains.shape[2], chains.mean(axis=2)
    centred = chains - means[:, :, None]
    within = np.vecdot(centred, centred).mean(axis=1) / (n - 1)
    return np.sqrt((n - 1) / n + means.var(axis=1, ddof=1) / within)


def effective_size(chains: np.ndarray) -> np.ndarray:
    """The number of draws over their autocorrelation time, given two chains or more. NaN for chains under 4 draws."""
    n_quantities, n_chains, n = chains.shape
    if n < 4:
        return np.full(n_quantities, np.nan)
    means, size = chains.mean(axis=2), n_chains * n
    times = _autocorrelation_time(chains - means[:, :, None], means.var(axis=1, ddof=1), _FIRST_LAGS)
    constant = chains.min(axis=(1, 2)) == chains.max(axis=(1, 2))
    return size / np.where(constant, 1.0, np.maximum(times, 1 / np.log10(size)))


def _autocorrelation_time(centred: np.ndarray, between: np.ndarray, n_lags: int) -> np.ndarray:
    """Geyer's initial monotone sequence: -1 + 2 (P_0 + ... + P_(K-1)) + rho_2K, where P_k = rho_2k + rho_(2k+1).

    P_K is the first pair that is not positive, and each pair is cut to the least before it. With c_t the chains' mean
    autocovariance, rho_t = 1 - (c_0 n / (n - 1) - c_t) / (c_0 + between). Quantities whose K lies beyond `n_lags` are
    done again with more.
    """
    n = centred.shape[2]
    all_lags = (n - 1) // 2 * 2
    n_lags = all_lags if n_lags > _MOST_DIRECT_LAGS else min(n_lags, all_lags)
    c = _autocovariances(centred, n_lags)
    rho = 1 - (c[:, :1] * n / (n - 1) - c) / (c[:, :1] + between[:, None])
    rho[:, 0] = 1
    pairs = rho[:, ::2] + rho[:, 1::2]
    least = np.minimum.accumulate(pairs, axis=1)
    counted = least[:, :-1] > 0
    last = np.arange(len(rho)), counted.sum(axis=1)
    rest = np.where(pairs[last] >= 0, rho[:, ::2][last], rho[:, ::2][last].clip(0))
    times = -1 + 2 * least[:, :-1].sum(axis=1, where=counted) + rest
    if n_lags < all_lags and (slow := least[:, -1] > 0).any():
        times[slow] = _autocorrelation_time(centred[slow], between[slow], 4 * n_lags)
    return times


def _autocovariances(centred: np.ndarray, n_lags: int) -> np.ndarray:
    """The mean over chains at each of the first lags: a few by their definition, and many by Fourier transform."""
    n = centred.shape[2]
    if n_lags <= _MOST_DIRECT_LAGS:
        sums = [np.vecdot(centred[:, :, lag:], centred[:, :, : n - lag]) for lag in range(n_lags)]
        return np.mean(sums, axis=2).T / n
    from scipy import fft

    padded = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(centred, padded)
    return fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :n_lags] / n
