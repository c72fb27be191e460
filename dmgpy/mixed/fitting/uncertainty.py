"""Standard errors at a maximum, and what stands in their way: the boundary, and directions with no information."""

from itertools import combinations

import numpy as np
import scipy.linalg

from dmgpy.mixed.fitting.density import Density
from dmgpy.mixed.fitting.search import Summit
from dmgpy.syntax.statements import BIDIRECTED

STEP = 0.01
"""In standard errors: how far differences are taken, which keeps both rounding and curvature under five digits."""


class Information:
    """The information `matrix` for some `moves` of a record, one a row. An eigenvalue under `least`, as a share of the
    diagonal, is no information. `boundary` names the parameters that make V singular."""

    def __init__(self, matrix: np.ndarray, moves: np.ndarray, least: float, boundary: list[str]) -> None:
        diagonal = np.abs(matrix.diagonal())
        scale = 1 / np.sqrt(np.where(diagonal > 1e-15 * least, diagonal, 1.0))
        self._scaled, self._moves, self._least = matrix * scale * scale[:, None], moves * scale[:, None], least
        self.boundary = boundary
        root = matrix
        if len(matrix):
            factor, failed = scipy.linalg.lapack.dpotrf(self._scaled)
            root = np.full((1, 1), np.inf) if failed else scipy.linalg.lapack.dtrtri(factor)[0].T
        self.root = root if np.abs(root).max(initial=0) ** 2 < 1e-4 / least else None
        """R with R'R the scaled matrix's inverse, if that is plainly positive definite."""

    def axes(self, nullity: int) -> tuple[np.ndarray, np.ndarray]:
        """Moves whose squares sum to the estimate's covariance; and those, at least `nullity`, with no information."""
        if self.root is not None and not nullity:
            return self.root @ self._moves, self._moves[:0]
        eigenvalues, vectors = np.linalg.eigh(self._scaled)
        lost, moves = max(nullity, int((eigenvalues < self._least).sum())), vectors.T @ self._moves
        return moves[lost:] / np.sqrt(eigenvalues[lost:, None]), moves[:lost]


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
        self.precision = np.linalg.inv(self.covariance[:p, :p])

    def information(self) -> np.ndarray:
        """One complete row's Fisher information for the parameters, tr(P dSigma P dSigma') / 2 + dmean' P dmean.

        Each has dSigma = u v' + v u' and dmean = w u. For j -> i, u = F_i, v = Cov(observed, j) and w is j's mean; for
        i <-> j, u = F_i and v = F_j, halved for a variance; an intercept has u = F_i and w = 1.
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
        weighted = self.precision @ v
        crossed = u.T @ weighted
        return (u.T @ self.precision @ u) * (v.T @ weighted + np.outer(w, w)) + crossed * crossed.T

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
                seen = self.effects[:, rows] @ (vector * sd[rows])
                if eigenvalue < limit and eigenvalue * (seen @ self.precision @ seen) < 10 * limit:
                    found.append(np.zeros(len(sd)))
                    found[-1][rows] = vector / sd[rows]
        return np.array(found).reshape(-1, len(sd)).T

    def boundary(self, singular: np.ndarray) -> list[str]:
        """The variances that are zero, and the covariances among errors that are collinear."""
        specification, names = self.density.target.specification, []
        for vector in np.abs(singular.T):
            involved = [specification.variables[k] for k in np.flatnonzero(vector > 0.01 * vector.max())]
            for pair in combinations(involved, 2) if len(involved) > 1 else [involved * 2]:
                if parameter := specification.find(pair[0], BIDIRECTED, pair[1]):
                    names.append(parameter.name)
        return list(dict.fromkeys(names))


def expected_information(geometry: Geometry) -> Information:
    """Of complete data, for moves that keep to the boundary."""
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
    if singular.size:  # stay on the boundary: z' dV z = 0
        errors = density.equations.errors
        products = singular[errors.sources, :, None] * singular[errors.targets, None, :]
        products = (products + products.swapaxes(1, 2)) * np.where(errors.sources == errors.targets, 1, 2)[
            :, None, None
        ]
        constraints = moves[:, density.slots[errors.columns]] @ products.reshape(len(products), -1)
        moves = scipy.linalg.null_space(constraints.T, rcond=1e-9).T @ moves
    own = moves[:, density.slots]
    return Information(
        target.sample.n * own @ geometry.information() @ own.T, moves, 1e-11, geometry.boundary(singular)
    )


def observed_information(geometry: Geometry, summit: Summit) -> Information:
    """The density's own curvature, by central differences of its gradient."""
    density, point, singular = geometry.density, summit.point, geometry.singular_directions()
    density.evaluate(point[None])
    rough = np.abs(density.rough_curvature(point).diagonal())
    free = ~summit.held & ((rough > 1e-4) | (density.transforms == 0))
    steps = np.diag(np.minimum(STEP / 10 / np.sqrt(rough.clip(1e-30)), STEP))[free]
    if singular.size and density.target.direct:  # beside a wall
        steps *= 1e-4
    gradients = density.evaluate(np.vstack([point + steps, point - steps]))[1]
    hessian = (gradients[len(steps) :] - gradients[: len(steps)]) @ steps.T / 2
    records = density.records(np.vstack([point + steps, point - steps]))
    moves = np.nan_to_num(records[: len(steps)] - records[len(steps) :]) / 2
    return Information((hessian + hessian.T) / 2, moves, 1e-7, geometry.boundary(singular))
