"""Which parameters the data can determine.

A parameter is locally identified if no null vector of the Jacobian of the observed moments touches it, at random
values of the free parameters. The Jacobian is found in exact arithmetic, modulo a prime, so that no long path, large
fixed value or choice of units can pass for a null vector. An unlucky draw misleads less than once in 10,000 models.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress

import numpy as np

from dmgpy.errors import InputError
from dmgpy.mixed.model.constraints import Plane
from dmgpy.mixed.model.identification.definitions import moved_definitions
from dmgpy.mixed.model.identification.modular import PRIME, echelon, inverse, null_space, product, reduced, residue
from dmgpy.mixed.model.identification.rules import meets_the_rules
from dmgpy.mixed.model.jacobian import MomentJacobian
from dmgpy.mixed.model.moments import Moments, block_diagonal
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification

MOST_PARAMETERS = 4000
"""Past this many free parameters, a model that the graphical rules do not settle is left unchecked."""
_SPARE_EQUATIONS = 2


@dataclass(frozen=True)
class Identification:
    """`names` are the parameters and definitions that the data cannot determine ("Y | t" if Y's levels are unknown).

    `moments` counts the means, variances and covariances that the data show, and `rank` the combinations of the
    parameters that those determine. An ordinal variable shows no mean or variance, but its thresholds in standard
    units. `rank` is None if unchecked.
    """

    names: list[str]
    moments: int
    rank: int | None
    df: int
    """The moments less the rank or, where that is unchecked, less the free parameters."""
    nullity: int = 0
    """The number of independent directions in which the parameters can move unseen."""
    unseen_move: dict[Parameter, tuple[int, int]] = field(default_factory=dict, compare=False, repr=False)
    """If there is one: modulo the prime, each parameter's random value and its slope along a random such direction."""


def identify(
    specification: Specification,
    samples: Sequence[Moments] = (),
    full_rank: bool = False,
    known: Collection[Parameter] = (),
) -> Identification:
    """`samples` has each block's moments. Without them, the data are taken to be complete rows.

    A covariance matrix determines no intercept, but only those that the model names are then listed. `full_rank` says
    that the Jacobian is known to have full rank at some point, and so at almost all. The parameters that are `known`,
    or for a covariance its correlation, count as seen.
    """
    if specification.products:  # their auxiliary equations restrict nothing, even where the data have fixed them
        auxiliary = {p for p in specification.parameters if p.target in specification.products and p.value is not None}
        parameters = [replace(p, value=None) if p in auxiliary else p for p in specification.parameters]
        specification = replace(specification, parameters=parameters)
    n_ordinal, order = len(specification.ordinal), specification.threshold_order
    has_means = all(sample.has_means for sample in samples)
    pairs = [sample.together for sample in samples]
    pairs = pairs or [np.ones((len(block.observed),) * 2, dtype=bool) for block in specification.blocks]
    moments = _count_moments(specification, pairs, has_means)
    unseen = ("threshold",) if has_means else ("threshold", "intercept")  # thresholds go with their variable's units
    ties = [tie for tie in specification.free_ties() if tie[0].kind not in unseen]
    planes = [(plane, held) for plane, held in specification.constrained_ties() if all(tie in ties for tie in held)]
    n_free = len(ties) + sum(threshold.value is None for threshold in order.distinct)
    n_free -= sum(len(plane.dependent) for plane, _ in planes)
    full_rank = full_rank or (all(sample.together.all() for sample in samples) and meets_the_rules(specification))
    if full_rank and (has_means or not specification.definitions):
        return Identification(_in_order(specification, set(), has_means), moments, n_free, moments - n_free)
    if len(ties) > MOST_PARAMETERS:
        return Identification([], moments, None, moments - n_free)

    rng = np.random.default_rng(0)
    draws = iter(rng.integers(1, PRIME, len(specification.parameters)).tolist())
    values: dict[Parameter, int] = {}
    for tie in specification.ties():
        values |= dict.fromkeys(tie, next(draws) if tie[0].value is None else residue(float(tie[0].value)))
    solved = [_solve_dependent(plane, held, values, ties) for plane, held in planes]
    jacobian = _jacobian(specification, values, ties, block_diagonal(pairs), has_means, rng)
    seen = _slopes_of_known(specification, values, ties, known, jacobian.shape[1])
    constraints = [np.pad(rows, [(0, 0), (0, 2 * n_ordinal)]) for rows in solved]
    constraints += _threshold_constraints(specification, values, jacobian.shape[1])
    null = null_space(np.vstack([jacobian, *seen, *constraints]))

    loose = np.count_nonzero(null, axis=1) > 0
    found = {parameter for tie, is_loose in zip(ties, loose, strict=False) if is_loose for parameter in tie}
    names = _in_order(specification, found, has_means)
    loose_scales, loose_locations = loose[len(ties) :].reshape(2, -1)
    for name in compress(specification.ordinal, loose_scales | loose_locations):
        thresholds = order.by_variable[name]
        if name not in specification.ranked:
            names += [p.name for p in thresholds if p.value is None] if thresholds else [f"{name} | t"]
    along = product(null, rng.integers(1, PRIME, (null.shape[1], 1)))[:, 0].tolist()
    steps = {parameter: step for tie, step in zip(ties, along, strict=False) for parameter in tie}
    move = {parameter: (value, steps.get(parameter, 0)) for parameter, value in values.items()} if found else {}
    if specification.definitions:  # one may be determined though its parts are not: follow a random null vector
        labelled = {}
        for first, *_ in specification.ties():
            if first.label:
                unseen_step = int(rng.integers(1, PRIME)) if first.value is None else 0
                labelled[first.label] = values[first], steps.get(first, unseen_step)
        names += moved_definitions(specification, labelled, rng)
    rank = n_free - null.shape[1]
    return Identification(names, moments, rank, moments - rank, null.shape[1], move)


def _count_moments(specification: Specification, pairs: list[np.ndarray], has_means: bool) -> int:
    """`pairs` marks, block by block, the columns that are seen together. A column at two levels has one mean, and an
    ordinal one its thresholds in place of a mean and a variance."""
    count = sum(int(np.triu(together).sum()) for together in pairs)
    if has_means:
        count += len(specification.observed) - len(specification.decomposed)
    return count + len(specification.threshold_order.number) - 2 * len(specification.ordinal)


def identified_by_prior(
    specification: Specification, samples: Sequence[Moments], informative: Collection[Parameter], names: list[str]
) -> list[str]:
    """Those of the unidentified `names` that the data determine, given the parameters with an `informative` prior.
    dmgBayes's prior is asked to decide them all."""
    if specification.degrees:
        return names
    if not informative:
        return []
    exact = specification.with_exact_ties() if specification.approximate_ties else specification
    known = [exact.parameters[k] for k, parameter in enumerate(specification.parameters) if parameter in informative]
    still = set(identify(exact, samples, known=known).names)
    return [name for name in names if name not in still]


def _slopes_of_known(
    specification: Specification,
    values: dict[Parameter, int],
    ties: list[list[Parameter]],
    known: Collection[Parameter],
    width: int,
) -> Iterator[np.ndarray]:
    """A row of the Jacobian for each: that of a correlation is the slope of log(V_ij^2 / (V_ii V_jj))."""
    column = {parameter: k for k, tie in enumerate(ties) for parameter in tie}
    for parameter in (parameter for parameter in known if parameter in column):
        row = np.zeros(width, dtype=np.int64)
        row[column[parameter]] = 2 * inverse(values[parameter])
        if parameter.kind == "covariance":
            for variance in map(specification.variance, (parameter.source, parameter.target)):
                if variance in column:
                    row[column[variance]] -= inverse(values[variance])
        yield row % PRIME


def _in_order(specification: Specification, found: set[Parameter], has_means: bool) -> list[str]:
    def is_lost(p: Parameter) -> bool:
        return not has_means and p.kind == "intercept" and p.value is None and bool(p.free or p.label)

    return [p.name for p in specification.parameters if p in found or is_lost(p)]


def _jacobian(
    specification: Specification,
    values: dict[Parameter, int],
    ties: list[list[Parameter]],
    together: np.ndarray,
    has_means: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """A column for each tie, then for each ordinal variable's unseen scale, and then for its unseen location.

    Each row is the slope of a random combination of the moments, a' Sigma b + c' mean, over the pairs seen together.
    """
    index, p = specification.graph.index, len(specification.observed)
    ordinal = [index[name] for name in specification.ordinal]
    effects, covariance, mean = _moments(specification, values)
    if not (ties or ordinal):
        return np.zeros((0, 0), dtype=np.int64)
    tangents = MomentJacobian(index, effects[:p], covariance[:p], np.array(mean))
    effect_of = {index[within]: [index[between]] for within, between in specification.decomposed}
    scaled = [[i, *effect_of.get(i, [])] for i in ordinal]  # a scale stretches its cluster effects too
    scales = np.hsplit(tangents.of_units([*chain(*scaled)]), 2)[0]
    locations = np.hsplit(tangents.of_units(ordinal), 2)[1]
    u, v = np.hstack([tangents.of_parameters(chain.from_iterable(ties)), scales, locations])
    basis, firsts = tangents.basis, np.cumsum([0, *map(len, ties), *map(len, scaled), *[1] * len(ordinal)])[:-1]
    a, b, c = rng.integers(0, PRIME, (3, len(firsts) + _SPARE_EQUATIONS, p))
    for within, between in specification.decomposed:  # only the sum of their means is seen
        c[:, index[between]] = c[:, index[within]]
    jacobian = product(c, basis)[:, u] * (tangents.mean_slopes[v] if has_means else 0)
    for rows in _alike(together):
        columns = together[rows[0]]
        left, right = product(a[:, rows], basis[rows]), product(b[:, columns], basis[columns])
        jacobian = reduced(jacobian + left[:, u] * right[:, v] + left[:, v] * right[:, u])
    jacobian[:, u == v] *= inverse(2)  # u v' + v u' counts a variance twice
    return reduced(np.add.reduceat(reduced(jacobian), firsts, axis=1))


def _threshold_constraints(
    specification: Specification, values: dict[Parameter, int], width: int
) -> Iterator[np.ndarray]:
    """Rows to go under `_jacobian`. A threshold t moves by t times its variable's log scale, plus its location: not at
    all if it is fixed, and as the others of its tie do."""
    order, n_ordinal = specification.threshold_order, len(specification.ordinal)
    scale = {name: k for k, name in enumerate(specification.ordinal, width - 2 * n_ordinal)}
    for threshold, number in order.number.items():
        first, row = order.distinct[number], np.zeros(width, dtype=np.int64)
        row[scale[threshold.target] + np.array([0, n_ordinal])] += values[threshold], 1
        if threshold.value is None:
            row[scale[first.target] + np.array([0, n_ordinal])] -= values[first], 1
        if row.any():
            yield reduced(row)


def _solve_dependent(
    plane: Plane, held: list[list[Parameter]], values: dict[Parameter, int], ties: list[list[Parameter]]
) -> np.ndarray:
    """Put the `values` of the ties `held` on their plane. Returns rows, over all `ties`, that keep them there."""
    columns, n_free = [ties.index(tie) for tie in held], len(plane.free)
    rows = np.zeros((len(plane.dependent), len(ties)), dtype=np.int64)
    for k, row in enumerate(rows, n_free):
        weights = [residue(float(weight)) for weight in plane.basis[k]]
        row[columns[:n_free]], row[columns[k]] = weights, PRIME - 1
        value = residue(float(plane.offset[k])) + sum(w * values[tie[0]] for w, tie in zip(weights, held, strict=False))
        values |= dict.fromkeys(held[k], value % PRIME)
    return rows


def _alike(together: np.ndarray) -> Iterator[list[int]]:
    """The sets of variables that are seen with the same others."""
    alike: dict[bytes, list[int]] = {}
    for k, row in enumerate(together):
        alike.setdefault(row.tobytes(), []).append(k)
    return iter(alike.values())


def _moments(specification: Specification, values: dict[Parameter, int]) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """F, Sigma and the mean, of all the variables."""
    index = specification.graph.index
    m = len(index)
    system = np.tile(np.eye(m, dtype=np.int64), 2)
    errors, intercepts = np.zeros((m, m), dtype=np.int64), np.zeros((m, 1), dtype=np.int64)
    for parameter, value in values.items():
        i, j, kind = index[parameter.target], index.get(parameter.source, 0), parameter.kind
        if kind == "coefficient":
            system[i, j] = -value % PRIME
        elif kind == "intercept":
            intercepts[i] = value
        elif kind != "threshold":
            errors[i, j] = errors[j, i] = value
    rows, pivots = echelon(system)
    if max(pivots) >= m:
        cause = "the fixed coefficients of a directed cycle multiply to 1, so its equations have no solution"
        raise InputError(cause, "Free one of them, or change its value")
    effects = rows[np.argsort(pivots), m:]
    return effects, product(product(effects, errors), effects.T), product(effects, intercepts)[:, 0].tolist()
