"""Traces of running chains, drawn in text."""

from collections.abc import Iterator, Sequence

import numpy as np

BARS = "▁▂▃▄▅▆▇█"
QUANTITIES, CHAINS, WIDTH = 6, 4, 9


class Traces:
    """The latest values of a few quantities: a line for each, with the chains side by side on one scale."""

    def __init__(self) -> None:
        self._columns = np.arange(0)
        self._names: list[str] = []
        self._recent: dict[int, np.ndarray] = {}

    def add(self, chain: int, names: Sequence[str], draws: np.ndarray) -> None:
        if not self._names:
            moving = np.flatnonzero(np.ptp(draws, axis=0) > 0)
            self._columns = moving[:: len(moving) // QUANTITIES + 1]
            self._names = [names[k] for k in self._columns.tolist()]
        if self._names and chain < CHAINS:
            spaced = draws[:: len(draws) // 3 + 1, self._columns]
            self._recent[chain] = np.concatenate([self._recent.get(chain, spaced[:0]), spaced])[-WIDTH:]

    def lines(self) -> Iterator[str]:
        chains = [np.nan_to_num(self._recent[chain]) for chain in sorted(self._recent)]
        for k, name in enumerate(self._names if chains else ()):
            edges = np.histogram_bin_edges(np.concatenate([recent[:, k] for recent in chains]), len(BARS))[1:-1]
            bars = ("".join(BARS[bar] for bar in np.digitize(recent[:, k], edges)).ljust(WIDTH) for recent in chains)
            yield f"{' '.join(bars)} {name}"
