"""The data's scatter as a panel for the density: a root R, with R R' each block's centred scatter in standard units."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from dmgpy.mixed.kernels.gaussian import Panel
from dmgpy.mixed.kernels.rows import LANES
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.target.layout import Layout, indices

BAND_CELLS = 1024


class Scatter:
    """With no latents, the likelihood is a product over districts, and each needs only the scatter of its members and
    their parents. Each then gets a narrow triangular root, with a copy of each parent's row, which `arrows` point to.
    A sparse model's density so costs no more than its edges.
    """

    def __init__(self, layout: Layout, moments: Sequence[Moments], scale: np.ndarray) -> None:
        self._layout, self._moments, self._scale, self.arrows = layout, moments, scale, layout.arrows
        self._is_constant = all(block.sufficient for block in moments)
        is_sparse = not len(self.arrows.latent) and len(self.arrows.child) <= 10 * len(layout.row)
        self._by_district = self._is_constant and is_sparse
        self._copies: list[dict[int, int]] = [{} for _ in layout.districts]
        self._n_copies = 0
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
        bounds = self._bounds(template.z.shape[1]) if self._is_constant else None  # ordinal terms read all the rows
        panel = self._layout.new_panel(counts, template.n_columns, self._n_copies, bounds)
        panel.z[:], panel.widths[:] = template.z, template.widths
        return panel

    def _bounds(self, width: int) -> list[int]:
        """Bands of whole districts, within blocks."""
        bounds, block_bounds = [0], set(self._layout.block_bounds)
        for end in accumulate(map(len, self._layout.districts)):
            if end in block_bounds or (end - bounds[-1]) * width >= BAND_CELLS:
                bounds.append(end)
        return bounds

    @cached_property
    def _template(self) -> Panel:
        layout, root = self._layout, self._root()
        if not self._by_district:
            panel = layout.new_panel([], root.shape[1])
            panel.z[: len(root), : root.shape[1]] = root
            return panel
        families = [
            (copies, [layout.row[name] for name in names])
            for copies, names in zip(self._copies, layout.districts, strict=True)
        ]
        widest = max((len(copies) + len(members) for copies, members in families), default=1)
        panel = layout.new_panel([], min(widest, root.shape[1]), self._n_copies)
        for copies, members in families:
            triangle = np.transpose(np.linalg.qr(root[[*copies, *members]].T, mode="r"))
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
                root[observed, :rank] = math.sqrt(block.scatter_weight) * block.sd[:, None] * axes
        return root / self._scale[:, None]
