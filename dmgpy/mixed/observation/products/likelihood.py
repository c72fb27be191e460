"""The likelihood of continuous rows that lack a factor of a product, and show what that product affects.

Where each product has at most one unknown factor, a row with its products is y = a + A h, in its missing values h. Let
it have the log density -y'Qy / 2, where Q leaves out the auxiliary equations. With M = A'QA and g = A'Qa, h is then
N(-M^-1 g, M^-1), and what the row shows has the log density -(a'Qa - g'M^-1 g + log det M) / 2.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.observation.gaussian.likelihood import quadratic_forms
from dmgpy.mixed.observation.gaussian.scores import RowScores
from dmgpy.mixed.observation.marginal import ExpectationStep
from dmgpy.mixed.observation.products.equations import detached_log_densities, forms_without_auxiliary, shows_outcome
from dmgpy.mixed.observation.row_densities import RowDensities
from dmgpy.mixed.target.density import Target

NO_SATURATED_MODEL = "some rows lack a factor of a product, and no saturated model has such rows"
STEP = 1e-4
"""Of a central difference, as a share of a move of one standard error."""
_CELLS_AT_ONCE = 2_000_000


class _Lines(NamedTuple):
    """The rows at the positions `members`, which lack equally many values: a by row and column, and A."""

    members: np.ndarray
    origins: np.ndarray
    directions: np.ndarray


class LinearRows:
    """Coded rows, in each of which the products are linear, held as a 1 and then (value - `centre`) / `scale`.

    Their densities are in the data's units and, like those of other rows, include the `detached_log_densities`.
    """

    def __init__(self, block: Block, moments: Moments, rows: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> None:
        self._block, self._centre, self._scale, self._n = block, centre, scale, len(rows)
        is_product = np.isin(block.observed, list(block.products))
        is_hidden = np.isnan(rows) & ~is_product
        counts = is_hidden.sum(axis=1)
        self._lines = [self._as_lines(rows, is_hidden, np.flatnonzero(counts == count)) for count in np.unique(counts)]
        self._constants = detached_log_densities(block, moments, rows)
        self._constants -= (~is_hidden & ~is_product) @ (LOG_2PI / 2 + np.log(scale))
        self.cells = sum(lines.origins.size + lines.directions.size for lines in self._lines)

    def _as_lines(self, rows: np.ndarray, is_hidden: np.ndarray, members: np.ndarray) -> _Lines:
        """By differences: a is the row with h = 0, and a column of A the change when one entry of h is 1."""
        rows, hidden = rows[members], np.nonzero(is_hidden[members])[1].reshape(len(members), -1)
        points = np.repeat(np.where(np.isnan(rows), self._centre, rows)[:, None], 1 + hidden.shape[1], axis=1)
        for k, columns in enumerate(hidden.T, 1):
            points[range(len(rows)), k, columns] += self._scale[columns]
        index = self._block.graph.index
        for name, factors in self._block.products.items():
            product = points[:, :, [index[factor] for factor in factors]].prod(axis=2)
            matters = shows_outcome(self._block, name, rows)  # any other integrates out with what it affects
            points[:, :, index[name]] = np.where(matters[:, None], product, self._centre[index[name]])
        points = np.pad((points - self._centre) / self._scale, ((0, 0), (0, 0), (1, 0)), constant_values=1.0)
        return _Lines(members, points[:, 0], (points[:, 1:] - points[:, :1]).mT)

    def log_densities(self, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """By row and draw, from the draws' moments in the data's units."""
        centre, scale = self._centre, self._scale
        forms = forms_without_auxiliary(self._block, (means - centre) / scale, covariances / scale / scale[:, None])
        logs, step = np.empty((self._n, len(forms))), max(1, _CELLS_AT_ONCE // self.cells)
        for first in range(0, len(forms), step):
            for lines in self._lines:
                logs[lines.members, first : first + step] = _integrate(lines, forms[first : first + step])[0].T
        return logs + self._constants[:, None]

    def expect(self, form: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted log-likelihood under one Q, and the expected scatter."""
        loglik, scatter = weights @ self._constants, np.zeros_like(form)
        for lines in self._lines:
            (logs,), (means,), (covariances,) = _integrate(lines, form[None])
            expected, w = lines.origins + (lines.directions @ means)[:, :, 0], weights[lines.members]
            spread = w[:, None, None] * lines.directions @ covariances
            scatter += expected.T * w @ expected + np.tensordot(spread, lines.directions, axes=([0, 2], [0, 2]))
            loglik += w @ logs
        return float(loglik), scatter


