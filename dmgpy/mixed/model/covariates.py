"""Categorical covariates: `school -> visual` becomes an edge from each of the school's dummies."""

from dataclasses import dataclass, field, replace
from itertools import combinations, product

import pandas as pd

from dmgpy.categories import dummy_code
from dmgpy.data import Data, column_names, mostly_numbers, place, select_columns
from dmgpy.errors import InputError
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, Edge, Statement


@dataclass(frozen=True)
class Covariates:
    """Each categorical covariate's levels, the reference first."""

    levels: dict[str, list] = field(default_factory=dict)

    def code(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with each covariate replaced, where it stands, by its dummies."""
        if not self.levels:
            return frame
        names = column_names(frame)
        parts = [
            self._dummies(frame, name) if name in self.levels else frame.iloc[:, k] for k, name in enumerate(names)
        ]
        coded = pd.concat(parts, axis=1)
        coded.attrs = frame.attrs
        return coded

    def _dummies(self, frame: pd.DataFrame, name: str) -> pd.DataFrame:
        return dummy_code(frame, name, self.levels[name])


def code_covariates(statements: list[Statement], data: Data | None) -> tuple[Covariates, list[Statement], Data | None]:
    """Code the text or categorical columns that have children and no parent, in both the statements and the data.

    One covariate's dummies are correlated with each other, and each has the covariate's edges.
    """
    if not isinstance(data, pd.DataFrame):
        return Covariates(), statements, data
    arrows = [line for line in statements if isinstance(line, Edge) and line.arrow == DIRECTED]
    ordinal = {name for line in statements if isinstance(line, syntax.Ordinals) for name in line.names}
    roots = {edge.source for edge in arrows} - {edge.target for edge in arrows} - ordinal
    names = [name for name in column_names(data) if name in roots]
    levels = {
        name: list(pd.Categorical(column).remove_unused_categories().categories)
        for name, column in zip(names, select_columns(data, names), strict=True)
        if isinstance(column.dtype, pd.CategoricalDtype) or not (column.dtype.kind in "mM" or mostly_numbers(column))
    }
    covariates = Covariates(levels)
    dummies = {name: list(dummy_code(data, name).columns) for name in levels}
    coded: list[Statement] = []
    for line in statements:
        if isinstance(line, Edge | syntax.CoefficientPrior) and (line.source in levels or line.target in levels):
            pairs = list(product(dummies.get(line.source, [line.source]), dummies.get(line.target, [line.target])))
            if isinstance(line, Edge) and line.label and len(pairs) > 1:
                cause = f"the label {line.label} stands on a categorical covariate with several dummies"
                raise InputError(cause, "Code the dummies as columns, and label each", line.place or place(data))
            coded += [replace(line, source=source, target=target) for source, target in pairs]
        elif isinstance(line, syntax.Variables):
            coded.append(replace(line, names=tuple(new for name in line.names for new in dummies.get(name, [name]))))
        else:
            coded.append(line)
    coded += [Edge(first, BIDIRECTED, second) for own in dummies.values() for first, second in combinations(own, 2)]
    return covariates, coded, covariates.code(data)
