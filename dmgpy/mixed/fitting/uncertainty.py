"""Standard errors at a maximum, and what stands in their way: the boundary, and directions with no information."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy.linalg

from dmgpy.mixed.fitting.density import Density
from dmgpy.mixed.fitting.search import Summit
from dmgpy.syntax.statements import BIDIRECTED

STEP = 0.01
"""In standard errors: how far differences are taken, which keeps both rounding and curvature under five digits."""
WIDEST = 300.0
"""A standard error of this many times a parameter's size, or its standard unit, is no information at all."""
MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class Spread:
    """Moves of a record, one a row, whose squares sum to the estimate's covariance; the longest may be all but endless.

    Each ends with one more entry: the log density's slope along it. `is_plain` says that the information is far from
    singular. `boundary` names the parameters that make V singular.
    """

    axes: np.ndarray
    is_plain: bool
    boundary: list[str]

    def split(self, record: np.ndarray, nullity: int) -> tuple[np.ndarray, np.ndarray, bool]:
        """The axes that mean something; as unit moves those, at least `nullity`, along which the fit is flat; and
        whether the density is level along the former. In a very narrow valley a search can stop short."""
        axes, slopes = self.axes[:, :-1], self.axes[:, -1]
        widths = (np.abs(axes) / (1 + np.abs(record))).max(axis=1)
        flat = widths > WIDEST
        flat[np.argsort(-widths)[:nullity]] = True
        is_level = bool(self.boundary) or bool((np.abs(slopes[~flat]) < 0.01).all())
        return axes[~flat], axes[flat] / widths[flat, None], is_level


def _axes(information: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, float]:
    """Combinations of the moves whose information is the identity, and about the information's condition number."""
    if not len(moves):
        return moves, 1.0
    scale = 1 / np.sqrt(np.abs(information.diagonal()).clip(1e-30))
    scaled, moves = information * scale * scale[:, None], moves * scale[:, None]
    factor, failed = scipy.linalg.lapack.dpotrf(scaled)
    if not failed and np.abs(root := scipy.linalg.lapack.dtrtri(factor)[0].T).max() < 1e3:
        return root @ moves, np.abs(root).max() ** 2
    eigenvalues, vectors = np.linalg.eigh(scaled)
    return vectors.T @ moves / np.sqrt(eigenvalues.clip(1e-30))[:, None], math.inf


