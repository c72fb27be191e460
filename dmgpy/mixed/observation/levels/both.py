"""What the two levels of a model share: their table, the way to read new rows, and the likelihood."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dmgpy.data import column_names, place
from dmgpy.errors import InputError, Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.multiblock.groups import row_codes
from dmgpy.mixed.observation.categories import incomplete_factors
from dmgpy.mixed.observation.gaussian.rows import Rows
from dmgpy.mixed.observation.levels.table import ClusteredTable, clustered_table
from dmgpy.mixed.observation.sample import Coding

if TYPE_CHECKING:
    from dmgpy.mixed.observation.levels.likelihood import TwoLevelLikelihood

NO_LIKELIHOOD = "the likelihood of ordinal columns at two levels has no closed form"


@dataclass(frozen=True)
class BothLevels:
    """`coding` reads all the columns, and `column` names the clusters. `separate` has the
    rows and the clusters' means, each as if they were independent, and `moments` the levels' rough ones."""

    table: ClusteredTable
    coding: Coding
    column: str
    separate: list[Rows]
    moments: list[Moments]

    @property
    def blocks(self) -> list[Block]:
        return [level.block for level in self.separate]

    def read(self, frame: pd.DataFrame) -> ClusteredTable:
        """New rows, coded as the training rows are."""
        if self.column not in column_names(frame):
            cause = f"there is no column {self.column}, which a two-level model needs for each row's cluster"
            raise InputError(cause, "Add it. A row that stands alone needs a name to itself", place(frame))
        training = np.hstack(
            [self.table.within, np.delete(self.table.between, self.table.shared[1], 1)[self.table.cluster]]
        )
        values = self.coding.values(self.coding.covariates.code(frame), training, is_new=True)
        columns = [level.coding.written for level in self.separate]
        table = clustered_table(values, columns, *row_codes(frame, self.column, "cluster"), frame)
        self.check_categories(table, frame)
        return table

    def check_categories(self, table: ClusteredTable, lines: pd.DataFrame) -> None:
        between = table.between[table.cluster]
        between[:, table.shared[1]] = 0.0
        for level, values in zip(self.separate, (table.within, between), strict=True):
            for factor in incomplete_factors(level.block, self.coding.covariates, level.values, values):
                name, row = level.coding.written[factor.columns[0]], np.isnan(values[:, factor.columns[0]]).argmax()
                cause = "the category is missing, and a two-level model cannot impute a binary or categorical covariate"
                raise InputError(f"in {name}, {cause}", "Fill it in, or remove such rows", place(lines, int(row)))

    @cached_property
    def likelihood(self) -> TwoLevelLikelihood:
        from dmgpy.mixed.observation.levels.likelihood import TwoLevelLikelihood

        if self.coding.levels:
            raise Unavailable(NO_LIKELIHOOD)
        return TwoLevelLikelihood(self.moments)
