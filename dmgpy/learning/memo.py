"""The searches' cache of local scores, keyed by sums of random 64-bit words (Zobrist hashing)."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel


class Memo(NamedTuple):
    """A direct-mapped table: a new key evicts the one in its slot. Its length is a power of two."""

    words: np.ndarray
    keys: np.ndarray
    values: np.ndarray


def new_memo(shape: tuple[int, ...], slots: int) -> Memo:
    """An empty cache, with an array of words of this shape to build keys from."""
    words = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, shape, dtype=np.int64)
    return Memo(words, np.zeros(slots, np.int64), np.full(slots, np.nan))


@inner_kernel
def recall(memo: Memo, key: int) -> float:
    """NaN if the key is not there."""
    slot = key & (len(memo.keys) - 1)
    return memo.values[slot] if memo.keys[slot] == key else math.nan


@inner_kernel
def remember(memo: Memo, key: int, value: float) -> None:
    slot = key & (len(memo.keys) - 1)
    memo.keys[slot], memo.values[slot] = key, value
