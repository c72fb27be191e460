"""Other libraries' tables, as pandas frames."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.errors import InputError


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas, polars or Arrow table, a dict of columns, a list of dicts or a structured array, as a DataFrame."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        cause = f"the data is the text or path {str(data)[:80]!r}, and not a table"
        raise InputError(cause, "Read the file first, with dmgpy.read_table(path)")
    if isinstance(data, pd.Series):
        return data.to_frame()
    if hasattr(data, "get_columns"):  # polars, whose to_pandas would need pyarrow.
        return pd.DataFrame({column.name: _from_polars(column) for column in data.get_columns()})
    is_records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    if isinstance(data, Mapping) or is_records or (isinstance(data, np.ndarray) and data.dtype.names):
        try:
            return pd.DataFrame(dict(data) if isinstance(data, Mapping) else data)
        except (TypeError, ValueError) as error:
            raise InputError(f"the data is no table: {error}", "Give each column a list of the same length") from error
    if isinstance(data, np.ndarray | list | tuple):
        raise InputError("the data has no column names", "Name them: pandas.DataFrame(data, columns=[...])")
    if hasattr(data, "to_pandas"):
        return as_frame(data.to_pandas())
    raise InputError(f"the data is of type {type(data).__name__}", "Give a pandas or polars DataFrame, or a dict")


def _from_polars(column: Any) -> np.ndarray | pd.Categorical:
    if type(column.dtype).__name__ == "Enum":
        return pd.Categorical(column.to_list(), list(column.dtype.categories), ordered=True)
    return column.to_numpy()
