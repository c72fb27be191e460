"""What public functions accept as data."""

from typing import TypeAlias

import pandas as pd

from dmgpy.data.columns import place
from dmgpy.data.covariances import CovarianceData, holds_covariances, matrix_without_n
from dmgpy.data.frames import as_frame
from dmgpy.data.missing import Missing, MissingCodes, blank_codes

Data: TypeAlias = pd.DataFrame | CovarianceData


def as_data(data: object, missing: Missing = None) -> Data:
    """Whatever a function is given as data, as a pandas table with its missing-value codes blanked.

    Parameters
    ----------
    data : object
        A pandas, polars or Arrow table, a dict of columns, a list of dicts, a structured array, or `CovarianceData`.
        It is not changed.
    missing : str, number, list or dict, optional
        Codes for missing values: text as for `--missing`, numbers, or a dict of either by column.

    Returns
    -------
    DataFrame or CovarianceData
    """
    if isinstance(data, CovarianceData):
        return data
    frame = as_frame(data)
    if holds_covariances(frame):
        raise matrix_without_n(place(frame))
    return blank_codes(frame, missing)


def missing_codes(data: Data) -> MissingCodes:
    """The codes that were settled for the training data, to give as `missing` with held-out or new rows."""
    return MissingCodes() if isinstance(data, CovarianceData) else MissingCodes.of(data)