class Geometry:
    """The model at one record, in standard units. F is the effects of all the variables on the observed ones."""

    def __init__(self, density: Density, record: np.ndarray) -> None:
        self.density, self.record = density, record
        equations, values = density.equations, record[density.slots]
        edges, errors, intercepts = equations.coefficients, equations.errors, equations.intercepts
        system, self.errors, offsets = np.eye(equations.size), np.zeros((equations.size,) * 2), np.zeros(equations.size)
        system[edges.targets, edges.sources] = -values[edges.columns]
        self.errors[errors.sources, errors.targets] = self.errors[errors.targets, errors.sources] = values[
            errors.columns
        ]
        offsets[intercepts.targets] = values[intercepts.columns]
        effects, p = np.linalg.inv(system), equations.n_observed
        self.effects, self.mean, self.covariance = effects[:p], effects @ offsets, effects @ self.errors @ effects.T
        eigenvalues, vectors = np.linalg.eigh(self.covariance[:p, :p])
        self.whitener = (vectors / np.sqrt(eigenvalues.clip(1e-16 * eigenvalues[-1]))).T

    def tangents(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With a column for each parameter, u, v and w such that dSigma = u v' + v u' and dmean = w u, in units where
        Sigma is the identity. Before that change, j -> i has u = F_i, v = Cov(observed, j) and w j's mean; i <-> j has
        u = F_i and v = F_j, halved for a variance; and an intercept has u = F_i and w = 1.
        """
        equations, effects = self.density.equations, self.effects
        edges, errors, intercepts = equations.coefficients, equations.errors, equations.intercepts
        (u, v), w = np.zeros((2, len(effects), len(self.density.slots))), np.zeros(len(self.density.slots))
        for own in (edges, errors, intercepts):
            u[:, own.columns] = effects[:, own.targets]
        v[:, edges.columns] = self.covariance[: len(effects), edges.sources]
        v[:, errors.columns] = effects[:, errors.sources] * np.where(errors.sources == errors.targets, 0.5, 1.0)
        if self.density.target.sample.values is not None:
            w[edges.columns], w[intercepts.columns] = self.mean[edges.sources], 1.0
        return self.whitener @ u, self.whitener @ v, w

    def singular_directions(self) -> np.ndarray:
        """Columns z with V z = 0, as far as the data can tell.

        A small eigenvalue is not enough: an error that the observed variables reveal has a variance that they measure
        to a few digits, however small it is. So the share of z'e that they explain must be near 0 as well.
        """
        sd = np.sqrt(self.covariance.diagonal()).clip(1e-3).clip(None, 1)
        scaled = self.errors / sd / sd[:, None]
        if not scipy.linalg.lapack.dpotrf(scaled - 2e-4 * np.eye(len(sd)))[1]:
            return np.zeros((len(sd), 0))
        specification, found = self.density.target.specification, []
        for district in specification.graph.districts():
            rows = [specification.graph.index[name] for name in district]
            eigenvalues, vectors = np.linalg.eigh(scaled[np.ix_(rows, rows)])
            if len(rows) == 1 and specification.variance(district[0]).value is not None:
                continue
            limit = 2e-4 if district[0] in self.density.target.direct else 1e-5
            for eigenvalue, vector in zip(eigenvalues, vectors.T, strict=True):
                seen = self.whitener @ self.effects[:, rows] @ (vector * sd[rows])
                if eigenvalue < limit and eigenvalue * (seen @ seen) < 10 * limit:
                    found.append(np.zeros(len(sd)))
                    found[-1][rows] = vector / sd[rows]
        return np.array(found).reshape(-1, len(sd)).T

    def along_boundary(self, singular: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The combinations of some moves of the record, one a row, that keep z' dV z = 0."""
        errors = self.density.equations.errors
        products = singular[errors.sources, :, None] * singular[errors.targets, None, :]
        products = (products + products.swapaxes(1, 2)).reshape(len(products), -1)
        changes = moves[:, self.density.slots[errors.columns]] * np.where(errors.sources == errors.targets, 1, 2)
        return scipy.linalg.null_space((changes @ products).T, rcond=1e-9).T

    def boundary(self, singular: np.ndarray) -> list[str]:
        """The variances that are zero, and the covariances among errors that are collinear."""
        specification, names = self.density.target.specification, []
        for vector in np.abs(singular.T):
            involved = [specification.variables[k] for k in np.flatnonzero(vector > 0.01 * vector.max())]
            for pair in combinations(involved, 2) if len(involved) > 1 else [involved * 2]:
                if parameter := specification.find(pair[0], BIDIRECTED, pair[1]):
                    names.append(parameter.name)
        return list(dict.fromkeys(names))


def expected_spread(geometry: Geometry) -> Spread:
    """From complete data's information, n (tr(dSigma dSigma') / 2 + dmean' dmean), for moves that keep to the boundary.

    Where that is nearly singular, its square root is formed in its place, which loses half as many digits.
    """
    density, singular = geometry.density, geometry.singular_directions()
    target, edges = density.target, density.equations.coefficients
    column = {parameter: k for k, parameter in enumerate(target.specification.parameters)}
    groups = [own for own in density.groups if target.sample.values is not None or own[0].kind != "intercept"]
    moves = np.zeros((len(groups), len(geometry.record)))  # of a record, as each group of equal parameters moves
    for k, group in enumerate(groups):
        for parameter in group:
            moves[k, density.slots[column[parameter]]] = target.unit[group[0]] / target.unit[parameter]
    if target.uncentred:
        children = target.layout.first_intercept + target.layout.arrows.child
        np.add.at(moves.T, children, (moves[:, : len(edges.columns)] * density.levers).T)
    if singular.size:
        moves = geometry.along_boundary(singular, moves) @ moves
    own, (u, v, w) = math.sqrt(target.sample.n) * moves[:, density.slots], geometry.tangents()
    (mean, covariance), whitener = density.sample_moments(), geometry.whitener
    gap = whitener @ (mean - geometry.mean[: len(mean)]) * (target.sample.values is not None)
    excess = whitener @ covariance @ whitener.T + np.outer(gap, gap) - np.eye(len(gap))
    slopes = math.sqrt(target.sample.n) * own @ ((excess @ u * v).sum(axis=0) + w * (gap @ u))
    crossed, moves = u.T @ v, np.column_stack([moves, slopes])
    axes, condition = _axes(own @ ((u.T @ u) * (v.T @ v + np.outer(w, w)) + crossed * crossed.T) @ own.T, moves)
    if condition == math.inf and len(u) * u.size < MOST_CELLS:
        changes = u[:, None] * v
        root = np.vstack([(changes + changes.swapaxes(0, 1)).reshape(-1, len(w)) / math.sqrt(2), w * u]) @ own.T
        scale = 1 / np.linalg.norm(root, axis=0).clip(1e-15)
        _, sizes, vectors = np.linalg.svd(np.vstack([root * scale, np.zeros((len(own),) * 2)]), full_matrices=False)
        axes = vectors * scale @ moves / sizes.clip(1e-30)[:, None]
    return Spread(axes, condition < math.inf, geometry.boundary(singular))


def observed_spread(geometry: Geometry, summit: Summit) -> Spread:
    """From the density's own curvature, by central differences of its gradient: along the coordinates and, if that
    leaves it in doubt, again along the axes found."""
    density, point, singular = geometry.density, summit.point, geometry.singular_directions()
    longest = 1e-3 * (1 + np.abs(point))
    if at_wall := singular.size and density.target.direct:  # step back from it
        longest /= 10
        point = point * (1 - 1e-3 * density.are("covariance")) + 1e-3 * density.are("variance")
    density.evaluate(point[None])
    rough = np.abs(density.rough_curvature(point).diagonal())
    free = ~summit.held & ((rough > 1e-4) | (density.transforms == 0))
    steps = np.diag(np.minimum(STEP / np.sqrt(rough.clip(1e-30)), longest))[free]
    if at_wall:
        steps = _inside(density, point, steps)
        steps = (
            geometry.along_boundary(
                singular, np.nan_to_num(density.records(point + steps) - density.records(point[None]))
            )
            @ steps
        )
    for attempt in range(3):
        steps = _inside(density, point, steps)
        points = np.vstack([point + steps, point - steps])
        gradients, records = density.evaluate(points)[1], density.records(points)
        hessian = (gradients[len(steps) :] - gradients[: len(steps)]) @ steps.T / 2
        hessian, moves = (hessian + hessian.T) / 2, np.nan_to_num(records[: len(steps)] - records[len(steps) :]) / 2
        axes, condition = _axes(hessian, np.column_stack([moves, steps @ summit.gradient]))
        if condition < 1e3 or (attempt and condition < math.inf):
            break
        eigenvalues, vectors = np.linalg.eigh(hessian)
        steps = vectors.T @ steps * (STEP / np.sqrt(np.abs(eigenvalues) + 1e-12))[:, None]
        steps /= np.maximum(1, np.abs(steps / longest).max(axis=1))[:, None]
    return Spread(axes, not attempt, geometry.boundary(singular))


def _inside(density: Density, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The steps, each shortened until it stays well short of any wall."""
    for _ in range(10 * bool(density.target.direct)):
        outside = np.isnan(density.records(point + 10 * steps) + density.records(point - 10 * steps)).any(axis=1)
        if not outside.any():
            break
        steps = steps / np.where(outside, 10, 1)[:, None]
    return steps
