"""The data's scatter as a panel for the density: a root R, with R R' each block's centred scatter in standard units."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise, product

import numpy as np

from dmgpy.mixed.kernels.gaussian import Panel
from dmgpy.mixed.kernels.indicators import Indicators
from dmgpy.mixed.kernels.rows import LANES
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.target.layout import Layout, indices

BAND_CELLS = 1024
MOST_LOADINGS = 8
"""Of one of the `Indicators`, whose work grows as the square of their number."""


class Scatter:
    """With no latents, the likelihood is a product over districts, and each needs only the scatter of its members and
    their parents. Each then gets a narrow triangular root, with a copy of each parent's row, which `arrows` point to.
    A sparse model's density so costs no more than its edges. With latents the root is one triangle for each block.
    """

    def __init__(self, layout: Layout, moments: Sequence[Moments], scale: np.ndarray) -> None:
        self._layout, self._moments, self._scale, self.arrows = layout, moments, scale, layout.arrows
        self._is_constant = all(block.sufficient for block in moments)
        is_sparse = not len(self.arrows.latent) and len(self.arrows.child) <= 10 * len(layout.row)
        self._by_district = self._is_constant and is_sparse
        self._copies: list[dict[int, int]] = [{} for _ in layout.districts]
        self._n_copies = 0
        self._indicators = _indicators(layout) if self._is_constant else {}
        if self._by_district:
            district = np.repeat(np.arange(len(layout.districts)), [len(names) for names in layout.districts])
            edges = [(self._copies[district[i]], j) for i, j in zip(self.arrows.child, self.arrows.parent, strict=True)]
            for copies, parent in edges:
                if parent not in copies:
                    copies[parent], self._n_copies = len(layout.row) + 1 + self._n_copies, self._n_copies + 1
            self.arrows = self.arrows._replace(parent=indices([copies[parent] for copies, parent in edges]))

    def new_panel(self) -> Panel:
        template = self._template
        counts = [block.total_weight - 1 for block in self._moments]
        bands = self._bands(template.z.shape[1]) if self._is_constant else None  # ordinal terms read all the rows
        panel = self._layout.new_panel(counts, template.n_columns, self._n_copies, bands)
        panel.z[:], panel.widths[:] = template.z, template.widths
        return panel

    def new_indicators(self) -> Indicators:
        arrows, rows = self._layout.arrows, indices(list(self._indicators))
        counts, numbers = np.diff(arrows.first_latent), np.arange(len(arrows.latent))
        place = indices(np.zeros((len(self._layout.order), 2)))
        place[arrows.latent] = np.column_stack([numbers, numbers - np.repeat(arrows.first_latent[:-1], counts)])
        pairs = sorted({pair for parents in self._indicators.values() for pair in product(parents, parents)})
        squares = np.vecdot(self._template.z, self._template.z)[rows]
        return Indicators(rows, squares, place, indices(pairs).reshape(-1, 2), np.zeros((len(numbers), counts.max())))

    def _bands(self, width: int) -> list[range]:
        """Runs of whole districts within blocks, without the indicators."""
        bands: list[range] = []
        block_bounds = set(self._layout.block_bounds)
        for first, end in pairwise([0, *accumulate(map(len, self._layout.districts))]):
            if first in self._indicators:
                continue
            is_adjacent = bands and bands[-1].stop == first and first not in block_bounds
            has_room = is_adjacent and len(bands[-1]) * width < BAND_CELLS
            bands.append(range(bands.pop().start if has_room else first, end))
        return bands

    @cached_property
    def _template(self) -> Panel:
        layout, root = self._layout, self._root()
        if not self._by_district:
            panel = layout.new_panel([], root.shape[1])
            panel.z[: len(root), : root.shape[1]] = root
            for i in self._indicators:
                panel.widths[i] = np.flatnonzero(root[i]).max(initial=0) // LANES * LANES + LANES
            return panel
        families = [
            (copies, [layout.row[name] for name in names])
            for copies, names in zip(self._copies, layout.districts, strict=True)
        ]
        widest = max((len(copies) + len(members) for copies, members in families), default=1)
        panel = layout.new_panel([], min(widest, root.shape[1]), self._n_copies)
        for copies, members in families:
            triangle = _triangle(root[[*copies, *members]])
            panel.z[[*copies.values(), *members], : triangle.shape[1]] = triangle
            reach = (len(copies) + np.arange(len(members))) // LANES * LANES + LANES
            panel.widths[members] = np.minimum(reach, panel.z.shape[1])
        return panel

    def _root(self) -> np.ndarray:
        """A row for each variable. It is zero for a latent, and in a block whose moments each chain fills in."""
        ranks = [min(block.n, len(block.sd)) if block.sufficient else len(block.sd) for block in self._moments]
        root = np.zeros((len(self._scale), max(ranks, default=1)))
        for block, rank, observed in zip(self._moments, ranks, self._layout.observed, strict=False):
            if block.sufficient:
                eigenvalues, vectors = np.linalg.eigh(block.correlation)
                axes = vectors[:, -rank:] * np.sqrt(eigenvalues[-rank:].clip(0))
                root[observed, :rank] = math.sqrt(block.scatter_weight) * block.sd[:, None] * _triangle(axes)
        return root / self._scale[:, None]


def _triangle(root: np.ndarray) -> np.ndarray:
    """The lower triangular root with the same products of rows."""
    return np.transpose(np.linalg.qr(root.T, mode="r"))


def _indicators(layout: Layout) -> dict[int, list[int]]:
    """The row of each variable that `kernels.indicators` takes, with those of its parents."""
    excluded = layout.latent.union(layout.arrows.parent.tolist())
    alone = (layout.row[name] for name, *spouses in layout.districts if not spouses)
    parents = {i: layout.parents(range(i, i + 1)) for i in alone if i not in excluded}
    return {i: rows for i, rows in parents.items() if 0 < len(rows) <= MOST_LOADINGS and layout.latent.issuperset(rows)}
