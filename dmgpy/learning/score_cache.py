"""The searches' cache of local scores, keyed by sums of random 64-bit words (Zobrist hashing)."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel


class ScoreCache(NamedTuple):
    """A direct-mapped table: a new key evicts the one in its slot. Its length is a power of two."""

    words: np.ndarray
    keys: np.ndarray
    values: np.ndarray


def new_cache(shape: tuple[int, ...], slots: int) -> ScoreCache:
    """An empty cache, with an array of words of this shape to build keys from."""
    words = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, shape, dtype=np.int64)
    return ScoreCache(words, np.zeros(slots, np.int64), np.full(slots, np.nan))


@inner_kernel
def look_up(cache: ScoreCache, key: int) -> float:
    """NaN if the key is not there."""
    slot = key & (len(cache.keys) - 1)
    return cache.values[slot] if cache.keys[slot] == key else math.nan


@inner_kernel
def store(cache: ScoreCache, key: int, value: float) -> None:
    slot = key & (len(cache.keys) - 1)
    cache.keys[slot], cache.values[slot] = key, value
