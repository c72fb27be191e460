"""Data augmentation: missing values drawn given the covariance matrix. The means have a flat prior."""

import numpy as np

from dmgpy.compiled import outer_kernel
from dmgpy.mixed.kernels.imputation import Missing, draw_missing
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.observation.augmentation import missing_values
from dmgpy.mixed.observation.patterns import pack


class CompletedRows:
    """One chain's table. Rows start with a 1, and many that share a missingness pattern are replaced by a few."""

    def __init__(self, incomplete: np.ndarray) -> None:
        rows = np.column_stack([np.ones(len(incomplete)), incomplete])
        size = rows.shape[1]
        packed = pack(rows)
        self._known, values, self._missing = packed.complete_scatter, packed.rows, missing_values([packed])
        self._values, self._precision = padded(len(values), size), padded(size, size)
        self._values[:, :size] = values
        self._mean = np.zeros(size - 1)
        self._n = len(rows)

    def redraw(self, chol: np.ndarray, inverse: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the means and the missing values given V = chol chol' and its inverse; return the centred scatter."""
        size = len(self._known)
        mean = self._mean + chol @ rng.standard_normal(size - 1) / np.sqrt(self._n)
        self._precision[1:, 1:size], self._precision[1:, 0] = inverse, -inverse @ mean
        _fill(self._missing, self._values, self._precision, rng)
        products = self._known + (self._values.T @ self._values)[:size, :size]
        self._mean = products[0, 1:] / self._n
        return products[1:, 1:] - self._n * np.outer(self._mean, self._mean)


@outer_kernel
def _fill(missing: Missing, values: np.ndarray, precision: np.ndarray, rng: np.random.Generator) -> None:
    """The way in from Python, since only a kernel may call `draw_missing`."""
    draw_missing(missing, 0, len(missing.patterns.first_row) - 1, values, precision, rng)
