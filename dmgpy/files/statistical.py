"""Tables that store their columns' types: SPSS, Stata, SAS, R and Parquet. A library reads each."""

import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dmgpy.data import ROW_NAMES
from dmgpy.data.value_labels import record_labels
from dmgpy.errors import InputError, Place, import_extra, listing
from dmgpy.files.cells import MISSING, clean
from dmgpy.files.text import read_start

_EXTRA = "formats"


def _read_stat(function: str, path: Path) -> pd.DataFrame:
    """pyreadstat gives NaN for declared missing values, and Python objects for whole numbers beside them."""
    with path.open("rb") as file:
        frame, metadata = getattr(import_extra("pyreadstat", _EXTRA), function)(file, dates_as_pandas_datetime=True)
    frame = frame.infer_objects()
    quantities = [name for name, measure in metadata.variable_measure.items() if measure in ("ordinal", "scale")]
    record_labels(frame, metadata.variable_value_labels, quantities)
    return frame


def _read_parquet(path: Path) -> pd.DataFrame:
    arrow = import_extra("pyarrow", _EXTRA)
    with arrow.OSFile(str(path)) as file:
        table = import_extra("pyarrow.parquet", _EXTRA).read_table(file)
    # As floats, long ids beside a missing one would lose digits.
    return table.to_pandas(types_mapper={arrow.int64(): pd.Int64Dtype(), arrow.uint64(): pd.UInt64Dtype()}.get)


class _Labelled(NamedTuple):
    """A column of the R package haven."""

    values: pd.Series
    labels: dict


def _r_labelled(values: np.ndarray, attributes: Mapping[str, Any]) -> _Labelled:
    column = pd.Series(values)
    declared = column.isin(list(attributes.get("na_values", ())))
    if "na_range" in attributes:
        declared |= column.between(*attributes["na_range"])
    labels = attributes.get("labels")
    named = {} if labels is None else {value: label for label, value in labels.to_series().dropna().items()}
    return _Labelled(column.mask(declared), named)


def _r_factor(codes: np.ndarray, attributes: Mapping[str, Any]) -> pd.Categorical:
    """R sorts a factor's levels unless it is given their order."""
    levels = [str(level) for level in attributes["levels"]]
    is_sorted = levels in (sorted(levels), sorted(levels, key=lambda level: re.sub(r"\W", "", level.casefold())))
    return pd.Categorical.from_codes(np.ma.filled(codes, 0) - 1, levels, ordered=not is_sorted)


def _r_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    plain, labels = {}, {}
    for name, column in columns.items():
        if isinstance(column, _Labelled):
            plain[name], labels[name] = column.values.to_numpy(), column.labels
        elif isinstance(column, list):
            plain[name] = np.array([str(cell) for cell in column])
        elif column.ndim == 2:  # As scale() leaves it.
            parts = np.asarray(column).T
            plain |= {name if len(parts) == 1 else f"{name}.{k}": part for k, part in enumerate(parts, 1)}
        else:
            plain[name] = column.values if hasattr(column, "coords") else column
    frame = import_extra("rdata", _EXTRA).conversion.dataframe_constructor(plain, attributes)
    record_labels(frame, labels, [])
    return frame


def _read_r(path: Path) -> pd.DataFrame:
    """The one data frame, or matrix with column names, that the file holds. Of several, the file's namesake."""
    rdata = import_extra("rdata", _EXTRA)
    constructors = rdata.conversion.DEFAULT_CLASS_MAP | {
        "data.frame": _r_frame,
        "factor": _r_factor,
        "haven_labelled": _r_labelled,
        "ts": lambda values, _: values,
        "Date": lambda days, _: pd.to_datetime(pd.Series(days), unit="D").to_numpy(),
        "POSIXct": lambda seconds, _: pd.to_datetime(pd.Series(seconds), unit="s").to_numpy(),
        "integer64": lambda bits, _: pd.arrays.IntegerArray(bits.view("i8"), bits.view("i8") == np.iinfo("i8").min),
    }
    content = rdata.read_rds(path, constructor_dict=constructors)  # Which reads .RData too, as a dict.
    objects = content if isinstance(content, dict) else {path.stem: content}
    tables = {name: value for name, value in objects.items() if isinstance(value, pd.DataFrame)} or {
        name: value.to_pandas().rename_axis(None)
        for name, value in objects.items()
        if hasattr(value, "coords") and value.ndim == 2 and value.dims[1] in value.coords
    }
    if len(tables) != 1 and path.stem not in tables:
        cause = f"the file holds several tables: {listing(tables)}" if tables else "the file holds no data frame"
        raise InputError(cause, 'In R, save one by itself: saveRDS(frame, "data.rds")', Place(str(path)))
    return tables.get(path.stem, next(iter(tables.values())))


class _Format(NamedTuple):
    title: str
    signature: bytes
    read: Callable[[Path], pd.DataFrame]


_FORMATS = [
    _Format("an SPSS file", rb"\$FL[23]@", partial(_read_stat, "read_sav")),
    _Format("a Stata file", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", partial(_read_stat, "read_dta")),
    _Format("a SAS file", rb"\x00{12}\xc2\xea\x81\x60", partial(_read_stat, "read_sas7bdat")),
    _Format("a Parquet file", rb"PAR1[\x00-\x08\x15]", _read_parquet),
    _Format("an R file, or a compressed one", rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|RD[AX][23]\n|X\n\x00\x00", _read_r),
]


def is_statistical(start: bytes) -> bool:
    return any(re.match(kind.signature, start) for kind in _FORMATS)


def read_statistical(path: Path) -> pd.DataFrame:
    """The table, with its rows numbered from 1, its value labels recorded and its declared missing values NaN."""
    start = read_start(path)
    kind = next(kind for kind in _FORMATS if re.match(kind.signature, start))
    try:
        with warnings.catch_warnings(action="ignore"):  # About classes and attributes that hold no values.
            frame = kind.read(path)
    except InputError:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file, and lets others through.
        cause = f"the file starts as {kind.title}, but cannot be read ({str(error).strip()[:120]})"
        raise InputError(cause, "Save or copy it again, or export the table as CSV", Place(str(path))) from error
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.dtype.kind not in "iuf":
        frame.insert(0, ROW_NAMES, frame.index.map(str), allow_duplicates=True)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    frame.columns = pd.Index([clean(str(name)) for name in frame.columns])
    if frame.columns.empty:
        raise InputError("the file holds no table", "Save the table again", Place(str(path)))
    if len(repeated := frame.columns[frame.columns.duplicated()]):
        raise InputError(f"the name {repeated[0]} is repeated", "Rename one of those columns", Place(str(path)))
    return frame


def without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    """The table as its text would be read: with NaN for empty text and NA, and without its empty rows."""
    blanked = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype):
            column = frame.iloc[:, position]
            if pd.api.types.infer_dtype(column) == "string" and (empty := column.isin(MISSING)).any():
                blanked.isetitem(position, column.mask(empty))
    empty_rows = np.flatnonzero(blanked.iloc[:, 0].isna())
    empty_rows = empty_rows[blanked.iloc[empty_rows].isna().all(axis=1)]
    return blanked.drop(index=blanked.index[empty_rows]) if len(empty_rows) else blanked
