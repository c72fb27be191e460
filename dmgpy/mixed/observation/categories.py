"""Binary and categorical covariates with missing values, as the cells of contingency tables."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.covariates import Covariates
from dmgpy.mixed.model.parameters import in_block

MOST_CELLS = 4096
LEAST_BINARY_VALUES = 5
RAKING_STEPS = 8


@dataclass(frozen=True, eq=False)
class Factor:
    """A binary column, or one covariate's dummies. `values` has a row for each level, the reference first."""

    columns: list[int]
    values: np.ndarray

    def indicators(self, rows: np.ndarray) -> np.ndarray:
        """For each level, 1 if a row has it and else 0. Of a mean, these are the levels' shares."""
        dummies = (rows[:, self.columns] - self.values[0]) / np.ptp(self.values, axis=0)
        return np.column_stack([1 - dummies.sum(axis=1), dummies])

    def codes(self, rows: np.ndarray) -> np.ndarray:
        """Each row's level, or -1."""
        return np.where(np.isnan(rows[:, self.columns[0]]), -1, self.indicators(rows).argmax(axis=1))


@dataclass(frozen=True, eq=False)
class ContingencyTable:
    """Factors that are all joined, and the `training` rows. Its cells' probabilities have a Dirichlet prior."""

    factors: list[Factor]
    training: np.ndarray
    weights: np.ndarray | None = None

    @property
    def columns(self) -> list[int]:
        return [column for factor in self.factors for column in factor.columns]

    @cached_property
    def levels(self) -> np.ndarray:
        """By cell and factor."""
        return np.array(list(product(*(range(len(factor.values)) for factor in self.factors))))

    @cached_property
    def values(self) -> np.ndarray:
        """By cell and column."""
        return np.hstack([factor.values[codes] for factor, codes in zip(self.factors, self.levels.T, strict=True)])

    @cached_property
    def prior_counts(self) -> np.ndarray:
        """Half a row for each cell, shared out as if the factors were independent."""
        shares = (np.nanmean(factor.indicators(self.training), axis=0) for factor in self.factors)
        cells = np.prod([share[codes] for share, codes in zip(shares, self.levels.T, strict=True)], axis=0)
        return cells.clip(1e-9) * len(cells) / 2

    def candidates(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each row, the cells that agree with the levels that it shows."""
        codes = np.column_stack([factor.codes(rows) for factor in self.factors])
        patterns, which = np.unique(codes, axis=0, return_inverse=True)
        cells = [np.flatnonzero(((self.levels == pattern) | (pattern < 0)).all(axis=1)) for pattern in patterns]
        return [cells[k] for k in which.ravel()]

    @cached_property
    def _complete_counts(self) -> np.ndarray:
        known = {row: cells[0] for row, cells in enumerate(self.candidates(self.training)) if len(cells) == 1}
        weights = None if self.weights is None else self.weights[list(known)]
        return np.bincount(list(known.values()), weights, len(self.levels)) + self.prior_counts

    def probabilities(self, means: np.ndarray) -> np.ndarray:
        """By draw and cell: the complete rows' table, raked to the margins in each draw's `means` of the columns."""
        table = np.tile(self._complete_counts, (len(means), 1))
        margins = [factor.indicators(means).clip(0.1 / len(self.training)) for factor in self.factors]
        for _ in range(RAKING_STEPS):
            for margin, codes in zip(margins, self.levels.T, strict=True):
                table *= (margin / (table @ np.eye(margin.shape[1])[codes]))[:, codes]
        return table / table.sum(axis=1, keepdims=True)


def incomplete_factors(block: Block, covariates: Covariates, training: np.ndarray, rows: np.ndarray) -> list[Factor]:
    """The categorical covariates, with no fixed or tied moment, that `rows` lack somewhere: the most lacking first."""
    lacking, index = np.isnan(rows).sum(axis=0), block.graph.index
    if not lacking.any():
        return []
    constrained = {p.target for p in block.table if p.label or p.value is not None}

    def factors() -> Iterator[Factor]:
        for name in covariates.predictors:
            names = [in_block(column, block.name) for column in covariates.coded([name])]
            if names[0] not in index or constrained.intersection(names) or not lacking[index[names[0]]]:
                continue
            columns = [index[column] for column in names]
            shown = training[~np.isnan(training[:, columns[0]]), columns[0]]
            if name in covariates.levels:
                yield Factor(columns, np.eye(len(columns) + 1)[:, 1:])
            elif len(values := np.unique(shown)) == 2 and len(shown) >= LEAST_BINARY_VALUES:
                yield Factor(columns, values[:, None])

    return sorted(factors(), key=lambda factor: -lacking[factor.columns[0]])


def contingency_tables(
    block: Block, factors: list[Factor], training: np.ndarray, weights: np.ndarray | None = None
) -> list[ContingencyTable]:
    """A factor is left out, and so stays Gaussian, if it is joined to only part of a table, or to two, or if the
    tables would cross to more than `MOST_CELLS` cells."""
    names, joined = block.observed, block.graph.bidirected
    tables: list[list[Factor]] = []
    for factor in factors:
        if len(factor.values) * math.prod(len(f.values) for table in tables for f in table) > MOST_CELLS:
            continue
        spouses = joined[names[factor.columns[0]]]
        links = [[names[other.columns[0]] in spouses for other in table] for table in tables]
        near = [k for k, linked in enumerate(links) if any(linked)]
        if not near:
            tables.append([factor])
        elif len(near) == 1 and all(links[near[0]]):
            tables[near[0]].append(factor)
    return [ContingencyTable(table, training, weights) for table in tables]
