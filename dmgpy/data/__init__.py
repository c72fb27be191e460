"""The data as engines take it: columns found by name and checked, with the place of whatever is wrong."""

from dmgpy.data.collinearity import collinear_columns
from dmgpy.data.columns import ROW_NAMES, column_names, expand_columns, place, select_columns
from dmgpy.data.covariances import CovarianceData, matrix_without_n, split_summaries, summary_kind
from dmgpy.data.inputs import Data, as_data, missing_codes
from dmgpy.data.measured import measured_columns, numeric_columns
from dmgpy.data.missing import Missing, blank_codes
from dmgpy.data.numeric import STRAY_POINT, matrix_values, mostly_numbers, numeric_values
from dmgpy.data.outliers import data_warnings

__all__ = [
    "CovarianceData",
    "Data",
    "Missing",
    "ROW_NAMES",
    "STRAY_POINT",
    "as_data",
    "blank_codes",
    "collinear_columns",
    "column_names",
    "data_warnings",
    "expand_columns",
    "matrix_values",
    "matrix_without_n",
    "measured_columns",
    "missing_codes",
    "mostly_numbers",
    "numeric_columns",
    "numeric_values",
    "place",
    "select_columns",
    "split_summaries",
    "summary_kind",
]
