"""A block of a model at its estimate: how each parameter moves the moments, and where V lies on the boundary."""

from functools import cached_property
from itertools import combinations

import numpy as np
import scipy.linalg

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.jacobian import MomentJacobian
from dmgpy.mixed.target.explicit import Density
from dmgpy.syntax.statements import BIDIRECTED

CLUSTER_NOISE = 0.1
"""In standard units, the order of the variance with which a cluster's mean measures its effect."""


class Geometry:
    """A block at one record, in standard units. F is the effects of all its variables on the observed ones.

    `slots` says where its `parameters` stand in a record.
    """

    def __init__(self, density: Density, record: np.ndarray, block: Block) -> None:
        self.density, self.block = density, block
        equations, values = block.equations, record[density.slots]
        self.parameters, self.slots = [block.table[k] for k in equations.columns], density.slots[equations.columns]
        edges, errors, intercepts = equations.coefficients, equations.errors, equations.intercepts
        system, self.errors, offsets = np.eye(equations.size), np.zeros((equations.size,) * 2), np.zeros(equations.size)
        system[edges.targets, edges.sources] = -values[edges.columns]
        entries = values[errors.columns]
        self.errors[errors.sources, errors.targets] = self.errors[errors.targets, errors.sources] = entries
        offsets[intercepts.targets] = values[intercepts.columns]
        effects, p = np.linalg.inv(system), equations.n_observed
        self.effects, self.mean, self.covariance = effects[:p], effects @ offsets, effects @ self.errors @ effects.T
        cluster_effects = density.target.specification.cluster_effects
        self._noise = np.array([CLUSTER_NOISE if name in cluster_effects else 0.0 for name in block.graph.vertices])
        eigenvalues, vectors = np.linalg.eigh(self.covariance[:p, :p] + np.diag(self._noise[:p]))
        self.whitener = (vectors / np.sqrt(eigenvalues.clip(1e-16 * eigenvalues[-1]))).T

    def tangents(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With a column for each parameter, the u, v and w of `model.jacobian`, in units where Sigma = I."""
        p = len(self.effects)
        jacobian = MomentJacobian(self.block.graph.index, self.effects, self.covariance[:p], self.mean)
        (u, v), basis = jacobian.of_parameters(self.parameters), self.whitener @ jacobian.basis
        return basis[:, u], basis[:, v] * np.where(u == v, 0.5, 1.0), jacobian.mean_slopes[v]

    @cached_property
    def singular_directions(self) -> np.ndarray:
        """Columns z with V z = 0, as far as the data can tell.

        A small eigenvalue is not enough: an error that the observed variables reveal has a variance that they measure
        to a few digits, however small it is. So the share of z'e that they explain must be near 0 as well.
        """
        sd = np.sqrt(self.covariance.diagonal() + self._noise).clip(1e-3).clip(None, 1)
        scaled = self.errors / sd / sd[:, None]
        if not scipy.linalg.lapack.dpotrf(scaled - 2e-4 * np.eye(len(sd)))[1]:
            return np.zeros((len(sd), 0))
        specification, found = self.density.target.specification, []
        for district in self.block.graph.districts():
            rows = [self.block.graph.index[name] for name in district]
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

    def off_boundary(self, moves: np.ndarray) -> np.ndarray:
        """For moves of the `parameters`, one a row, the entries of z' dV z: all 0 for a move along the boundary."""
        equations, singular = self.block.equations, self.singular_directions
        errors = equations.errors
        products = singular[errors.sources, :, None] * singular[errors.targets, None, :]
        products = (products + products.swapaxes(1, 2)).reshape(len(products), -1)
        changes = moves[:, equations.columns.searchsorted(errors.columns)]
        return changes * np.where(errors.sources == errors.targets, 1, 2) @ products

    def boundary(self, singular: np.ndarray) -> list[str]:
        """The variances that are zero, and the covariances among errors that are collinear."""
        specification, names = self.density.target.specification, []
        weights = np.zeros((len(specification.variables), singular.shape[1]))
        weights[[specification.graph.index[name] for name in self.block.graph.vertices]] = singular
        for vector in np.abs(self.density.target.prior.basis.written_weights(weights).T):
            involved = [specification.variables[k] for k in np.flatnonzero(vector > 0.01 * vector.max())]
            for pair in combinations(involved, 2) if len(involved) > 1 else [involved * 2]:
                if parameter := specification.find(pair[0], BIDIRECTED, pair[1]):
                    names.append(parameter.name)
        return list(dict.fromkeys(names))
