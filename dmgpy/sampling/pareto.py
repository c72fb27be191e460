"""Pareto-smoothed importance sampling (Vehtari and others, 2024), for many sets of weights at once.

The largest weights give way to the quantiles of a generalised Pareto distribution that is fitted to them,

    cutoff + sigma ((1 - p)^-k - 1) / k.
"""

import math

import numpy as np

PRIOR_K, PRIOR_COUNT = 0.5, 10
"""The shape is shrunk towards the first, as by so many more weights."""


@np.errstate(all="ignore")  # a wild outlier's weights underflow, and its k says so
def smooth_weights(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis: the logs of the weights exp(-logs), smoothed and summing to 1, and their tail's k.

    Where no distribution fits the tail, k is NaN and the weights are only normalised.
    """
    ratios, n = logs.min(axis=-1, keepdims=True) - logs, logs.shape[-1]
    count = int(min(n / 5, 3 * math.sqrt(n)))
    places = np.argpartition(ratios, -count - 1)[..., -count - 1 :]
    places = np.take_along_axis(places, np.take_along_axis(ratios, places, -1).argsort(), -1)
    largest = np.take_along_axis(ratios, places, -1)
    cutoff = np.exp(largest[..., :1])
    k, sigma = _fit_tail(np.exp(largest[..., 1:]) - cutoff)
    quantiles = cutoff + sigma * np.expm1(-k * np.log1p(-(np.arange(count) + 0.5) / count)) / k
    smoothed = np.where(np.isfinite(k), np.log(np.minimum(quantiles, 1.0)), largest[..., 1:])
    np.put_along_axis(ratios, places[..., 1:], smoothed, -1)
    return ratios - np.log(np.exp(ratios).sum(axis=-1, keepdims=True)), k[..., 0]


def _fit_tail(excesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """k and sigma from rising excesses x, by Zhang and Stephens (2009).

    Given b = k / sigma, the likeliest k is the mean of log(1 + b x), with the log-likelihood n (log(b / k) - k - 1).
    b is its mean under that likelihood, over a grid of its prior's quantiles.
    """
    n = excesses.shape[-1]
    size, quartile = 30 + math.isqrt(n), excesses[..., (n + 2) // 4 - 1, None]
    grid = (np.sqrt(size / (np.arange(size) + 0.5)) - 1) / (3 * quartile) - 1 / excesses[..., -1:]

    def likeliest(b: np.ndarray) -> np.ndarray:
        return np.log1p(b[..., None] * excesses[..., None, :]).mean(axis=-1)

    shapes = likeliest(grid)
    logliks = n * (np.log(grid / shapes) - shapes - 1)
    weights = np.exp(logliks - logliks.max(axis=-1, keepdims=True))
    b = (grid * weights).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)
    k = likeliest(b)
    return (n * k + PRIOR_COUNT * PRIOR_K) / (n + PRIOR_COUNT), k / b
