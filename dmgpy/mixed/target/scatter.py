"""The data's scatter as a block for the density: a root R, with R R' the centred scatter in standard units."""

import math
from functools import cached_property
from itertools import accumulate

import numpy as np

from dmgpy.mixed.kernels.gaussian import Block, new_block
from dmgpy.mixed.kernels.rows import LANES
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.target.layout import Layout, indices

BAND_CELLS = 1024


class Scatter:
    """With no latents, the likelihood is a product over districts, and each needs only the scatter of its own members
    and their parents. Each then gets a narrow triangular root of its own, with a copy of each parent's row, which
    `arrows` point to. A sparse model's density so costs no more than its edges.
    """

    def __init__(self, layout: Layout, sample: Moments, scale: np.ndarray) -> None:
        self._layout, self._sample, self._scale = layout, sample, scale
        self.arrows, m = layout.arrows, len(layout.order)
        self._by_district = sample.sufficient and not len(self.arrows.latent) and len(self.arrows.child) <= 10 * m
        self._copies: list[dict[int, int]] = [{} for _ in layout.districts]
        self._n_copies = 0
        if self._by_district:
            district = np.repeat(np.arange(len(layout.districts)), [len(names) for names in layout.districts])
            edges = [(self._copies[district[i]], j) for i, j in zip(self.arrows.child, self.arrows.parent, strict=True)]
            for copies, parent in edges:
                if parent not in copies:
                    copies[parent], self._n_copies = m + 1 + self._n_copies, self._n_copies + 1
            self.arrows = self.arrows._replace(parent=indices([copies[parent] for copies, parent in edges]))

    def new_block(self) -> Block:
        own = self._template
        block = new_block(self._bounds(own.z.shape[1]), len(self.arrows.latent), own.n_columns, self._n_copies)
        block.z[:], block.widths[:] = own.z, own.widths
        return block

    def _bounds(self, width: int) -> list[int]:
        """Bands of whole districts. The terms of ordinal variables read all the rows afterwards, so they get one."""
        bounds, m = [0], len(self._layout.order)
        for end in accumulate(map(len, self._layout.districts)):
            if end == m or ((end - bounds[-1]) * width >= BAND_CELLS and self._sample.sufficient):
                bounds.append(end)
        return bounds

    @cached_property
    def _template(self) -> Block:
        layout, root = self._layout, self._root()
        if not self._by_district:
            block = new_block([0, len(root)], len(self.arrows.latent), root.shape[1])
            block.z[: len(root), : root.shape[1]] = root
            return block
        members = [[layout.row[name] for name in names] for names in layout.districts]
        widest = max(len(copies) + len(own) for copies, own in zip(self._copies, members, strict=True))
        block = new_block([0, len(root)], 0, min(widest, root.shape[1]), self._n_copies)
        for copies, own in zip(self._copies, members, strict=True):
            triangle = np.transpose(np.linalg.qr(root[[*copies, *own]].T, mode="r"))
            block.z[[*copies.values(), *own], : triangle.shape[1]] = triangle
            block.widths[own] = np.minimum(
                (len(copies) + np.arange(len(own))) // LANES * LANES + LANES, block.z.shape[1]
            )
        return block

    def _root(self) -> np.ndarray:
        """A row for each variable. It is zero for a latent, and for incomplete data, which each chain completes."""
        sample, observed = self._sample, self._layout.observed
        rank = min(sample.n, len(observed)) if sample.sufficient else len(observed)
        root = np.zeros((len(self._scale), rank))
        if sample.sufficient:
            eigenvalues, vectors = np.linalg.eigh(sample.correlation)
            axes = vectors[:, -rank:] * np.sqrt(eigenvalues[-rank:].clip(0))
            root[observed] = math.sqrt(sample.n - 1) * sample.sd[:, None] * axes
        return root / self._scale[:, None]
