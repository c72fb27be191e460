"""Draws as users get them: a DataFrame whose columns answer to any spelling of a parameter's name."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

_SYMMETRIC_EDGE = re.compile(" <-> | -- ")
_PARTIAL = " (partial)"


class Draws(pd.DataFrame):
    """A row for each draw and a column for each quantity, after a column `chain` if there are several chains.

    `draws["b <-> a"]` finds the column "a <-> b", and likewise for `--`. `aliases` maps other names to columns,
    and any spaces in those are ignored.
    """

    _metadata = ["aliases"]
    aliases: Mapping[str, str] = {}

    @classmethod
    def of_chains(cls, draws: np.ndarray, names: Sequence[str], aliases: Mapping[str, str] | None = None) -> "Draws":
        """From an array of the shape (chain, draw, quantity). Chains are numbered from 1."""
        n_chains, n_draws, n_quantities = draws.shape
        frame = cls(draws.reshape(-1, n_quantities), columns=list(names))
        if n_chains > 1:
            frame.insert(0, "chain", np.repeat(np.arange(1, n_chains + 1), n_draws), allow_duplicates=True)
        frame.aliases = dict(aliases or {})
        return frame

    @property
    def _constructor(self) -> type["Draws"]:
        return Draws

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(list(map(self._column, key)) if isinstance(key, list) else self._column(key))

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(self._column(key))

    def _column(self, key: Any) -> Any:
        """The column that a key stands for, or else the key as it is."""
        if not isinstance(key, str) or key in self.columns:
            return key
        if (spelling := "".join(key.split())) in self.aliases:
            return self.aliases[spelling]
        edge = key.removesuffix(_PARTIAL)
        for arrow in _SYMMETRIC_EDGE.finditer(edge):
            reverse = edge[arrow.end() :] + arrow[0] + edge[: arrow.start()] + key.removeprefix(edge)
            if reverse in self.columns:
                return reverse
        return key
