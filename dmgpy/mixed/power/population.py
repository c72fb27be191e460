"""A population: a model with every value given, and samples from it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.data import expand_columns
from dmgpy.errors import InputError, Place, listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.covariates import declared_ordinals, exogenous_predictors
from dmgpy.mixed.model.multiblock.groups import specify_model
from dmgpy.mixed.model.multiblock.levels import is_two_level
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.model.products import find_products
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.power.design import Design
from dmgpy.mixed.problem import Problem
from dmgpy.syntax.defaults import DefaultsOptions
from dmgpy.syntax.groups import statements_in_group
from dmgpy.syntax.statements import Cluster, Edge, Group, Latents, Ordinals, Statement, Threshold, Variables

MANY_CELLS = 5_000_000
_THRESHOLD_REMEDY = "Give each its value, as in `u | t1 = 0.5` or, in lavaan syntax, `u | 0.5*t1`"


@dataclass(frozen=True)
class Population:
    """`values` has one entry for each of the specification's parameters.

    The `binary` covariates are cut before they act on their children, as a fit takes them. A block's `covariates`, if
    it has any here, are rows to draw from in place of Gaussian ones: in proportion to its `covariate_weights`, if it
    has those. `shares` are the blocks' relative sizes, if these are not equal. `cluster_sizes` are those of the table
    that a two-level population was fitted to.
    """

    description: str
    specification: Specification
    values: np.ndarray
    binary: list[str] = field(default_factory=list)
    covariates: dict[str, pd.DataFrame] = field(default_factory=dict)
    covariate_weights: dict[str, np.ndarray] = field(default_factory=dict)
    shares: list[int] | None = None
    cluster_sizes: tuple[int, ...] = ()

    @cached_property
    def columns(self) -> list[str]:
        """Those of a simulated table, but for the groups' or the clusters'."""
        marking = (self.specification.group, self.specification.cluster)
        return [name for name in self.simulate(Design(0), np.random.default_rng(0)) if name not in marking]

    @cached_property
    def cluster_columns(self) -> list[str]:
        """Those of them that are only at the level between."""
        within = [self.specification.written_name(name) for name in self.specification.blocks[0].observed]
        dummies = {name.partition("[")[0] for name in within}
        return [name for name in self.columns if name not in within and name not in dummies]

    def simulate(self, design: Design, rng: np.random.Generator) -> pd.DataFrame:
        """A table as a user would have it. With two levels and no sizes, each row is a cluster."""
        blocks, group = self.specification.blocks, self.specification.group
        if self.specification.has_levels:
            return self._clustered_table(design.cluster_sizes if design.sizes else np.ones(design.n, int), rng)
        ends = np.cumsum([0, *(self.shares or [1] * len(blocks))])
        sizes = np.diff(design.n * ends // ends[-1])
        tables = [
            self._with_categories(self._table(block, self._variables(block, size, rng)))
            for block, size in zip(blocks, sizes, strict=True)
        ]
        if group is None:
            return tables[0]
        named = (table.assign(**{group: block.name}) for block, table in zip(blocks, tables, strict=True))
        return pd.concat(named, ignore_index=True)

    def _clustered_table(self, sizes: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        (within, between), cluster = self.specification.blocks, np.repeat(np.arange(len(sizes)), sizes)
        rows, effects = self._variables(within, len(cluster), rng), self._variables(between, len(sizes), rng)[cluster]
        for inner, outer in self.specification.decomposed:
            rows[:, within.graph.index[inner]] += effects[:, between.graph.index[outer]]
        table, others = self._table(within, rows), self._table(between, effects)
        table = self._with_categories(table.join(others.drop(columns=table.columns, errors="ignore")))
        return table.assign(**{self.specification.cluster or "cluster": cluster + 1})

    def with_product_means(self) -> "Population":
        """With each product's auxiliary equation saying only what its mean is, in many rows."""
        values = self.values.copy()
        for block in (block for block in self.specification.blocks if block.products):
            rows = self._variables(block, MANY_CELLS // len(block.graph.vertices), np.random.default_rng(0))
            for name in block.products:
                values = block.with_equation(values[None], name, {}, rows[:, block.graph.index[name]].mean(), 0.0)[0]
        return replace(self, values=values)

    @cached_property
    def sd(self) -> np.ndarray:
        """Every variable's standard deviation. Past a covariate that is not Gaussian, it is that of many rows."""
        specification, effects = self.specification, self._effects
        sd = np.sqrt((effects @ self._error_covariance * effects).sum(axis=1))
        for block in specification.blocks:
            if self.binary or self.covariates or block.products:
                values = self._variables(block, MANY_CELLS // len(block.graph.vertices), np.random.default_rng(0))
                sd[self._positions(block)] = values.std(axis=0)
        return sd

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

    def _positions(self, block: Block) -> list[int]:
        return [self.specification.graph.index[name] for name in block.graph.vertices]

    def _cuts(self, block: Block) -> dict[int, np.ndarray]:
        return {position: bounds[0, 1:-1] for position, bounds in block.cuts(self.values[None]).items()}

    def _variables(self, block: Block, n: int, rng: np.random.Generator) -> np.ndarray:
        """n rows of Y = F (mu + e), latents included."""
        index, intercepts, inside = block.graph.index, block.equations.intercepts, np.ix_(*[self._positions(block)] * 2)
        inputs, effects = rng.standard_normal((n, len(index))) @ self._error_root[inside].T, self._effects[inside]
        inputs[:, intercepts.targets] += self.values[intercepts.columns]
        for position in (index[name] for name in self.binary if name in index):
            inputs[:, position] = np.searchsorted(self._cuts(block)[position], inputs[:, position])
        if (rows := self.covariates.get(block.name)) is not None:
            if (weights := self.covariate_weights.get(block.name)) is None:
                drawn = rng.integers(len(rows), size=n)
            else:
                drawn = rng.choice(len(rows), n, p=weights / weights.sum())
            inputs[:, [index[name] for name in rows]] = rows.to_numpy()[drawn]
        for name, factors in block.products.items():
            inputs[:, index[name]] = (inputs @ effects[[index[factor] for factor in factors]].T).prod(axis=1)
        return inputs @ effects.T

    def _table(self, block: Block, values: np.ndarray) -> pd.DataFrame:
        """The observed variables, with each ordinal one cut at its thresholds."""
        specification = self.specification
        table = pd.DataFrame(
            values[:, : len(block.observed)], columns=[*map(specification.written_name, block.observed)]
        )
        for position, cuts in self._cuts(block).items():
            name, column = block.observed[position], values[:, position]
            codes = column.round().astype(int) if name in self.binary else np.searchsorted(cuts, column)
            table[specification.written_name(name)] = _as_levels(codes, specification.ordinal[name])
        return table.drop(columns=list(specification.covariates.coded_products))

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
    """From a model in which every parameter has a value. The `model` to be fitted lends it its latents, its groups and
    its names for ordinal levels. Intercepts and covariances that are not written are 0."""
    spellings = Variables(tuple(find_products(model.statements, None)[1]))
    statements = find_products([spellings, *statements], None)[0][1:]
    place, edges = Place(source), [line for line in statements if isinstance(line, Edge)]
    check_same_levels(statements, model, place)
    specification, thresholds = _specify(statements, model, place)
    written = {
        (frozenset((edge.source, edge.target)), block.name)
        for edge in edges
        for block in specification.blocks
        if edge.is_covariance and not edge.added_by and (edge.group in (None, block.name) or specification.group)
    }
    values = np.array([np.nan if p.value is None else p.value for p in specification.parameters])
    for name, cuts in thresholds.items():
        columns = [specification.position[threshold] for threshold in specification.threshold_order.by_variable[name]]
        values[columns] = cuts
    for parameter in specification.of_kind("intercept", "covariance"):
        ends = frozenset(map(specification.written_name, (parameter.source, parameter.target)))
        if parameter.value is None and (ends, parameter.block) not in written:
            values[specification.position[parameter]] = 0.0
    values[[p.name in specification.auxiliary for p in specification.parameters]] = 0.0
    if lacking := [p.name for p, value in zip(specification.parameters, values, strict=True) if np.isnan(value)]:
        remedy = (
            "Give each one, as in `X -> Y = 0.5` and `Y <-> Y = 1` or, in lavaan syntax, `Y ~ 0.5*X` and `Y ~~ 1*Y`"
        )
        raise InputError(f"the population has no value for {listing(lacking)}", remedy, place)
    predictors = exogenous_predictors(specification.statements)
    binary = [
        name for name, cuts in thresholds.items() if len(cuts) == 1 and specification.written_name(name) in predictors
    ]
    binary = [name for name in binary if name not in dict(specification.decomposed)]
    return _checked(Population(source, specification, values, binary), place)


def check_same_levels(statements: list[Statement], model: Model, place: Place | None) -> None:
    """Refuse a population with these `statements`, if only it or only the model has two levels."""
    groups = [line for line in model.statements if isinstance(line, Group)]
    if (is_nested := is_two_level([*statements, *groups])) != is_two_level(model.statements):
        two, one = ("population", "model") if is_nested else ("model", "population")
        remedy = "Give both the blocks `level: 1` and `level: 2`, or end their edges in `@ within` and `@ between`"
        raise InputError(f"the {two} has two levels, and the {one} has one", remedy, place)


def _specify(statements: list[Statement], model: Model, place: Place) -> tuple[Specification, dict[str, list[float]]]:
    """The population's parameter table, and its variables' thresholds."""
    cuts = [line for line in statements if isinstance(line, Threshold)]
    others = [line for line in statements if not isinstance(line, (Threshold, Cluster))]
    names = {end for line in others if isinstance(line, Edge) for end in (line.source, line.target)}
    for line in cuts:
        if line.variable not in names:
            cause = f"{line.variable} has a threshold, but no edge in the population"
            raise InputError(cause, "Check its spelling, or give it a parent or a variance", line.place)
    latents = [name for line in model.statements if isinstance(line, Latents) for name in line.names if name in names]
    others += [Latents(tuple(latents)), Ordinals(tuple(dict.fromkeys(line.variable for line in cuts)))]
    others += [line for line in model.statements if isinstance(line, (Group, Cluster))]
    specification = specify_model(Model(others), None)

    columns, declared = specification.written_columns, declared_ordinals(model.statements)
    ordinal = [*declared_ordinals(others), *expand_columns(list(declared), columns), *model.ordinal_columns(columns)]
    declared |= {name: levels for name, levels in declared_ordinals(others).items() if levels}
    thresholds, levels = dict[str, list[float]](), dict[str, list[str]]()
    if specification.has_levels:  # a column's thresholds are the same wherever they are written
        cuts = [replace(line, group=None) for line in cuts]
    for number, block in enumerate(specification.blocks, 1):
        found = _thresholds(statements_in_group(cuts, block.name, number))
        for name, of_name in _levels(ordinal, found, declared, place).items():
            variable = in_block(name, block.name)
            if variable in block.observed and variable not in specification.cluster_effects:
                thresholds[variable], levels[variable] = found[name], of_name
    return specification.with_thresholds(levels), thresholds


def _thresholds(statements: list[Statement]) -> dict[str, list[float]]:
    """Each variable's, lowest first."""
    thresholds: dict[str, list[float]] = {}
    lines = dict.fromkeys(line for line in statements if isinstance(line, Threshold))
    for line in sorted(lines, key=lambda line: line.number):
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
    """A fitted model at its estimates. Covariates are drawn from the complete rows, where there are rows.

    Sampling weights give each row, and each group, its share of the population.
    """
    specification = problem.specification
    if problem.unidentified:
        cause = f"the fit does not determine {listing(problem.unidentified)}, so it gives no population"
        raise InputError(cause, "Fit a model that is identified, or write the population's values")
    parts = {name for pair in specification.decomposed for name in pair}
    dummies = tuple(f"{name}[" for name in specification.covariates.levels)
    if split := sorted({specification.written_name(name) for name in parts if name.startswith(dummies)}):
        cause = f"the fit takes {listing(split)} as a sum of two Gaussian parts, from which no category can be drawn"
        raise InputError(cause, "Name the categorical covariate at one level, or write the population's values")
    covariates, covariate_weights = {}, {}
    for observations in problem.observations:
        block = observations.block
        continuous = block.exogenous.difference(specification.ordinal, parts)
        districts = nx.connected_components(block.graph.bidirected)
        names = block.graph.in_order({name for part in districts if part <= continuous for name in part})
        if not names:
            continue
        with suppress(InputError):  # a covariance matrix has no rows
            sample = observations.described()[0]
            rows = sample.rows("covariates")[names]
            if (is_complete := rows.notna().all(axis=1).to_numpy()).any():
                covariates[block.name] = rows[is_complete]
                if sample.weights is not None:
                    covariate_weights[block.name] = sample.weights[is_complete]
    values = np.nan_to_num(estimates[: len(specification.parameters)])  # a matrix has no means
    values[[p.name in specification.auxiliary for p in specification.parameters]] = 0.0
    population = Population(
        description,
        specification,
        values,
        covariates=covariates,
        covariate_weights=covariate_weights,
        shares=[max(1, round(moments.total_weight)) for moments in problem.moments],
        cluster_sizes=tuple(sorted(problem.observations[0].cluster_sizes)),
    )
    return _checked(population, None)


def _checked(population: Population, place: Place | None) -> Population:
    try:
        population.simulate(Design(1), np.random.default_rng(0))
    except np.linalg.LinAlgError:
        cause = "no distribution has the population's values: V is not positive definite, or a loop has no solution"
        raise InputError(cause, "Make the covariances, or the coefficients in the loop, smaller", place) from None
    return population.with_product_means()
