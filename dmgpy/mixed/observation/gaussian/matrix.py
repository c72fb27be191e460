"""A covariance matrix in place of the rows, with or without means."""

from itertools import compress
from typing import NoReturn, Self

import numpy as np

from dmgpy.data import CovarianceData, Missing, place
from dmgpy.errors import InputError, Place, Unavailable, listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.base import Observations, are_equal, other_data
from dmgpy.mixed.observation.sample import Coding


class CovarianceMatrix(Observations):
    """With means it has a mean structure, as rows have. Without them they are taken as 0, and determine nothing."""

    def __init__(self, block: Block, coding: Coding, moments: Moments, where: Place | None = None) -> None:
        super().__init__(block, coding, moments)
        self._place = where

    @classmethod
    def of_data(cls, block: Block, coding: Coding, data: CovarianceData) -> Self:
        if absent := [name for name in coding.written if name not in data.columns]:
            cause = f"the matrix of the group {block.name} lacks {listing(absent)}"
            raise InputError(cause, "Give every group's matrix the model's columns", place(data))
        rows, columns = ([axis.get_loc(name) for name in coding.written] for axis in data.matrix.axes)
        covariance = data.matrix.to_numpy()[np.ix_(rows, columns)]
        sd = np.sqrt(covariance.diagonal())
        if data.mean is not None:
            moments = Moments(data.n, data.mean.to_numpy()[columns], sd, covariance / sd / sd[:, None])
            return cls(block, coding, moments, place(data))
        for intercept in (block.table[k] for k in block.equations.intercepts.columns):
            if intercept.value:
                cause = f"{intercept.name} is fixed at {intercept.value:g}, but a covariance matrix has no means"
                raise InputError(cause, "Add a row MEAN, give the table of rows, or remove this line", intercept.place)
        moments = Moments(data.n, np.zeros(len(sd)), sd, covariance / sd / sd[:, None], has_means=False)
        return cls(block, coding, moments, place(data))

    @property
    def unobserved(self) -> list[str]:
        intercepts = self.block.equations.intercepts.columns
        return [] if self.moments.has_means else [self.block.table[k].name for k in intercepts]

    def facts(self) -> dict[str, str]:
        means = " and means" if self.moments.has_means else ", so with no means"
        return super().facts() | {"Rows": f"{self.moments.n:,} (from a covariance matrix{means})"}

    def restricted(self, block: Block) -> Observations:
        at = [self.block.graph.index[name] for name in block.observed]
        return CovarianceMatrix(block, self.coding, self.moments.of(at), self._place)

    def match(self, other: Observations, both: str) -> np.ndarray:
        if not isinstance(other, CovarianceMatrix):
            raise other_data(f"of {both}, one is fitted to rows and the other to a covariance matrix")
        ours, theirs, at = self.moments, other.moments, [other.block.graph.index[name] for name in self.block.observed]
        differs = ~(are_equal(ours.sd, theirs.sd[at]) & are_equal(ours.mean, theirs.mean[at]))
        differs |= (abs(ours.correlation - theirs.correlation[np.ix_(at, at)]) > 1e-9).any(axis=0)
        if names := listing(compress(self.block.observed, differs)):
            raise other_data(f"{both} are fitted to different rows: the values of {names} differ")
        return np.arange(0)

    def rows(self, purpose: str) -> NoReturn:
        raise InputError(f"{purpose} are not available from a covariance matrix", "Give the table of rows", self._place)

    def training_densities(self, part: slice | np.ndarray = slice(None)) -> NoReturn:
        raise Unavailable("a covariance matrix has no rows to leave out")

    def code(self, table: object, missing: Missing = None) -> np.ndarray:
        if not self.moments.has_means:
            cause = "the model is fitted to a covariance matrix, which has no means to place new rows by"
            raise InputError(cause, "Give it a row MEAN, or fit the model to the table of rows", self._place)
        return super().code(table, missing)
