"""The density of data with ordinal columns, whose underlying values are integrated out by expectation propagation.

At its fixed point Fisher's identity holds again, so the gradient is that of complete data on the expected scatter.
"""

import math

import numpy as np
import scipy.linalg
from scipy.special import ndtr

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.observation.gaussian.fiml import quadratic_form
from dmgpy.mixed.observation.marginal import ExpectationStep, MarginalDensity
from dmgpy.mixed.observation.ordinal.likelihood import (
    TOLERANCE,
    Probit,
    ProbitLikelihood,
    correction_draws,
    mean_log_ratios,
)
from dmgpy.mixed.observation.sample import normal_scores
from dmgpy.mixed.target.density import Target
from dmgpy.sampling.estimates import Estimate

MOST_CORRECTION_ERROR = 0.5


class PropagationStep(ExpectationStep):
    """`thresholds` are the places of the block's thresholds in a record, counted from its end, and `slopes` the last
    log-likelihood's slopes in them. `scores` has, by column, the normal quantiles that give its levels their shares."""

    def __init__(self, target: Target, block: Block, values: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(target, block, values)
        order, levels = target.specification.threshold_order, target.specification.ordinal
        self.names = {j: name for j, name in enumerate(block.observed) if name in levels}
        self.thresholds = np.concatenate([order.numbers(name) for name in self.names.values()]) - len(order.distinct)
        self.slopes, ordinal = np.zeros(len(self.thresholds)), list(self.names)
        shown = ~np.isnan(values)
        self.scores = {
            j: normal_scores(values[shown[:, j], j].astype(int), len(levels[name]), weights[shown[:, j]])[1]
            for j, name in self.names.items()
        }
        table = self.table.copy()
        table[:, ordinal] = values[:, ordinal]
        self.likelihood = ProbitLikelihood(block, table, weights)
        self.effort, self.with_gradient = self.likelihood.effort, True
        self._constant = weights @ shown[:, ordinal].sum(axis=1) * LOG_2PI / 2  # as for any observed value
        self._variances = np.array([target.layout.slot[target.specification.variance(name)] for name in block.observed])

    def probit(self, record: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> Probit:
        return Probit(mean, covariance, record[self._variances], record[self.thresholds])

    def expect(self, record: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> tuple[float, np.ndarray]:
        form = np.zeros((len(mean) + 1, len(mean) + 1))
        if not quadratic_form(mean, covariance, form):
            return math.nan, form
        probit = self.probit(record, mean, covariance)
        if self.with_gradient:
            logs, scatter, self.slopes = self.likelihood.evaluate(probit)
        else:  # any scatter with the rows' total weight in its corner cancels out of the value
            logs, scatter = self.likelihood.log_densities(probit), self.likelihood.counts.sum() * np.eye(len(form))
        return float(logs @ self.likelihood.counts + np.vdot(form, scatter) / 2) + self._constant, scatter


class ProbitDensity(MarginalDensity):
    """A point is one of `Density` for the underlying variables, and then a coordinate for each free threshold: the log
    of its distance from one next below it or, with none, its value. A record ends with the distinct thresholds."""

    def __init__(self, target: Target, steps: dict[int, ExpectationStep]) -> None:
        super().__init__(target, steps)
        self._propagations = {k: step for k, step in steps.items() if isinstance(step, PropagationStep)}
        self._order = order = target.specification.threshold_order
        self._free = np.flatnonzero([p.value is None for p in order.distinct])
        self._first, self.size = self.size, self.size + len(self._free)
        self._tilt = np.zeros(self.size)
        self._pairs = np.array(order.below.edges, dtype=int).reshape(-1, 2).T
        self._fixed = np.array([p.value or 0.0 for p in order.distinct])
        self._below = np.array([max(order.below.pred[k], default=-1) for k in self._free.tolist()], dtype=int)
        self._is_distance, self._sums = self._below >= 0, np.eye(len(order.distinct))
        for k, below in zip(self._free[self._is_distance], self._below[self._is_distance], strict=True):
            self._sums[k] += self._sums[below]

    def records(self, points: np.ndarray) -> np.ndarray:
        """NaN, too, where the thresholds of two variables that share some are out of order."""
        coordinates, increments = points[:, self._first :], np.tile(self._fixed, (len(points), 1))
        increments[:, self._free] = np.where(self._is_distance, np.exp(coordinates.clip(None, 99)), coordinates)
        thresholds = increments @ self._sums.T
        thresholds[(thresholds[:, self._pairs[0]] >= thresholds[:, self._pairs[1]]).any(axis=1)] = math.nan
        return np.hstack([super().records(points), thresholds])

    def _threshold_coordinates(self, thresholds: np.ndarray) -> np.ndarray:
        """The last coordinates of each point, from the last columns of its record."""
        coordinates, distances = thresholds[:, self._free], self._is_distance
        coordinates[:, distances] = np.log(coordinates[:, distances] - thresholds[:, self._below[distances]])
        return coordinates

    def _evaluate(self, point: np.ndarray, record: np.ndarray, moments: list[tuple], gradient: np.ndarray) -> float:
        if (value := super()._evaluate(point, record, moments, gradient)) == -math.inf:
            return value
        coordinates, thresholds = point[self._first :], record[-len(self._sums) :]
        slopes = self.target.prior.thresholds.gradient(thresholds)
        log_prior = slopes @ thresholds / 2
        for step in self._propagations.values():
            np.add.at(slopes, step.thresholds, step.slopes)
        slopes = (slopes @ self._sums)[self._free]
        gradient[self._first :] = np.where(self._is_distance, slopes * np.exp(coordinates.clip(None, 99)) + 1, slopes)
        gradient += self._tilt
        return value + self._tilt @ point + coordinates[self._is_distance].sum() + log_prior

    def values(self, points: np.ndarray) -> np.ndarray:
        for step in self._propagations.values():
            step.with_gradient = False
        values = self.evaluate(points)[0]
        for step in self._propagations.values():
            step.with_gradient = True
        return values

    def evaluate_prior(self, points: np.ndarray) -> np.ndarray:
        thresholds = self.records(points)[:, -len(self._sums) :]
        return super().evaluate_prior(points) + self.target.prior.thresholds.log_density(thresholds)

    def settle(self) -> None:
        for step in self._propagations.values():
            step.likelihood.settle()

    def points(self, records: np.ndarray) -> np.ndarray:
        return np.hstack([super().points(records), self._threshold_coordinates(records[:, -len(self._sums) :])])

    @property
    def scaling(self) -> np.ndarray:
        """An underlying variable's coefficients and lowest threshold, which its error's fixed variance alone holds."""
        ordinal = self.target.specification.ordinal
        of_ties = [first.kind == "coefficient" and first.target in ordinal for first, *_ in self.ties]
        return np.concatenate([of_ties, ~self._is_distance]).astype(bool)

    def sharpen(self, error: float) -> None:
        for step in self._propagations.values():
            step.likelihood.tolerance = min(TOLERANCE, error / math.sqrt(step.likelihood.counts.sum()))

    def shortfalls(self, points: np.ndarray) -> np.ndarray:
        """A block that a point leaves as the first one has it is not worked on again."""
        records, found = self.records(points), np.zeros(len(points))
        inside = np.flatnonzero(np.isfinite(records).all(axis=1))
        for k, step in self._propagations.items():
            first, *others = map(step.probit, records[inside], *self.moments(k, records[inside]))
            at_first, shortfall = step.likelihood.shortfall(first), step.likelihood.shortfall
            found[inside] += [
                at_first,
                *(at_first if all(map(np.array_equal, p, first)) else shortfall(p) for p in others),
            ]
        return np.where(np.isfinite(records).all(axis=1), found, math.nan)

    def correct(self, points: np.ndarray, rng: np.random.Generator) -> Estimate:
        """Let d be the exact log-likelihood less the one by propagation. Its slope moves this density's peak away from
        the draws' mean, and so lies along the gradient there. Simulated values of d are regressed on that direction,
        and the fitted slope joins the density. The integral then lacks the intercept, give or take half the variance
        of what is left of d: the covariance of the residuals of its two estimates."""
        few, centre = correction_draws(points), points.mean(axis=0)
        records, mean, totals = self.records(few), 0.0, np.zeros((2, len(few)))
        for k, step in self._propagations.items():
            probits = list(map(step.probit, records, *self.moments(k, records)))
            step.likelihood.centre_on(probits)
            ratios = step.likelihood.simulate(probits, rng)[1]
            logs, deviations = mean_log_ratios(ratios, np.full((len(few), 1), 1 / len(few)), power=0)
            mean, totals = mean + logs @ step.likelihood.counts, totals + deviations @ step.likelihood.counts

        (direction,) = self.evaluate(centre[None])[1]
        design = np.column_stack([np.ones(len(few)), (few - centre) @ direction])
        intercept, slope = coefficients = np.linalg.lstsq(design, totals.mean(axis=0))[0]
        residuals, self._tilt = totals - design @ coefficients, self._tilt + slope * direction
        error = residuals.mean(axis=0).std(ddof=2) * np.linalg.norm(np.linalg.pinv(design)[0])
        total = Estimate(mean + intercept - slope * direction @ centre, float(error))
        total += Estimate(0.0, max(residuals.prod(axis=0).mean(), 0.0) / 2)
        if not total.standard_error < MOST_CORRECTION_ERROR:
            raise Unavailable(f"the ordinal columns' likelihood could be simulated only to {total.standard_error:.2g}")
        return total

    def start(self) -> np.ndarray:
        return self._with_thresholds(super().start())

    def scatter(self, point: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
        return self._with_thresholds(super().scatter(point, spread, rng))

    def _with_thresholds(self, point: np.ndarray) -> np.ndarray:
        """Add the thresholds that about give each level its share of the rows."""
        record, wanted = super().records(point[None]), {}
        for k, step in self._propagations.items():
            (mean,), (covariance,) = self.moments(k, record)
            for j, name in step.names.items():
                sd = np.nan_to_num(np.sqrt(covariance[j, j]), nan=1.0)
                wanted[name] = np.nan_to_num(mean[j]) + sd * step.scores[j]
        return np.append(point, self._threshold_coordinates(self._order.near(wanted)[None]))

    def rough_curvatures(self, point: np.ndarray) -> list[np.ndarray]:
        """Each variable's thresholds count as those of a multinomial."""
        information, gaps = np.zeros_like(self._sums), np.ones(len(self._sums))
        for step in self._propagations.values():
            for j, name in step.names.items():
                scores, at = step.scores[j], self._order.numbers(name)
                slopes = np.diff(np.diag(np.exp(-(scores**2) / 2)), axis=0, prepend=0.0, append=0.0)
                shares = np.diff(ndtr(scores), prepend=0.0, append=1.0)
                information[np.ix_(at, at)] += len(step.table) / (2 * math.pi) * slopes.T / shares @ slopes
                gaps[at[1:]] = np.diff(scores)
        moves = (self._sums * gaps)[:, self._free]
        of_thresholds = moves.T @ information @ moves + np.eye(len(self._free))
        return [scipy.linalg.block_diag(*super().rough_curvatures(point), of_thresholds)]
