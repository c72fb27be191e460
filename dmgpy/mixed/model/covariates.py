"""Covariates as in any regression: they are free to correlate, and `school -> visual` becomes an edge from each of
the school's dummies."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations, product

import numpy as np
import pandas as pd

from dmgpy.data import CovarianceData, Data, column_names, numeric_values, place, select_columns
from dmgpy.data.categories import category_levels, dummy_code, dummy_names, is_categorical, ordinal_levels
from dmgpy.errors import InputError, listing
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.model.products import Products
from dmgpy.spelling import respelling
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge, Statement

MOST_JOINED = 64
"""Past this many covariates, the parameters for their pairs would take most of a run's time and memory."""
ADDED_BY = "covariates"


@dataclass(frozen=True)
class Covariates:
    """`levels` has each categorical covariate's, the reference first. `free` are the columns, before coding, whose
    moments the model leaves to the data. Those that are `held` have no `<->`, and keep their sample correlations."""

    levels: dict[str, list] = field(default_factory=dict)
    free: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    apart: list[tuple[str, ...]] = field(default_factory=list)
    """The `independent` lines."""
    predictors: list[str] = field(default_factory=list)
    """The exogenous columns, free or joined by the text, whose missing values are imputed as categories if they are."""
    correlation: pd.DataFrame | None = field(default=None, compare=False)
    """That of the held covariates' coded columns."""
    products: Products = field(default_factory=dict)
    """As written, before coding."""

    def coded(self, names: Iterable[str]) -> list[str]:
        """These columns, with each categorical one replaced by its dummies, and a product by one for each dummy."""
        return [":".join(factors) for name in names for factors in self._coded_factors(name)]

    @property
    def coded_products(self) -> Products:
        return {":".join(factors): factors for name in self.products for factors in self._coded_factors(name)}

    def _coded_factors(self, name: str) -> Iterable[tuple[str, ...]]:
        factors = self.products.get(name, (name,))
        return product(*(dummy_names(each, self.levels[each]) if each in self.levels else [each] for each in factors))

    def describe(self) -> str:
        """The line "Covariates" of an output."""
        if self.held:
            return f"{listing(self.held)}, with their sample correlations"
        lines = [kept for line in self.apart if len(kept := [name for name in line if name in self.free]) > 1]
        if len(self.free) < 2:
            return listing(self.free)
        if any(len(line) == len(self.free) for line in lines):
            return f"{listing(self.free, 100)}, independent"
        exceptions = (f"{listing(line)} independent" for line in lines)
        return "; ".join([f"{listing(self.free, 100)}, free to correlate", *exceptions])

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
            dummy_code(frame, name, self.levels[name]) if name in self.levels else frame.iloc[:, k]
            for k, name in enumerate(names)
        ]
        coded = pd.concat(parts, axis=1)
        coded.attrs = frame.attrs
        return coded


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


def find_covariates(
    statements: list[Statement], data: Data | None, binary: dict[str, list[str]], literal: bool
) -> Covariates:
    """Text or categorical columns with children and no parent are to be coded, and so are the `binary` ones if they
    are text. A `literal` graph has no free covariate."""
    arrows = [line for line in statements if isinstance(line, Edge) and line.arrow == DIRECTED]
    children = {edge.target for edge in arrows if edge.source != INTERCEPT}
    roots = dict.fromkeys(edge.source for edge in arrows if edge.source not in children and edge.source != INTERCEPT)
    latent = {name for line in statements if isinstance(line, syntax.Latents) for name in line.names}
    names = [name for name in (roots if data is None else column_names(data)) if name in roots and name not in latent]
    levels, latent_responses = {}, declared_ordinals(statements).keys() - binary.keys()
    if isinstance(data, pd.DataFrame):
        uncoded = {edge.target for edge in arrows} | latent_responses
        categorical = [name for name in names if name not in uncoded and is_categorical(data, name)]
        levels = {name: binary.get(name) or category_levels(data, name) for name in categorical}
    if literal or any(isinstance(line, syntax.Degrees) for line in statements):
        return Covariates(levels)

    written = _with_written_moments(statements)
    apart = [line.names for line in statements if isinstance(line, syntax.Independent)]
    exogenous = exogenous_predictors(statements) - latent_responses
    free, predictors = [name for name in names if name not in written], [name for name in names if name in exogenous]
    covariates = Covariates(levels, free, apart=apart, predictors=predictors)
    if any(isinstance(line, syntax.AppliedDefaults) for line in statements):
        return covariates
    listed = {name for line in apart for name in line}
    loose = [name for name in covariates.free if name not in listed and name not in latent_responses]
    return _hold_if_too_many(covariates, loose, data) if len(loose) > 1 else covariates


