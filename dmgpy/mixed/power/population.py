"""A population: a model with every value given, and samples from it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats

from dmgpy.data import expand_columns
from dmgpy.errors import InputError, Place, listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.covariates import declared_ordinals, exogenous_predictors
from dmgpy.mixed.model.matching import specify
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.syntax.defaults import DefaultsOptions
from dmgpy.syntax.statements import Edge, Latents, Ordinals, Statement, Threshold

_THRESHOLD_REMEDY = "Give each its value, as in `u | t1 = 0.5` or, in lavaan syntax, `u | 0.5*t1`"


@dataclass(frozen=True)
class Population:
    """`values` has one entry for each of the specification's parameters.

    The `binary` covariates are cut before they act on their children, as a fit takes them. A block's `covariates`, if
    it has any here, are rows to draw from in place of Gaussian ones.
    """

    description: str
    specification: Specification
    values: np.ndarray
    binary: list[str] = field(default_factory=list)
    covariates: dict[str, pd.DataFrame] = field(default_factory=dict)

    def simulate(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """A table of n rows, as a user would have it."""
        (block,) = self.specification.blocks
        return self._with_categories(self._simulate_block(block, n, rng))

    @cached_property
    def sd(self) -> np.ndarray:
        """Every variable's standard deviation."""
        index, covariance = self.specification.graph.index, self._error_covariance.copy()
        sd = np.sqrt(covariance.diagonal())
        cuts = {index[name]: self._standard_cut(name) for name in self.binary}
        for i, cut in cuts.items():  # Cov(1[e > c], x) = Cov(e, x) phi(c / sd) / sd
            covariance[i] = covariance[:, i] = covariance[i] * stats.norm.pdf(cut) / sd[i]
            covariance[i, i] = stats.norm.cdf(cut) * stats.norm.sf(cut)
        for i, j in combinations(cuts, 2):
            r = self._error_covariance[i, j] / sd[i] / sd[j]
            both = stats.multivariate_normal([0, 0], [[1, r], [r, 1]], seed=0).cdf([cuts[i], cuts[j]])
            covariance[i, j] = covariance[j, i] = both - stats.norm.cdf(cuts[i]) * stats.norm.cdf(cuts[j])
        return np.sqrt((self._effects @ covariance * self._effects).sum(axis=1))

    def _standard_cut(self, name: str) -> float:
        specification = self.specification
        parameters = (
            *specification.threshold_order.by_variable[name],
            specification.intercept(name),
            specification.variance(name),
        )
        threshold, mean, variance = (self.values[specification.position[parameter]] for parameter in parameters)
        return (threshold - mean) / np.sqrt(variance)

    @cached_property
    def _effects(self) -> np.ndarray:
        return self.specification.equations.total_effects(self.values[None])[0]

    @cached_property
    def _error_covariance(self) -> np.ndarray:
        equations = self.specification.equations
        errors, matrix = equations.errors, np.zeros((equations.size, equations.size))
        matrix[errors.sources, errors.targets] = matrix[errors.targets, errors.sources] = self.values[errors.columns]
        return matrix

    @cached_property
    def _error_root(self) -> np.ndarray:
        """The Cholesky factor of V, with zeros for the variables that have no error."""
        covariance = self._error_covariance
        root, varying = np.zeros_like(covariance), np.ix_(*[covariance.diagonal() > 0] * 2)
        root[varying] = np.linalg.cholesky(covariance[varying])
        return root

    def _simulate_block(self, block: Block, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """Y = F (mu + e), with each ordinal variable then cut at its thresholds."""
        index, intercepts = block.graph.index, block.equations.intercepts
        inside = np.ix_(*[[self.specification.graph.index[name] for name in block.graph.vertices]] * 2)
        inputs = rng.standard_normal((n, len(index))) @ self._error_root[inside].T
        inputs[:, intercepts.targets] += self.values[intercepts.columns]
        cuts = {position: bounds[0, 1:-1] for position, bounds in block.cuts(self.values[None]).items()}
        binary = [index[name] for name in self.binary if name in index]
        for position in binary:
            inputs[:, position] = np.searchsorted(cuts[position], inputs[:, position])
        if (rows := self.covariates.get(block.name)) is not None:
            inputs[:, [index[name] for name in rows]] = rows.to_numpy()[rng.integers(len(rows), size=n)]
        values = inputs @ self._effects[inside][: len(block.observed)].T
        table = pd.DataFrame(values, columns=block.observed)
        for position, bounds in cuts.items():
            codes = inputs[:, position] if position in binary else np.searchsorted(bounds, values[:, position])
            name = block.observed[position]
            table[name] = _as_levels(codes.astype(int), self.specification.ordinal[name])
        return table

    def _with_categories(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with each categorical covariate in place of its dummies."""
        for name, levels in self.specification.covariates.levels.items():
            dummies = [column for column in table if column.startswith(f"{name}[")]
            codes = table[dummies].to_numpy().round().astype(int) @ np.arange(1, len(levels))
            table.insert(list(table).index(dummies[0]), name, pd.Categorical.from_codes(codes, pd.Index(levels)))
            table = table.drop(columns=dummies)
        return table


def _as_levels(codes: np.ndarray, levels: tuple[str, ...]) -> np.ndarray | pd.Categorical:
    """Rising numbers stay numbers, so that a model may also take them as continuous."""
    with suppress(ValueError):
        numbers = pd.to_numeric(np.array(levels, dtype=object))
        if (np.diff(numbers) > 0).all():
            return numbers[codes]
    return pd.Categorical.from_codes(codes, pd.Index(levels), ordered=True)


def truth_defaults(model: Model) -> DefaultsOptions:
    """The option `defaults` holds for the population's text too. The others are only about how to fit."""
    return DefaultsOptions(model.defaults.defaults)


def read_population(statements: list[Statement], source: str, model: Model) -> Population:
    """From a model in which every parameter has a value. The `model` to be fitted lends it its latents and its names
    for ordinal levels. Intercepts and covariances that are not written are 0."""
    thresholds = _thresholds([line for line in statements if isinstance(line, Threshold)])
    statements = [line for line in statements if not isinstance(line, Threshold)]
    edges = [line for line in statements if isinstance(line, Edge)]
    names, place = {end for edge in edges for end in (edge.source, edge.target)}, Place(source)
    if strangers := sorted(thresholds.keys() - names):
        cause = f"{listing(strangers)} has thresholds, but no edge in the population"
        raise InputError(cause, "Check its spelling, or give it a parent or a variance", place)
    latents = [name for line in model.statements if isinstance(line, Latents) for name in line.names if name in names]
    truth = Model([*statements, Latents(tuple(latents)), Ordinals(tuple(thresholds))])
    specification = specify(truth, None)
    declared = declared_ordinals(model.statements) | {k: v for k, v in specification.ordinal.items() if v}
    columns = specification.observed
    ordinal = [
        *specification.ordinal,
        *expand_columns(list(declared), columns),
        *expand_columns(model.ordinal, columns),
    ]
    specification = specification.with_thresholds(_levels(ordinal, thresholds, declared, place))

    written = {frozenset((edge.source, edge.target)) for edge in edges if edge.is_covariance and not edge.added_by}
    values = np.array([np.nan if p.value is None else p.value for p in specification.parameters])
    for name, cuts in thresholds.items():
        values[[specification.position[threshold] for threshold in specification.threshold_order.by_variable[name]]] = (
            cuts
        )
    for parameter in specification.of_kind("intercept", "covariance"):
        if parameter.value is None and frozenset((parameter.source, parameter.target)) not in written:
            values[specification.position[parameter]] = 0.0
    if lacking := [p.name for p, value in zip(specification.parameters, values, strict=True) if np.isnan(value)]:
        remedy = (
            "Give each one, as in `X -> Y = 0.5` and `Y <-> Y = 1` or, in lavaan syntax, `Y ~ 0.5*X` and `Y ~~ 1*Y`"
        )
        raise InputError(f"the population has no value for {listing(lacking)}", remedy, place)
    predictors = exogenous_predictors(specification.statements)
    binary = [name for name, cuts in thresholds.items() if len(cuts) == 1 and name in predictors]
    return _checked(Population(source, specification, values, binary), place)


def _thresholds(lines: list[Threshold]) -> dict[str, list[float]]:
    """Each variable's, lowest first."""
    thresholds: dict[str, list[float]] = {}
    for line in sorted(dict.fromkeys(lines), key=lambda line: line.number):
        earlier, name = thresholds.setdefault(line.variable, []), f"{line.variable} | t{line.number}"
        if line.value is None:
            raise InputError(f"the population has no value for {name}", _THRESHOLD_REMEDY, line.place)
        if line.number != len(earlier) + 1 or (earlier and line.value <= earlier[-1]):
            remedy = "Give t1, t2 and so on once each, with rising values"
            raise InputError(f"{name} does not follow from the thresholds before it", remedy, line.place)
        earlier.append(line.value)
    return thresholds


def _levels(
    ordinal: Iterable[str], thresholds: Mapping[str, list[float]], declared: Mapping[str, tuple[str, ...]], place: Place
) -> dict[str, list[str]]:
    """Each ordinal variable's: as declared, or else 0, 1 and so on."""
    levels = {}
    for name in ordinal:
        if name not in thresholds:
            raise InputError(f"{name} is ordinal, but has no thresholds in the population", _THRESHOLD_REMEDY, place)
        count = len(thresholds[name]) + 1
        levels[name] = list(declared.get(name) or map(str, range(count)))
        if len(levels[name]) != count:
            cause = f"{name} is declared with {len(levels[name])} levels, but its thresholds make {count}"
            raise InputError(cause, "Give one threshold fewer than it has levels", place)
    return levels


def posterior_population(posterior: Posterior) -> Population:
    """At the medians, which stay near the posterior's mass under a weak marker, as the means do not."""
    if posterior.converged is False:
        raise InputError("the run did not converge, so it gives no population", "Run longer, or write its values")
    return fitted_population(posterior.problem, np.median(posterior.values, axis=0), "the fit's posterior medians")


def fitted_population(problem: Problem, estimates: np.ndarray, description: str) -> Population:
    """A fitted model at its estimates. Covariates are drawn from the complete rows, where there are rows."""
    specification = problem.specification
    if problem.unidentified:
        cause = f"the fit does not determine {listing(problem.unidentified)}, so it gives no population"
        raise InputError(cause, "Fit a model that is identified, or write the population's values")
    covariates = {}
    for observations in problem.observations:
        block = observations.block
        continuous = block.exogenous.difference(specification.ordinal)
        districts = nx.connected_components(block.graph.bidirected)
        names = block.graph.in_order({name for part in districts if part <= continuous for name in part})
        with suppress(InputError):
            if names and len(rows := observations.rows("covariates")[names].dropna()):
                covariates[block.name] = rows
    values = np.nan_to_num(estimates[: len(specification.parameters)])  # a matrix has no means
    return _checked(Population(description, specification, values, covariates=covariates), None)


def _checked(population: Population, place: Place | None) -> Population:
    try:
        population.simulate(1, np.random.default_rng(0))
    except np.linalg.LinAlgError:
        cause = "no distribution has the population's values: V is not positive definite, or a loop has no solution"
        raise InputError(cause, "Make the covariances, or the coefficients in the loop, smaller", place) from None
    return population
