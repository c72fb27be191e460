"""A row that lacks a categorical covariate, as a mixture over the cells that it may be in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.categories import ContingencyTable
from dmgpy.mixed.observation.row_densities import GaussianDensities, RowDensities

_DENSITIES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Mixture:
    """`gaussian` gives the densities of rows with every covariate taken as Gaussian. Those of the rest of a row given
    its cell are right, and are the ratio of the whole row's to the dummies'."""

    block: Block
    moments: Moments
    tables: list[ContingencyTable]
    gaussian: Callable[[np.ndarray], RowDensities]

    @cached_property
    def columns(self) -> list[int]:
        return sorted(column for table in self.tables for column in table.columns)

    def values_of(self, column: int) -> np.ndarray:
        """Its two values, the lower first."""
        table = next(table for table in self.tables if column in table.columns)
        return np.unique(table.values[:, table.columns.index(column)])

    def log_densities(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """By row and draw. The levels that a row shows keep their Gaussian density, as in a complete row."""
        logs = self._of_dummies(rows, draws, rng)
        for r, _, terms in self._terms(rows, draws, rng):
            logs[r] += np.logaddexp.reduce(terms)
        return logs

    def impute(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A draw of the `columns`, and their conditional means, each by draw, row and column."""
        drawn = np.tile(rows[:, self.columns], (len(draws), 1, 1))
        means, lacking = drawn.copy(), np.flatnonzero(np.isnan(drawn[0]).any(axis=1))
        for r, filled, terms in self._terms(rows[lacking], draws, rng):
            drawn[:, lacking[r]] = filled[(terms + rng.gumbel(size=terms.shape)).argmax(axis=0)]
            means[:, lacking[r]] = np.exp(terms - np.logaddexp.reduce(terms)).T @ filled
        return drawn, means

    def _terms(
        self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each row's position; its `columns` in each cell that it may be in; and by cell and draw, the log of the
        cell's probability, given the levels shown, times the density of the rest of the row."""
        if not len(rows):
            return
        means = self.block.equations.mean(draws)
        shares = [np.log(table.probabilities(means)).T for table in self.tables]
        choices = list(zip(*(table.candidates(rows) for table in self.tables), strict=True))
        sizes = np.array([np.prod([len(cells) for cells in choice]) for choice in choices])
        batch = (sizes.cumsum() - sizes) * len(draws) // _DENSITIES_AT_ONCE
        for members in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(batch)) + 1):
            cells = np.array([cell for r in members for cell in product(*choices[r])])
            filled, priors = np.repeat(rows[members], sizes[members], axis=0), np.zeros((len(cells), len(draws)))
            for table, share, cell in zip(self.tables, shares, cells.T, strict=True):
                shown = filled[:, table.columns]
                filled[:, table.columns] = np.where(np.isnan(shown), table.values[cell], shown)
                priors += share[cell]
            logs = _log_densities(self.gaussian(filled), draws, rng) - self._of_dummies(filled, draws, rng)
            for r, at in zip(members, np.split(np.arange(len(cells)), sizes[members].cumsum()[:-1]), strict=True):
                yield r, filled[at][:, self.columns], logs[at] + priors[at] - np.logaddexp.reduce(priors[at])

    def _of_dummies(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        block = self.block.restricted({self.block.observed[column] for column in self.columns})
        values, logs = rows[:, self.columns], np.zeros((len(rows), len(draws)))
        if (showing := ~np.isnan(values).all(axis=1)).any():
            densities = GaussianDensities(block, self.moments.of(self.columns), values[showing])
            logs[showing] = _log_densities(densities, draws, rng)
        return logs


class MixtureDensities(RowDensities):
    def __init__(self, mixture: Mixture, rows: np.ndarray) -> None:
        super().__init__(mixture.block, rows)
        gaussian = mixture.gaussian(rows)
        self._mixture, self.cubes, self.effort = mixture, gaussian.cubes, gaussian.effort

    def correction(self, draws: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """That of each row in a cell drawn for it."""
        rows = self.rows[np.argsort(self.order)]
        rows[:, self._mixture.columns] = self._mixture.impute(rows, draws[-1:], rng)[0][0]
        return self._mixture.gaussian(rows).correction(draws, rng)

    def _tiles(
        self, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        mixture, step = self._mixture, max(1, _DENSITIES_AT_ONCE // len(draws))
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            logs = _log_densities(mixture.gaussian(rows[part]), draws, rng)
            if (lacking := np.isnan(rows[part, mixture.columns]).any(axis=1)).any():
                logs[lacking] = mixture.log_densities(rows[part][lacking], draws, rng)
            yield part, logs


def _log_densities(densities: RowDensities, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    logs = np.empty((len(densities.rows), len(draws)))
    for members, part in densities.by_row(draws, rng):
        logs[members] = part
    return logs
