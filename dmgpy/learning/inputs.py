"""The data that a graph is learned from, in standard units."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dmgpy.covariance.matrices import standardized
from dmgpy.data import (
    CovarianceData,
    Data,
    collinear_columns,
    column_names,
    data_warnings,
    expand_columns,
    measured_columns,
    numeric_values,
    place,
)
from dmgpy.errors import InputError, Place, listing
from dmgpy.mixed.model.ranks import ranks_need_rows, stands_for_all
from dmgpy.mixed.observation.ranks.margins import rank_scores
from dmgpy.syntax.statements import INTERCEPT

LEAST_ROWS = 5

Columns = str | Sequence[str] | None


@dataclass(frozen=True)
class Standardized:
    """Columns of mean 0 and variance 1; `sd` gives them their units back.

    `rows` is None for a covariance matrix. `correlation` takes each missing value as 0, and then serves only for
    starting points and proposals. `normal_scores`, `rescaled_rows` and `kappa` say what `tails` has done.

    The columns at the positions `ranked` hold normal scores, and stand for variables whose `sd` is 1. Of what
    those would tell of a correlation, every pair's ranks tell at least the share `least_information`.
    """

    names: list[str]
    skipped: list[str]
    n: int
    sd: np.ndarray
    correlation: np.ndarray
    rows: np.ndarray | None = None
    warnings: list[str] = field(default_factory=list)
    ranked: list[int] = field(default_factory=list)
    normal_scores: bool = False
    rescaled_rows: bool = False
    kappa: float = 0.0
    least_information: float = 1.0

    @property
    def effective_n(self) -> int:
        """The number of Gaussian rows that would tell as much of a correlation."""
        return round(self.n / (1 + self.kappa))

    @property
    def scatter(self) -> np.ndarray:
        return (self.effective_n - 1) * self.correlation

    @cached_property
    def n_missing(self) -> int:
        return 0 if self.rows is None else int(np.isnan(self.rows).sum())

    @property
    def incomplete(self) -> np.ndarray | None:
        """The rows, if a value is missing."""
        return self.rows if self.n_missing else None


def standard_units(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with columns of mean 0 and variance 1, their correlations with 0 for what is missing, and their SDs."""
    rows = rows - np.nanmean(rows, axis=0)
    rows /= (sd := np.nanstd(rows, axis=0, ddof=1))
    filled = np.nan_to_num(rows)
    return rows, np.ascontiguousarray(standardized(filled.T @ filled)[0]), sd


def standardize(
    data: Data, ignore: Columns, most: int, named: Collection[str] = (), ranks: Columns = None
) -> Standardized:
    """Take every numeric column that is not ignored, if there are from 2 to `most`.

    Empty rows are left out, and so are ids, unless the user has `named` them.
    """
    columns, where = column_names(data), place(data)
    ignored = set(expand_columns(ignore, columns))
    chosen = [] if (is_all := stands_for_all(ranks, columns)) else _ranked_columns(data, ranks, ignored)
    measured, warnings = measured_columns(data, {*ignored, *named, *chosen})
    names = [name for name in measured if name not in ignored]
    if not 2 <= len(names) <= most:
        cause = f"this kind of graph takes from 2 to {most:,} columns of numbers, and there are {len(names):,}"
        raise InputError(
            cause, "Drop columns with --ignore" if len(names) > 2 else "Check the table and --ignore", where
        )
    if INTERCEPT in names:
        raise InputError(f"{INTERCEPT} stands for the intercept in a graph", "Rename the column", where)
    skipped = [name for name in columns if name not in names]
    ranked = [k for k, name in enumerate(names) if is_all or name in chosen]

    if isinstance(data, CovarianceData):
        if ranked:
            raise ranks_need_rows(listing(names[k] for k in ranked))
        n, rows, matrix = data.n, None, data.matrix.loc[names, names].to_numpy()
        correlation, sd = np.ascontiguousarray(standardized(matrix)[0]), np.sqrt(matrix.diagonal())
    else:
        rows = numeric_values(data, names, missing=True)
        for k in ranked:
            rows[:, k] = rank_scores(rows[:, k])
        rows, correlation, sd = standard_units(rows[~np.isnan(rows).all(axis=1)])
        n, sd[ranked] = len(rows), 1.0
    if n < LEAST_ROWS:
        raise InputError(f"there are {n} rows", f"Learning a graph takes {LEAST_ROWS} or more", where)
    sample = Standardized(
        names=names,
        skipped=skipped,
        n=n,
        sd=sd,
        correlation=correlation,
        rows=rows,
        warnings=warnings + data_warnings(data, [name for k, name in enumerate(names) if k not in ranked]),
        ranked=ranked,
    )
    _check_collinearity(sample, where)
    return sample


def _ranked_columns(data: Data, ranks: Columns, ignored: set[str]) -> list[str]:
    """Those that are named, each of which must hold numbers."""
    names = expand_columns(ranks, column_names(data))
    if both := listing(name for name in names if name in ignored):
        raise InputError(f"{both} cannot be both ranked and ignored", "Leave it out of one of the two")
    if names and not isinstance(data, CovarianceData):
        numeric_values(data, names, missing=True)
    return names


def collinear(names: Sequence[str], where: Place | None = None) -> InputError:
    cause = f"{listing(names)} are collinear, or too nearly so, as a copy or a total is beside its parts"
    return InputError(cause, "Drop one of them with --ignore", where)


def _check_collinearity(sample: Standardized, where: Place) -> None:
    """Any n columns of n centred rows are collinear, so only a relation among fewer is a fault."""
    n, scatter = sample.n, sample.correlation
    if sample.incomplete is not None:
        complete = sample.incomplete[~np.isnan(sample.incomplete).any(axis=1)]
        if (n := len(complete)) <= len(scatter) + LEAST_ROWS:
            return
        scatter = np.cov(complete.T)
    related = collinear_columns(scatter, sample.names)
    if len(related) > 1 and (n > len(scatter) or 2 * len(related) < n):
        raise collinear(related, where)
    copies = np.argwhere(np.triu(np.abs(sample.correlation) > 1 - 1e-12, 1))
    if len(copies) and n > 2 * LEAST_ROWS:
        raise collinear([sample.names[i] for i in copies[0]], where)
