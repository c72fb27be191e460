"""The shared density with a coordinate for every intercept, and the parameters at its points.

All that the fits know of `Target`'s arrays is here.
"""

import copy
import math
from functools import cached_property

import numpy as np

from dmgpy.mixed.kernels.factor import factorize, multiply
from dmgpy.mixed.model.implied import Equations
from dmgpy.mixed.target import start
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.partition import independent_blocks


class Density:
    """The density of a target's data, if they are complete; and the base of those that are not.

    A point is one of `target`, followed by a coordinate for each intercept in `target.collapsed`, which is empty when
    the target is to be maximised. That coordinate is the intercept less its prior mean, in standard units, and is for
    the centred variables unless its variable is in `target.uncentred`. Integrating `evaluate` over these coordinates
    gives `target.evaluate`, constant and all.

    A record holds the parameters in standard units, as `Readout` takes them.
    """

    is_complete = True

    def __init__(self, target: Target) -> None:
        self.target = self._explicit = target
        self.ties = [*target.ties, *([intercept] for intercept in target.collapsed)]
        self.size, self._constant = len(self.ties), 0.0
        if target.collapsed:
            self._explicit = Target(target.specification, target.prior, target.moments, "posterior")
            terms = self._explicit.terms
            coordinates = terms.coordinates._replace(jacobian=1.0)
            self._explicit.terms = terms._replace(coordinates=coordinates, errors=target.terms.errors)
            variances = [target.prior.gaussians[p].variance / target.unit[p] ** 2 for p in target.collapsed]
            self._constant = -0.5 * float(np.log(2 * math.pi * np.array(variances)).sum())
        own = {tie[0]: k for k, tie in enumerate(self.ties)}
        self._order = np.array([own[tie[0]] for tie in self._explicit.ties], dtype=int)
        self._back = np.argsort(self._order)
        self._work = self._explicit.new_work()
        layout = target.layout
        self.slots = np.array([layout.slot[p] for p in target.specification.parameters if p in layout.slot])
        """Where each parameter stands in a record."""
        self.effort = 1 + layout.n_slots * len(layout.observed) / 200
        """About how many microseconds an evaluation takes, by a count of its work."""

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density, up to a constant, and its gradient at each row of `points`."""
        return self.evaluate_complete(points)

    def evaluate_complete(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shared density, on the moments last given to `complete`, or else on the sample's."""
        values, gradients = self._explicit.evaluate(self._work, points[:, self._order])
        return values + self._constant, gradients[:, self._back]

    def complete(self, k: int, mean: np.ndarray, root: np.ndarray) -> None:
        """Give the shared density the mean of block k's observed variables, and R with R R' their centred scatter."""
        observed = [self.target.layout.row[name] for name in self.target.specification.blocks[k].observed]
        self._work.average.z[observed, 0] = mean
        self._work.scatter.z[observed, : len(root)] = root

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """The coordinates, in sets between which the curvature is zero."""
        target = self.target
        return (
            independent_blocks(target.specification, target.moments, self.ties)
            if target.maximize
            else [np.arange(self.size)]
        )

    def rough_curvatures(self, point: np.ndarray) -> list[np.ndarray]:
        """For each block, minus the Hessian for complete data at the point last evaluated: enough to steer a search."""
        blocks = [self._back[own[own < len(self._back)]] for own in self.blocks]  # thresholds come after these
        return start.curvatures(self._explicit, self._work, point[self._order], blocks)

    def curvature(self, point: np.ndarray) -> np.ndarray:
        """Minus the Hessian at the point last evaluated, of a density that has one block."""
        (curvature,) = self.rough_curvatures(point)
        return curvature

    def start(self) -> np.ndarray:
        """A rough estimate. Intercepts that are not centred may lie far from their prior means, so they are solved."""
        point = start.rough_estimate(self._explicit)[self._back]
        own = np.flatnonzero(self.are("intercept"))
        if self.target.uncentred and len(own):
            steps = np.zeros((len(own) + 1, len(point)))
            steps[np.arange(len(own)), own] = 1.0
            slopes = self.evaluate_complete(point + steps)[1][:, own]
            if np.isfinite(slopes).all():
                point[own] = np.linalg.lstsq(slopes[-1] - slopes[:-1], slopes[-1], rcond=1e-7)[0]
        return point

    def scatter(self, point: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
        """A random point about `point`, where V is positive definite if one can be found."""
        return start.scatter(self._explicit, self._work, point[self._order], spread, rng)[self._back]

    def settle(self) -> None:
        """Say that the next points will be near the one last evaluated."""

    def with_power(self, power: float) -> "Density":
        """This density times |V|^power, which keeps a search off the boundary."""
        other = copy.copy(self)
        other._explicit, terms = copy.copy(self._explicit), self._explicit.terms
        errors = terms.errors._replace(pivot_power=terms.errors.pivot_power + 2 * power)
        other._explicit.terms = terms._replace(errors=errors)
        return other

    @property
    def equations(self) -> Equations:
        return self.target.specification.equations

    @cached_property
    def transforms(self) -> np.ndarray:
        """For each coordinate, 0 if it stands as it is, 1 for an inverse sinh and 2 for a log."""
        coordinates = self._explicit.terms.coordinates
        return np.searchsorted([coordinates.first_sinh, coordinates.first_positive], self._back, side="right")

    def are(self, kind: str) -> np.ndarray:
        """Which coordinates stand for parameters of this kind."""
        kinds = [tie[0].kind for tie in self.ties]
        return np.array([own == kind for own in kinds] + [False] * (self.size - len(kinds)), dtype=bool)

    def records(self, points: np.ndarray) -> np.ndarray:
        """A record for each point. It is NaN where V is not positive definite."""
        coordinates, layout = self._explicit.terms.coordinates, self.target.layout
        arrows, first_entry, moved = layout.arrows, layout.first_entry, np.zeros((len(points), len(self._order) + 1))
        moved[:, :-1] = points[:, self._order]
        sinh, positive = (
            slice(coordinates.first_sinh, coordinates.first_positive),
            slice(coordinates.first_positive, -1),
        )
        moved[:, sinh], moved[:, positive] = (
            np.sinh(moved[:, sinh].clip(-99, 99)),
            np.exp(moved[:, positive].clip(-199, 199)),
        )
        records = np.ascontiguousarray(coordinates.base + coordinates.weight * moved[:, coordinates.coordinate])
        if len(layout.pattern.column) > len(layout.order):
            factor, row = np.zeros(len(layout.pattern.column)), np.zeros(len(layout.order))
            for record in records:
                if factorize(layout.pattern, record[first_entry:], coordinates.given, factor, row):
                    multiply(layout.pattern, factor, record[first_entry:], row)
                else:
                    record[:] = math.nan
        if self.target.uncentred:
            means, intercepts = self._explicit.terms.means, records[:, layout.first_intercept : first_entry]
            intercepts -= means.uncentred * means.centre
            np.add.at(intercepts.T, arrows.child, (records[:, : layout.first_intercept] * self.levers).T)
        return records

    @cached_property
    def levers(self) -> np.ndarray:
        """How each coefficient moves its child's centred intercept: not at all, unless that is given uncentred."""
        means, arrows = self._explicit.terms.means, self.target.layout.arrows
        return means.uncentred[arrows.child] * means.centre[arrows.parent]

    def sample_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Complete data's mean and covariance, with the divisor n, in standard units."""
        target, sample, observed = self.target, self.target.sample, self.target.layout.observed
        mean, sd = (sample.mean - target.centre[observed]) / target.scale[observed], sample.sd / target.scale[observed]
        return mean, sample.correlation * np.outer(sd, sd) * (1 - 1 / sample.n)

    def moments(self, k: int, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of block k's observed variables at each record, in standard units."""
        equations = self.target.specification.blocks[k].equations
        values, p = records[:, self.slots], equations.n_observed
        return equations.mean(values)[:, :p].copy(), equations.covariance(values)[:, :p, :p].copy()
