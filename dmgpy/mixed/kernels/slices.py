"""A Markov step for each of 64 truncated normals at once, in loops that call no library and so vectorise."""

import math

import numpy as np

from dmgpy.compiled import inner_kernel

TILE = 64
VALUE, MEAN, LOW, HIGH, HEIGHT, NOISE, N_LANE_ROWS = range(7)
"""The four rows that `slice_step` reads, its two rows of scratch, and their number."""
JITTER = 0.5
"""The jitter's range, as a share of the interval. With less, the values' squares mix slowly."""
_GOLDEN, _FIRST_MIXER, _SECOND_MIXER = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_ROOT_HALF_BITS, _LOG_2 = np.float64(math.sqrt(0.5)).view(np.int64), math.log(2.0)
_JITTER_BITS, _HEIGHT_BITS, _LOG_TERMS = 20, 44, 8


@inner_kernel
def slice_step(lanes: np.ndarray, variance: float, rng: np.random.Generator) -> None:
    """Move each VALUE so as to keep N(MEAN, variance) between LOW and HIGH.

    Under a uniform height below its density, a value y is uniform where |y - mean|^2 < its square now - 2 variance
    log(uniform) (Damien and Walker, 2001). Its mirror image in that interval is uniform too, and stays so after a
    symmetric jitter that is folded back at the ends. Successive values are then anticorrelated, and the chain mixes
    faster than with independent draws.
    """
    key = np.uint64(rng.random() * 2.0**53)
    for r in range(TILE):
        bits = _split_mix(key + np.uint64(r))
        lanes[HEIGHT, r] = (np.int64(bits >> np.uint64(_JITTER_BITS)) + 0.5) * 2.0**-_HEIGHT_BITS
        lanes[NOISE, r] = (np.int64(bits & np.uint64(2**_JITTER_BITS - 1)) + 0.5) * 2.0**-_JITTER_BITS - 0.5
    for r in range(TILE):  # in one long loop, the processor would wait on each result in turn
        lanes[HEIGHT, r] = _log(lanes[HEIGHT, r])
    for r in range(TILE):
        value, mean = lanes[VALUE, r], lanes[MEAN, r]
        radius = math.sqrt((value - mean) ** 2 - 2.0 * variance * lanes[HEIGHT, r])
        low, high = max(lanes[LOW, r], mean - radius), min(lanes[HIGH, r], mean + radius)
        value = low + high - value + JITTER * lanes[NOISE, r] * (high - low)
        lanes[VALUE, r] = min(max(value, 2.0 * low - value), 2.0 * high - value)


@inner_kernel
def _split_mix(counter: np.uint64) -> np.uint64:
    """The SplitMix64 generator's output at a place in its sequence (Steele, Lea and Flood, 2014)."""
    bits = counter * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MIXER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIXER
    return bits ^ (bits >> np.uint64(31))


@inner_kernel
def _log(x: float) -> float:
    """log x to 13 digits, as e log 2 + 2 artanh((m - 1) / (m + 1)) for x = 2^e m, with m within sqrt(2) of 1."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s, series = (mantissa - 1.0) / (mantissa + 1.0), 0.0
    for k in range(_LOG_TERMS):
        series = series * (s * s) + 2.0 / (2 * (_LOG_TERMS - k) - 1)
    return exponent * _LOG_2 + s * series
