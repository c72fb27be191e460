"""What "every numeric column" stands for: not row names, ids or running numbers."""

import re
from collections.abc import Collection

import numpy as np

from dmgpy.data.columns import ROW_NAME_HEADERS, column_names
from dmgpy.data.covariances import CovarianceData
from dmgpy.data.inputs import Data
from dmgpy.data.numeric import mostly_numbers
from dmgpy.errors import listing

_ID_NAME = re.compile(r"(?i:(.*[\W_])?id([\W_](no|nr|num|number))?)|.*[a-z]I[dD]")
_UNIT_NAME = re.compile(
    r"(?i)(subj(ect)?|participant|respondent|resp|person|patient|student|user|record|[ps])[\W_]?(id|no|nr|num|number)"
    r"|subj(ect)?|participant|respondent|caseid"
)
_ROW_NAME = re.compile(r"(?i)(case|row|obs|serial|seq)[\W_]?(no|nr|num|number|n|names?)?|index|no\.?|nr\.?|#|id[\W_].*")


def numeric_columns(data: Data) -> list[str]:
    """The columns of numbers, without row names. One with a stray word counts, so that using it reports the word."""
    names = column_names(data)
    if isinstance(data, CovarianceData):
        return names
    return [
        name
        for position, (name, dtype) in enumerate(zip(names, data.dtypes, strict=True))
        if name not in ROW_NAME_HEADERS and (dtype.kind in "biuf" or mostly_numbers(data.iloc[:, position]))
    ]


def measured_columns(data: Data, named: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """What "every numeric column" stands for, and a warning that lists the ids and running numbers left out of it.

    Columns that the user has `named`, to model or to ignore, are never taken for ids.
    """
    names = numeric_columns(data)
    if isinstance(data, CovarianceData):
        return names, []
    identifiers = [
        name
        for name, (_, column) in zip(column_names(data), data.items(), strict=True)
        if name not in named and name not in ROW_NAME_HEADERS and column.dtype.kind in "iuf"
        if is_identifier(name, column.to_numpy(dtype=float, na_value=np.nan))
    ]
    if not identifiers:
        return names, []
    warning = f"Left out as an id or a running number: {listing(identifiers)}."
    return [name for name in names if name not in identifiers], [warning]


def is_identifier(name: str, numbers: np.ndarray) -> bool:
    """Whether a column numbers the rows or the subjects: whole numbers under such a name, or a running number.

    A running number counts from 0 or 1. In a long table it may start anywhere but at a year, and skip dropped rows.
    """
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < 3 or np.any(numbers[:100] % 1) or np.any(numbers % 1) or numbers.min() < 0:
        return False
    if _ID_NAME.fullmatch(name) or _UNIT_NAME.fullmatch(name):
        return len(np.unique(numbers)) > 2
    if _ROW_NAME.fullmatch(name):
        return len(np.unique(numbers)) == len(numbers)
    steps = np.diff(numbers)
    if len(numbers) < 10 or steps.min() < 1:
        return False
    is_years = numbers[0] >= 1500 and numbers[-1] <= 2100
    return bool(numbers[0] <= 1 and steps.max() == 1) or (len(numbers) >= 30 and np.median(steps) == 1 and not is_years)
