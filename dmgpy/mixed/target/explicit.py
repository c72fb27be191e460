"""A target with one thread's buffers, as the searches and the quick fits use it."""

import copy
from functools import cached_property

import numpy as np

from dmgpy.mixed.model.implied import Equations
from dmgpy.mixed.target import start
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.laplace import curvature_rows, curvatures
from dmgpy.mixed.target.partition import independent_parts
from dmgpy.sampling.estimates import Estimate


class Density:
    """A target's density on sufficient moments; and the base of those that give it expected moments at each point.

    A point is one of the target, followed by any coordinates that a subclass adds.
    """

    is_complete = True

    def __init__(self, target: Target) -> None:
        self.target, self.ties, self.size, self._work = target, target.ties, target.size, target.new_work()
        layout = target.layout
        self.slots = np.array([layout.slot[p] for p in target.specification.parameters if p in layout.slot])
        """Where each parameter stands in a record."""
        self.effort = 1 + layout.n_slots * max(map(len, layout.observed)) / 200
        """About how many microseconds an evaluation takes, by a count of its work."""

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density, up to a constant, and its gradient at each row of `points`."""
        return self.evaluate_complete(points)

    def values(self, points: np.ndarray) -> np.ndarray:
        """The log density without its gradient."""
        return self.evaluate(points)[0]

    def evaluate_prior(self, points: np.ndarray) -> np.ndarray:
        """The log density, but for terms that are the same under every prior, if it has not been given moments yet."""
        return self.evaluate_complete(points)[0]

    def evaluate_complete(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The target's density, on the moments last given to `complete`, or else on the sample's."""
        return self.target.evaluate(self._work, points[:, : self.target.size])

    def complete(self, k: int, mean: np.ndarray, root: np.ndarray) -> None:
        """Give the target the mean of block k's observed variables, and R with R R' their centred scatter."""
        observed = self.target.layout.observed[k]
        self._work.average.z[observed, 0] = mean
        self._work.scatter.z[observed, : len(root)] = root

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """The coordinates, in sets between which the curvature is zero."""
        target = self.target
        if not target.maximize or target.has_levels:
            return [np.arange(self.size)]
        if len(target.moments) > 1 and target.size and target.owners.min() >= 0:
            return [np.flatnonzero(target.owners == k) for k in np.unique(target.owners)]
        return independent_parts(target.specification, target.moments, self.ties)

    def rough_curvatures(self, point: np.ndarray) -> list[np.ndarray]:
        """For each part, minus the target's Hessian on the moments last given: enough to steer a search."""
        size = self.target.size
        return curvatures(self.target, self._work, point[:size], [part[part < size] for part in self.parts])

    def arrow_curvatures(self, point: np.ndarray) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
        """The same for blocks that share some coordinates: each block's others with their curvature, and its rows for
        those that are shared. The work grows with the number of blocks, and not with its cube."""
        owners = self.target.owners
        private = [np.flatnonzero(owners == k) for k in np.unique(owners[owners >= 0])]
        rows = curvature_rows(self.target, self._work, point, np.flatnonzero(owners < 0))
        squares = curvatures(self.target, self._work, point, private)
        return list(zip(private, squares, strict=True)), rows

    def curvature(self, point: np.ndarray) -> np.ndarray:
        """Minus the Hessian at the point last evaluated, of a density that has one block."""
        (curvature,) = self.rough_curvatures(point)
        return curvature

    def start(self) -> np.ndarray:
        """A rough estimate. Intercepts that are not centred may lie far from their prior means, so they are solved."""
        point, intercepts = start.rough_estimate(self.target), np.flatnonzero(self.are("intercept"))
        if self.target.uncentred and len(intercepts):
            steps = np.zeros((len(intercepts) + 1, len(point)))
            steps[np.arange(len(intercepts)), intercepts] = 1.0
            slopes = self.evaluate_complete(point + steps)[1][:, intercepts]
            if np.isfinite(slopes).all():
                point[intercepts] = np.linalg.lstsq(slopes[-1] - slopes[:-1], slopes[-1], rcond=1e-7)[0]
        return point

    def scatter(self, point: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
        """A random point about `point`, where V is positive definite if one can be found."""
        return start.scatter(self.target, self._work, point[: self.target.size], spread, rng)

    def settle(self) -> None:
        """Say that the next points will be near the one last evaluated."""

    @property
    def scaling(self) -> np.ndarray:
        """Which coordinates grow in proportion to a scale that the data hardly bound."""
        return np.zeros(self.size, dtype=bool)

    def sharpen(self, error: float) -> None:
        """If the density comes from an iteration, ask for about this error in its slope along a standard deviation."""

    def shortfalls(self, points: np.ndarray) -> np.ndarray:
        """If the density is approximate, most of what its log lacks at each point. The first must be in its support."""
        return np.zeros(len(points))

    def correct(self, points: np.ndarray, rng: np.random.Generator) -> Estimate:
        """If the density is approximate, make it proportional to the exact one, of which these are draws. Returns
        what its log still lacks."""
        return Estimate(0.0)

    def with_barrier(self, power: float) -> "Density":
        """This density times |V|^power, which keeps a search off the boundary."""
        other = copy.copy(self)
        other.target, terms = copy.copy(self.target), self.target.terms
        errors = terms.errors._replace(pivot_power=terms.errors.pivot_power + 2 * power)
        other.target.terms = terms._replace(errors=errors)
        return other

    @property
    def equations(self) -> Equations:
        return self.target.specification.equations

    @property
    def transforms(self) -> np.ndarray:
        """The target's, and the identity for any further coordinate."""
        return np.pad(self.target.transforms, (0, self.size - self.target.size))

    def are(self, kind: str) -> np.ndarray:
        """Which coordinates stand for the target's parameters of this kind."""
        found = np.array([tie[0].kind == kind for tie in self.ties], dtype=bool)
        return np.pad(found, (0, self.size - len(found)))

    def records(self, points: np.ndarray) -> np.ndarray:
        """A record for each point. It is NaN where V is not positive definite."""
        return self.target.records(self._work, points)

    def points(self, records: np.ndarray) -> np.ndarray:
        """The inverse of `records`."""
        return self.target.points(records)

    def moments(self, k: int, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of block k's observed variables at each record, in standard units."""
        equations = self.target.specification.blocks[k].equations
        values, p = records[:, self.slots], equations.n_observed
        return equations.mean(values)[:, :p].copy(), equations.covariance(values)[:, :p, :p].copy()