def _hold_if_too_many(covariates: Covariates, loose: list[str], data: Data | None) -> Covariates:
    """The `loose` covariates keep their sample correlations, where a parameter for each pair is more than the rows
    can determine or a run can afford."""
    n = 0
    if data is not None:
        n = data.n if isinstance(data, CovarianceData) else len(data)
    count = len(covariates.coded(covariates.free))
    correlation = _sample_correlation(data, covariates, covariates.coded(loose)) if n else None
    is_singular = correlation is not None and (n <= count + 1 or np.linalg.eigvalsh(correlation)[0] < 1e-12)
    if count > MOST_JOINED or is_singular:
        return replace(covariates, held=loose, correlation=correlation)
    return covariates


def _sample_correlation(data: Data | None, covariates: Covariates, names: list[str]) -> pd.DataFrame | None:
    """None for faulty columns, which are reported when the rows are read."""
    if isinstance(data, CovarianceData):
        covariance = data.matrix.loc[names, names].to_numpy()
    else:
        assert data is not None
        try:
            values = numeric_values(covariates.code(data), names, missing=True)
        except InputError:
            return None
        centred = np.nan_to_num(values - np.nanmean(values, axis=0))
        covariance = centred.T @ centred
    sd = np.sqrt(covariance.diagonal())
    return pd.DataFrame(covariance / sd / sd[:, None], names, names)


def _with_written_moments(statements: list[Statement]) -> set[str]:
    """The ends of each covariance that the text has, or that lavaan's defaults give to other than covariates; and of
    each variance that it fixes or labels."""
    names = set()
    for line in statements:
        if isinstance(line, Edge) and line.arrow == BIDIRECTED and line.added_by not in ("fixed.x", ADDED_BY):
            if line.is_covariance or line.value is not None or line.label:
                names |= {line.source, line.target}
        elif isinstance(line, syntax.ScalePrior) and line.fixed:
            names |= {line.source, line.target}
    return names


def join_covariates(statements: list[Statement], covariates: Covariates) -> list[Statement]:
    """With a `<->` for each pair of free covariates that no `independent` line lists. lavaan's defaults add theirs."""
    lines = [set(line) for line in covariates.apart]
    has_defaults = any(isinstance(line, syntax.AppliedDefaults) for line in statements)
    if has_defaults or covariates.held or any(line.issuperset(covariates.free) for line in lines):
        return statements
    pairs = (pair for pair in combinations(covariates.free, 2) if not any(line.issuperset(pair) for line in lines))
    return [*statements, *(Edge(one, BIDIRECTED, other, added_by=ADDED_BY) for one, other in pairs)]


def check_independent(statements: list[Statement], graph: MixedGraph) -> None:
    for line in statements:
        if not isinstance(line, syntax.Independent):
            continue
        for name in line.names:
            if name not in graph.index:
                remedy = respelling(name, graph.vertices, "Add it to the graph, or remove it from this line")
                raise InputError(f"{name} is not a variable of the model", remedy, line.place)
            if parents := graph.parents(name):
                cause = f"`independent` is for covariates, and {name} has the parent {parents[0]}"
                raise InputError(cause, f"Remove {name} from this line", line.place)


def code_covariates(
    statements: list[Statement], data: Data | None, covariates: Covariates, binary: dict[str, list[str]]
) -> tuple[list[Statement], Data | None]:
    """Replace each categorical covariate by its dummies, in both the statements and the data.

    One covariate's dummies are correlated with each other, and each has the covariate's edges. The `binary`
    covariates stop being ordinal. Products get empty columns, which `Coding` fills.
    """
    if not isinstance(data, pd.DataFrame):
        return statements, data
    levels, ordinal = covariates.levels, declared_ordinals(statements).keys() - binary.keys()
    dummies = {name: covariates.coded([name]) for name in [*levels, *covariates.products]}
    coded: list[Statement] = []
    for line in statements:
        if isinstance(line, Edge | syntax.CoefficientPrior | syntax.DistributionPrior) and (
            line.source in dummies or line.target in dummies
        ):
            pairs = list(product(dummies.get(line.source, [line.source]), dummies.get(line.target, [line.target])))
            if isinstance(line, Edge) and line.label and len(pairs) > 1:
                cause = f"the label {line.label} stands on a categorical covariate with several dummies"
                raise InputError(cause, "Code the dummies as columns, and label each", line.place or place(data))
            coded += [replace(line, source=source, target=target) for source, target in pairs]
        elif isinstance(line, syntax.Variables | syntax.Independent):
            coded.append(replace(line, names=tuple(covariates.coded(line.names))))
        elif isinstance(line, syntax.Ordinals):
            coded.append(replace(line, names=tuple(name for name in line.names if name in ordinal)))
        else:
            coded.append(line)
    for name in levels:
        coded += [Edge(first, BIDIRECTED, second) for first, second in combinations(dummies[name], 2)]
    frame = covariates.code(data)
    return coded, frame.assign(**dict.fromkeys(covariates.coded_products, np.nan)) if covariates.products else frame
