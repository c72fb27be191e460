"""A posterior's density in the `Target`'s coordinates, with the constants that the sampler leaves out."""

import math

import numpy as np

from dmgpy.compiled import bare_kernel
from dmgpy.mixed.kernels.factor import Pattern, factorize
from dmgpy.mixed.observation.density import exact_density
from dmgpy.mixed.observation.likelihood import LOG_2PI
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.signs import mirrors


class Joint:
    """p(data, point) for continuous data, times the normaliser of V's prior. One instance serves one thread.

    Draws are reported in one of 2^k mirror images. So the density is zero outside that one, and 2^k times as high
    inside. With missing cells, the free intercepts have coordinates too.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.target = problem, problem.target()
        target, cells = self.target, np.concatenate([block.counts for block in problem.observations])
        self._density = exact_density(target, problem.observations)

        column = {parameter: k for k, parameter in enumerate(problem.specification.parameters)}
        self._columns = [[column[parameter] for parameter in tie] for tie in target.ties]
        self._units = np.array([target.unit[tie[0]] for tie in target.ties])
        sides = [[mirror.weights[own].sum() for own in self._columns] for mirror in mirrors(target)]
        self._sides = [np.array(side) * self._units for side in sides if any(side)]

        gaussians = problem.prior.gaussians
        variances = [
            gaussians[own[0]].variance / target.unit[own[0]] ** 2 for own in target.ties if own[0] in gaussians
        ]
        self.constant = float(
            len(self._sides) * math.log(2)
            - np.sum(LOG_2PI + np.log(variances)) / 2
            - cells @ (LOG_2PI / 2 + np.log(target.scale[target.layout.observed]))
            - len(cells) / 2 * math.log(problem.n)
        )

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient at each row."""
        values, gradients = self._density.evaluate(points)
        for side in self._sides:
            values[points[:, : len(side)] @ side < 0] = -math.inf
        return values + self.constant, gradients

    def points(self, values: np.ndarray) -> np.ndarray:
        """The coordinates of a log's draws: the inverse of the `Target`'s map."""
        target, layout = self.target, self.target.layout
        points = values[:, [own[0] for own in self._columns]] / self._units
        shaped = []
        for k, (first, *_) in enumerate(target.ties):
            if first.kind == "intercept":
                points[:, k] -= target.prior.gaussians[first].mean / self._units[k]
            elif first.kind == "variance":
                points[:, k] = np.log(points[:, k])
            elif first.kind == "covariance" and first.source not in target.direct:
                shaped.append((k, layout.slot[first] - layout.first_entry))
        if shaped:
            coordinates, entries = np.array(shaped).T
            diagonals = layout.pattern.start[np.searchsorted(layout.pattern.start, entries, side="right")] - 1
            factors = self._factors(values)
            points[:, coordinates] = np.arcsinh(factors[:, entries] / factors[:, diagonals])
        return self._density.with_intercepts(points, values)

    def _factors(self, values: np.ndarray) -> np.ndarray:
        """The entries of each draw's Cholesky factor of V, in standard units."""
        layout, parameters = self.target.layout, self.problem.specification.parameters
        entries = np.zeros((len(values), len(layout.pattern.column)))
        for k in self.problem.equations.errors.columns:
            own = values[:, k] / self.target.unit[parameters[k]]
            is_exact = parameters[k].kind == "variance" and parameters[k].value == 0
            entries[:, layout.slot[parameters[k]] - layout.first_entry] = 1.0 if is_exact else own
        _factorize_each(layout.pattern, entries, np.zeros(entries.shape[1], bool), np.zeros(len(layout.order)))
        return entries


@bare_kernel
def _factorize_each(pattern: Pattern, entries: np.ndarray, given: np.ndarray, row: np.ndarray) -> None:
    """In place, as `factorize` reads each entry before it writes it."""
    for draw in range(len(entries)):
        factorize(pattern, entries[draw], given, entries[draw], row)
