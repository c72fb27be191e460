"""Which columns are ranked, and the models in which they can be.

A ranked column is an ordinal one with a level for each of its values, whose thresholds are no parameters. So its
underlying variable has the same origin and units: an intercept of 0 and an error variance of 1.
"""

from collections.abc import Sequence

import pandas as pd

from dmgpy.data import Data, expand_columns
from dmgpy.data.categories import is_categorical
from dmgpy.errors import InputError, listing
from dmgpy.graphs.variables import mentioned_names
from dmgpy.mixed.model.covariates import exogenous_predictors
from dmgpy.mixed.model.growth import growth_factors
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import Statement


def with_ranks(model: Model, statements: list[Statement], columns: list[str], data: Data | None) -> list[Statement]:
    """The statements with a line for the columns that the option `ranks` stands for."""
    ordinal = {name for line in statements if type(line) is syntax.Ordinals for name in line.names}
    if stands_for_all(model.ranks, columns):
        names = [name for name in _quantities(statements, columns, data) if name not in ordinal]
    else:
        names = expand_columns(model.ranks, columns)
    if names:
        statements = [*statements, syntax.Ranks(tuple(names))]
    with_thresholds = {line.variable for line in statements if isinstance(line, syntax.Threshold)}
    for line in (line for line in statements if isinstance(line, syntax.Ranks)):
        if both := listing(name for name in line.names if name in ordinal or name in with_thresholds):
            remedy = "Choose one: ordinal gives thresholds between a few levels, and ranks takes any number of values"
            raise InputError(f"{both} cannot be both ordinal and ranked", remedy, line.place)
    return statements


def stands_for_all(ranks: str | Sequence[str] | None, columns: list[str]) -> bool:
    if not (isinstance(ranks, str) and ranks.strip() == "all"):
        return False
    if "all" in columns:
        cause = "the ranked columns are given as `all`, which is also the name of a column"
        raise InputError(cause, "For that column write the range all:all, and for every column give their names")
    return True


def ranks_need_rows(names: str) -> InputError:
    return InputError(f"{names} cannot be ranked in a covariance matrix", "Give the table of rows")


def _quantities(statements: list[Statement], columns: list[str], data: Data | None) -> list[str]:
    """The columns that the model names, but for covariates that are to be coded as dummies."""
    mentions, predictors = mentioned_names(statements), exogenous_predictors(statements)
    latent = {name for line in statements if isinstance(line, syntax.Latents) for name in line.names}
    named = [name for name in columns if name in mentions and name not in latent]
    if not isinstance(data, pd.DataFrame):
        return named
    return [name for name in named if not (name in predictors and is_categorical(data, name))]


def not_ranked(specification: Specification) -> list[str]:
    """The ordinal variables that have thresholds."""
    ranked = set(specification.ranked)
    return [name for name in specification.ordinal if name not in ranked]


def check_ranks(specification: Specification, has_rows: bool) -> None:
    """Refuse what needs more of a column than its order in one set of independent rows."""
    if not (names := listing(specification.written_names(specification.ranked))):
        return
    instead = "or use ordinal or transformed columns in place of ranks"
    if not has_rows:
        raise ranks_need_rows(names)
    if specification.cluster or specification.weights:
        cause = f"the rank likelihood of {names} is no sum over rows, so it cannot allow for clusters or weights"
        raise InputError(cause, "Transform those columns, as by a logarithm, in place of ranks")
    if specification.equal:
        cause = f"each group or occasion has its own transform of the ranked {names}, so they share no scale to tie"
        raise InputError(cause, f"Compare standardised values with nothing made equal, {instead}")
    if any(set(specification.ranked).intersection(factors.indicators) for factors in growth_factors(specification)):
        cause = f"the ranked {names} each have their own transform, so they share no scale on which to grow"
        raise InputError(cause, "Give all the occasions one transform, such as a logarithm, in place of ranks")
    for name in specification.ranked:
        if not (intercept := specification.intercept(name)).by_default and intercept.value != 0:
            cause = f"ranks do not show the mean of {specification.written_name(name)}, so its intercept must be 0"
            raise InputError(cause, f"Remove what the model says of that intercept, {instead}", intercept.place)


def describe_ranks(specification: Specification) -> str:
    """The line "Ranks" of an output."""
    if not (names := listing(specification.written_names(specification.ranked), 100)):
        return ""
    within = " within each group" if specification.group else ""
    return (
        f"{names}: only their order{within} counts. Each stands for a Gaussian variable in units of its error's "
        "standard deviation, so read the standardised values"
    )
