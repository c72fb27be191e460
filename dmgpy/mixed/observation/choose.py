"""The one place that asks how the data are observed."""

import numpy as np

from dmgpy.categories import ordinal_levels
from dmgpy.data import CovarianceData, Data, data_warnings, missing_codes, place
from dmgpy.errors import InputError, listing
from dmgpy.missing_codes import MissingCodes
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.continuous import IncompleteRows, Rows
from dmgpy.mixed.observation.matrix import CovarianceMatrix
from dmgpy.mixed.observation.ordinal import OrdinalRows
from dmgpy.mixed.observation.sample import Coding


def observe(specification: Specification, data: Data) -> tuple[Specification, list[Observations]]:
    """The parameter table with the thresholds that the data call for, and each of its blocks' observations."""
    covariates, codes = specification.covariates, missing_codes(data)
    if isinstance(data, CovarianceData):
        if specification.ordinal:
            cause = f"{listing(specification.ordinal)} cannot be ordinal in a covariance matrix"
            raise InputError(cause, "Give the table of rows", place(data))
        (block,) = specification.blocks
        return specification, [CovarianceMatrix.of_data(block, Coding(block.observed, {}, covariates, codes), data)]

    frame, warnings = covariates.code(data), list[str]()
    levels = {name: ordinal_levels(frame, name, declared, warnings) for name, declared in specification.ordinal.items()}
    specification = specification.with_thresholds(levels)
    (block,) = specification.blocks
    coding = Coding(block.observed, levels, covariates, codes)
    values = coding.values(frame)
    missing = np.isnan(values)
    positions = np.flatnonzero(~missing.all(axis=1))
    if empty := len(values) - len(positions):
        warnings.append(f"Rows with no value in any of the model's columns were left out: {empty:,}.")
        values, missing = values[positions], missing[positions]
    warnings += data_warnings(frame, [name for name in block.observed if name not in levels])
    kind = OrdinalRows if levels else IncompleteRows if missing.any() else Rows
    observations = kind(block, coding, values, positions, frame.iloc[:, :0].copy())
    observations.warnings = [*warnings, *observations.warnings]
    return specification, [observations]


def from_moments(specification: Specification, moments: Moments) -> list[Observations]:
    """Observations of a model with one block that are no more than these moments."""
    (block,) = specification.blocks
    return [CovarianceMatrix(block, Coding(block.observed, {}, specification.covariates, MissingCodes()), moments)]