def _integrate(lines: _Lines, forms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By draw and row: the log density less its constants, and the mean of h as a column and its covariance."""
    weighted = lines.origins @ forms
    precision = lines.directions.mT @ (forms[:, None] @ lines.directions)
    slopes, covariance = lines.directions.mT @ weighted[..., None], np.linalg.inv(precision)
    mean = -covariance @ slopes
    squares = (weighted * lines.origins).sum(axis=2) + (slopes * mean).sum(axis=(2, 3))
    return -(squares + np.linalg.slogdet(precision)[1]) / 2, mean, covariance


def _log_densities(block: Block, rows: LinearRows, draws: np.ndarray) -> np.ndarray:
    return np.hstack([rows.log_densities(*block.observed_moments(batch)) for batch in block.equations.batches(draws)])


class ProductDensities(RowDensities):
    def __init__(self, block: Block, moments: Moments, rows: np.ndarray) -> None:
        super().__init__(block, rows)
        self._moments, self.cubes = moments, rows.shape[1] ** 3
        self.effort = (rows.size + rows.shape[1] * np.isnan(rows).sum()) / 100

    def _tiles(
        self, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        moments, step = self._moments, max(1, _CELLS_AT_ONCE // max(len(draws), rows.shape[1] ** 2))
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            linear = LinearRows(self.block, moments, rows[part], moments.mean, moments.sd)
            yield part, _log_densities(self.block, linear, draws)


class ProductStep(ExpectationStep):
    """The auxiliary equations are fixed, so they add to the complete data's density but not to its gradient."""

    def __init__(self, target: Target, block: Block, moments: Moments, values: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(target, block, values)
        at = [target.layout.row[name] for name in block.observed]
        self._rows, self._weights = LinearRows(block, moments, values, target.centre[at], target.scale[at]), weights
        self._constant = weights @ ~np.isnan(values) @ (LOG_2PI / 2 + np.log(target.scale[at]))
        self._block, self.effort = block, 500 + self._rows.cells / 50

    def expect(self, record: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            np.linalg.cholesky(covariance)
            (whole,) = quadratic_forms(mean[None], covariance[None])
            (form,) = forms_without_auxiliary(self._block, mean[None], covariance[None])
            loglik, scatter = self._rows.expect(form, self._weights)
        except np.linalg.LinAlgError:
            return math.nan, np.zeros(0)
        return loglik + self._constant + float(np.vdot(whole, scatter)) / 2, scatter


class ProductScores(RowScores):
    """The scores along moves of the parameters, by central differences. There are none in the moments."""

    def __init__(self, rows: LinearRows, weights: np.ndarray) -> None:
        self._rows, self._weights = rows, weights

    def along(self, block: Block, point: np.ndarray, moves: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        up, down = (_log_densities(block, self._rows, point + step * moves) for step in (STEP, -STEP))
        yield np.arange(len(up)), self._weights[:, None] * (up - down) / (2 * STEP)

    def kurtosis(self, given: list[int]) -> NoReturn:
        raise Unavailable(NO_SATURATED_MODEL)

    def saturated_trace(self) -> NoReturn:
        raise Unavailable(NO_SATURATED_MODEL)

    def replicates(self, codes: np.ndarray, signs: np.ndarray, count: int) -> NoReturn:
        raise Unavailable(NO_SATURATED_MODEL)
