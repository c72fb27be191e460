"""Categorical covariates: `school -> visual` becomes an edge from each of the school's dummies."""

from dataclasses import dataclass, field, replace
from itertools import combinations, product

import pandas as pd

from dmgpy.categories import category_levels, dummy_code, is_categorical, ordinal_levels
from dmgpy.data import Data, column_names, place, select_columns
from dmgpy.errors import InputError
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge, Statement


@dataclass(frozen=True)
class Covariates:
    """Each categorical covariate's levels, the reference first."""

    levels: dict[str, list] = field(default_factory=dict)

    @property
    def references(self) -> dict[str, object]:
        """The level that each covariate's dummies are set against."""
        return {name: levels[0] for name, levels in self.levels.items()}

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


def declared_ordinals(statements: list[Statement]) -> dict[str, tuple[str, ...]]:
    """Each column that is listed as ordinal, with its levels if a line gives them."""
    ordinal: dict[str, tuple[str, ...]] = {}
    for line in statements:
        if isinstance(line, syntax.Ordinals):
            ordinal |= {name: line.levels or ordinal.get(name, ()) for name in line.names}
    return ordinal


def exogenous_predictors(statements: list[Statement]) -> set[str]:
    """The variables that have a child and no parent, and covary only with others that have no parent."""
    edges = [line for line in statements if isinstance(line, Edge) and line.source != INTERCEPT]
    endogenous = {edge.target for edge in edges if edge.arrow == DIRECTED}
    covariances = [{edge.source, edge.target} for edge in edges if edge.is_covariance and edge.value != 0]
    confounded = {name for pair in covariances if pair & endogenous for name in pair}
    return {edge.source for edge in edges if edge.arrow == DIRECTED} - endogenous - confounded


def binary_covariates(statements: list[Statement], data: Data | None) -> dict[str, list[str]]:
    """The exogenous predictors that are listed as ordinal and have two levels, with those levels.

    As in lavaan, their children are regressed on the observed values, and not on a latent response.
    """
    if not isinstance(data, pd.DataFrame):
        return {}
    ordinal = declared_ordinals(statements)
    candidates = exogenous_predictors(statements) & ordinal.keys()
    names = [name for name in column_names(data) if name in candidates]
    binary = [name for name, column in zip(names, select_columns(data, names), strict=True) if column.nunique() == 2]
    return {name: ordinal_levels(data, name, ordinal[name], []) for name in binary}


def code_covariates(
    statements: list[Statement], data: Data | None, binary: dict[str, list[str]]
) -> tuple[Covariates, list[Statement], Data | None]:
    """Code the text or categorical columns that have children and no parent, in both the statements and the data.

    One covariate's dummies are correlated with each other, and each has the covariate's edges. The `binary`
    covariates stop being ordinal.
    """
    if not isinstance(data, pd.DataFrame):
        return Covariates(), statements, data
    arrows = [line for line in statements if isinstance(line, Edge) and line.arrow == DIRECTED]
    ordinal = declared_ordinals(statements).keys() - binary.keys()
    roots = {edge.source for edge in arrows} - {edge.target for edge in arrows} - ordinal
    names = [name for name in column_names(data) if name in roots and is_categorical(data, name)]
    levels = {name: binary.get(name) or category_levels(data, name) for name in names}
    covariates = Covariates(levels)
    dummies = {name: list(dummy_code(data, name, levels[name]).columns) for name in levels}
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
        elif isinstance(line, syntax.Ordinals):
            coded.append(replace(line, names=tuple(name for name in line.names if name in ordinal)))
        else:
            coded.append(line)
    for columns in dummies.values():
        coded += [Edge(first, BIDIRECTED, second) for first, second in combinations(columns, 2)]
    return covariates, coded, covariates.code(data)
