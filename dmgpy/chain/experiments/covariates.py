"""Predictors that can only be observed, and whose values in the new runs are not yet known."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dmgpy.chain.coding import Coding, complete_rows
from dmgpy.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class Covariates:
    """The `columns` of a `coding` that will vary as in `sample`, their coded values in earlier runs. There may be none.

    A design's rows hold their means, and their covariance adds to each run's share of X'X.
    """

    coding: Coding
    columns: list[str]
    sample: np.ndarray

    @classmethod
    def of(cls, coding: Coding, columns: Sequence[str], earlier: pd.DataFrame | None) -> "Covariates":
        if not columns:
            return cls(coding, [], np.empty((1, 0)))
        if earlier is None:
            remedy = "Give --candidates that have these columns, or earlier runs with --from-fit or --existing"
            raise InputError(f"nothing shows how the covariates {listing(columns)} vary", remedy)
        part = coding.part(columns)
        return cls(coding, part.columns, part.matrix(complete_rows(earlier, part.columns)[0]))

    @cached_property
    def others(self) -> Coding:
        """The coding of the predictors that a design decides."""
        return self.coding.part(set(self.coding.columns) - set(self.columns))

    @cached_property
    def mask(self) -> np.ndarray:
        """Which columns of X are theirs."""
        return ~np.isin(self.coding.predictors, self.others.predictors)

    def completed(self, others: np.ndarray) -> np.ndarray:
        """X, from the other predictors' columns."""
        x = np.empty((len(others), len(self.mask)))
        x[:, ~self.mask], x[:, self.mask] = others, self.sample.mean(axis=0)
        return x

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """X, for a table that has the other predictors."""
        return self.completed(self.others.matrix(frame))

    @cached_property
    def deviations(self) -> np.ndarray:
        """What each earlier run would add to a design's row of X."""
        deviations = np.zeros((len(self.sample), len(self.mask)))
        deviations[:, self.mask] = self.sample - self.sample.mean(axis=0)
        return deviations
