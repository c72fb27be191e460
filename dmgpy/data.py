"""The data as engines take it: columns found by name and checked, with the place of whatever is wrong."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from dmgpy.errors import InputError, Place, listing
from dmgpy.frames import as_frame
from dmgpy.missing_codes import NONE, Missing, MissingCodes, cells_with_codes, parse_missing
from dmgpy.screening import gross_outliers, is_covariance, is_identifier, suspected_codes
from dmgpy.spelling import check_encoding, suggestion
from dmgpy.value_labels import nonresponse_values, value_labels

ROW_NAMES = "(row names)"
"""What a table's first column is called when its header gives it no name."""

STRAY_POINT = " (in a table of decimal commas)"
"""Appended to a cell such as 1.234 in such a table, which would otherwise pass for a plain number."""

_ROW_NAME_HEADERS = (ROW_NAMES, "", "Unnamed: 0")
_LOOKS_NUMERIC = re.compile(r"(?i)[-+−–(<>$€£\s]{0,4}(?:[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?|inf(?:inity)?)[%)$€£]?")
_SUMMARIES = {
    "SD": re.compile(r"(?i)s\.?d\.?s?|std|(st|std|standard)[._ ]*dev(iations?|s|\.)?"),
    "MEAN": re.compile(r"(?i)m|means?"),
    "N": re.compile(r"(?i)n"),
}
_MOST_OUTLIER_WARNINGS = 5
_COLLINEAR = 1e-12  # The share of a column's variance that may be left by rounding alone.


@dataclass(frozen=True, eq=False)
class CovarianceData:
    """A sample covariance matrix, in place of the rows.

    Parameters
    ----------
    matrix : DataFrame
        Covariances with the divisor n - 1, or correlations and a row `SD`. It may have a row `MEAN`. One triangle is
        enough, and row names are optional.
    n : int
        The number of rows behind the matrix.
    mean : Series, optional
        The means by name, if the matrix has no row of them.
    """

    matrix: pd.DataFrame
    n: int
    mean: pd.Series | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "matrix", as_frame(self.matrix))
        where = place(self.matrix)
        if not isinstance(self.n, Real) or self.n % 1 != 0 or self.n < 2:
            raise InputError(f"n is {self.n}", "Give the number of rows behind the matrix, 2 or more", where)
        square, summaries = split_summaries(self.matrix)
        matrix = _symmetric(square)
        if "SD" in summaries:
            matrix = _scaled(matrix, _by_variable(summaries["SD"], matrix, "SD"))
        mean = summaries.get("MEAN") if self.mean is None else self.mean
        if mean is not None:
            object.__setattr__(self, "mean", _by_variable(mean, matrix, "mean"))
        _check_rank(matrix, int(self.n), where)
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "n", int(self.n))

    @property
    def columns(self) -> pd.Index:
        return self.matrix.columns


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
    if _holds_covariances(frame):
        raise matrix_without_n(place(frame))
    return blank_codes(frame, missing)


def matrix_without_n(where: Place) -> InputError:
    remedy = "Give the number of rows behind it with --n, or in Python as CovarianceData(matrix, n)"
    return InputError("the table is a covariance or correlation matrix, and not rows of data", remedy, where)


def _holds_covariances(frame: pd.DataFrame) -> bool:
    """Whether a table is a covariance or correlation matrix: its rows have its columns' names, or it is symmetric."""
    if len(frame) < 2 or abs(len(frame) - frame.shape[1]) > len(_SUMMARIES) + 1:
        return False
    if frame.shape[1] and (column_names(frame)[0] in _ROW_NAME_HEADERS or not mostly_numbers(frame.iloc[:, 0])):
        frame = frame.iloc[:, 1:].set_axis(frame.iloc[:, 0].astype(str))
    square, _ = split_summaries(frame)
    if square.shape[0] != square.shape[1] or not all(dtype.kind in "iuf" for dtype in square.dtypes):
        return False
    if sorted(map(_name, square.index)) == sorted(column_names(square)) and square.index.dtype.kind == "O":
        return True
    return len(square) > 2 and is_covariance(square.to_numpy(dtype=float, na_value=np.nan))


def blank_codes(frame: pd.DataFrame, missing: Missing) -> pd.DataFrame:
    """A copy of the table with NaN for each code, and with a record of the codes for later checks."""
    if missing is None:
        return frame
    names = column_names(frame)
    settled = parse_missing(missing, names, lambda columns: expand_columns(columns, names))
    blanked = frame.copy(deep=False)
    for position, name in enumerate(names):
        if (codes := settled.in_column(name)) and name != ROW_NAMES:
            column = frame.iloc[:, position]
            if (coded := cells_with_codes(column, codes)).any():
                blanked.isetitem(position, _without(column, coded))
    settled.record(blanked)
    return blanked


def _without(column: pd.Series, coded: np.ndarray) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories(column[coded].unique().tolist())
    rest = column.mask(coded)
    if rest.dtype.kind == "O" and (numbers := pd.to_numeric(rest, errors="coerce")).count() == rest.count():
        return numbers
    return rest


def missing_codes(data: Data) -> MissingCodes:
    """The codes that were settled for the training data, to give as `missing` with held-out or new rows."""
    return MissingCodes() if isinstance(data, CovarianceData) else MissingCodes.of(data)


def summary_kind(label: object) -> str | None:
    """Which of SD, MEAN and N the label of a matrix's row or column spells, if any."""
    return next((kind for kind, pattern in _SUMMARIES.items() if pattern.fullmatch(str(label).strip())), None)


def split_summaries(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """A matrix without its rows or columns of SDs, means and counts, and those by kind. A variable may be called M."""
    rows, columns = [_name(label) for label in frame.index], column_names(frame)
    extra_rows = {kind: k for k, name in enumerate(rows) if (kind := summary_kind(name)) and name not in columns}
    extra_columns = {kind: k for k, name in enumerate(columns) if (kind := summary_kind(name)) and name not in rows}
    if len(rows) - len(extra_rows) == len(columns):
        extra_columns = {}
    kept_rows = np.delete(np.arange(len(rows)), list(extra_rows.values()))
    kept_columns = np.delete(np.arange(len(columns)), list(extra_columns.values()))
    summaries = {kind: frame.iloc[k, kept_columns] for kind, k in extra_rows.items()}
    summaries |= {kind: frame.iloc[kept_rows, k] for kind, k in extra_columns.items()}
    return frame.iloc[kept_rows, kept_columns], summaries


def _by_variable(given: Any, matrix: pd.DataFrame, what: str) -> pd.Series:
    """A number for each of the matrix's variables: by name or, from a plain list, in their order."""
    numbers = pd.to_numeric(pd.Series(given), errors="coerce").astype(float)
    if numbers.index.dtype.kind == "i" and len(numbers) == len(matrix):
        numbers = numbers.set_axis(matrix.columns)
    numbers = numbers.rename(index=_name).reindex(matrix.columns).rename(None)
    for name in numbers.index[~np.isfinite(numbers)][:1]:
        raise InputError(f"the {what} of {name} is missing, or is no number", "Fill it in", place(matrix))
    return numbers


def _scaled(matrix: pd.DataFrame, sd: pd.Series) -> pd.DataFrame:
    """Covariances, from correlations and standard deviations. Covariances that agree with them stay as they are."""
    for name in sd.index[sd <= 0][:1]:
        raise InputError(f"the SD of {name} is {sd[name]:g}", "Correct it, or remove the variable", place(matrix))
    diagonal = np.diag(matrix)
    if np.allclose(diagonal, 1):
        covariances = matrix * np.outer(sd, sd)
        covariances.attrs = matrix.attrs
        return covariances
    for name in sd.index[~np.isclose(np.sqrt(diagonal), sd, rtol=0.02)][:1]:
        cause = f"{name} has {matrix.loc[name, name]:g} on the diagonal, which is neither 1 nor the square of its SD"
        raise InputError(cause, "Give correlations with 1 on the diagonal, or remove the SDs", place(matrix))
    return matrix


def _symmetric(frame: pd.DataFrame) -> pd.DataFrame:
    """The full matrix, with its rows in the order of its columns."""
    names, where = column_names(frame), place(frame)
    if not names or len(frame) != len(names):
        cause = f"the covariance matrix has {len(frame)} rows and {len(names)} columns"
        if extra := [label for label in frame.index if isinstance(label, str) and _name(label) not in names]:
            cause += f", and no column for {listing(extra, most=3)}"
        remedy = "Give a square matrix, with any further rows called SD and MEAN, or give the table of rows without n"
        raise InputError(cause, remedy, where)
    values = matrix_values(frame, names)
    rows = [_name(label) for label in frame.index]
    if sorted(rows) == sorted(names):
        values = values[pd.Index(rows).get_indexer(pd.Index(names))]
    elif not all(row.isdigit() for row in rows):
        cause = f"the matrix's row and column names differ in {listing(sorted(set(rows) ^ set(names)))}"
        raise InputError(cause, "Give its rows and columns the same names", where)
    values = np.where(np.isnan(values), values.T, values)
    for i, j in np.argwhere(np.isnan(values))[:1]:
        what = f"variance of {names[i]}" if i == j else f"covariance of {names[i]} and {names[j]}"
        raise InputError(f"the {what} is missing", "Fill it in", where)
    for i in np.flatnonzero(values.diagonal() <= 0)[:1]:
        raise InputError(f"the variance of {names[i]} is {values[i, i]:g}", "Correct it, or remove the variable", where)
    scale = np.sqrt(values.diagonal())
    for i, j in np.argwhere(np.abs(values - values.T) > 1e-6 * np.outer(scale, scale))[:1]:
        cause = f"the matrix is not symmetric: {names[i]} and {names[j]} have {values[i, j]:g} and {values[j, i]:g}"
        raise InputError(cause, "Correct one of the two, or leave the upper triangle empty", where)
    matrix = pd.DataFrame((values + values.T) / 2, index=names, columns=names)
    matrix.attrs.update(frame.attrs)
    return matrix


def _check_rank(matrix: pd.DataFrame, n: int, where: Place) -> None:
    scale = np.sqrt(np.diag(matrix))
    eigenvalues = np.linalg.eigvalsh(matrix.to_numpy() / np.outer(scale, scale))
    rounding = 1e-8 * eigenvalues[-1]
    culprits = collinear_columns(matrix.to_numpy(), list(matrix.columns))
    if eigenvalues[0] < -rounding:
        cause = f"the matrix is not positive definite: no data has these covariances among {listing(culprits)}"
        raise InputError(cause, "Check them for a slip, or give more digits", where)
    if culprits and n > len(matrix):
        raise InputError(f"the matrix is singular: {listing(culprits)} are collinear", "Remove one of them", where)
    if (rank := int((eigenvalues > rounding).sum())) >= n:
        remedy = "Check n. If the matrix is a model's estimate, such as `learn` writes, give the table of rows instead"
        raise InputError(f"the matrix has rank {rank}, but {n} rows give {n - 1} at most", remedy, where)


def place(frame: Data, row_position: int | None = None, column: str | None = None) -> Place:
    """Where a row or cell stands: by its line, in a table that was read from a file, and else by its row's label."""
    table = frame.matrix if isinstance(frame, CovarianceData) else frame
    source = table.attrs.get("source", "data")
    if row_position is None:
        return Place(source, None, column)
    label = table.index[row_position]
    if "source" in table.attrs and table.index.name == "line":
        return Place(source, int(label), column)
    return Place(f"{source}, row {label}", None, column)


def _name(label: object) -> str:
    return unicodedata.normalize("NFC", str(label))


def column_names(data: Data) -> list[str]:
    """The columns as a graph spells them: as text, with accents composed."""
    return [_name(label) for label in data.columns]


def select_columns(frame: pd.DataFrame, names: Iterable[str]) -> list[pd.Series]:
    """The columns with these names, each of which must be there once."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(column_names(frame)):
        positions.setdefault(name, []).append(position)
    columns = []
    for name in map(_name, names):
        if name not in positions:
            raise _no_column(name, list(positions), place(frame))
        if len(positions[name]) > 1:
            raise InputError(f"several columns are called {name}", "Give each its own name", place(frame))
        columns.append(frame.iloc[:, positions[name][0]])
    return columns


def _no_column(name: str, columns: Sequence[str], where: Place | None = None) -> InputError:
    check_encoding(name, columns, where)
    near = suggestion(name, columns)
    remedy = f"The nearest is {near}" if near else f"The columns are {listing(columns)}"
    return InputError(f"there is no column {name}", remedy, where)


def mostly_numbers(column: pd.Series) -> bool:
    """Whether at least half of the filled cells, of up to 2,000 spread evenly, are numbers in some spelling."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    cells = column.dropna()
    sample = cells.iloc[:: len(cells) // 2000 + 1].tolist()
    numbers = sum(isinstance(cell, Real | np.bool_) or _looks_numeric(str(cell)) for cell in sample)
    return 2 * numbers >= len(sample)


def _looks_numeric(text: str) -> bool:
    is_date = re.fullmatch(r"\d{1,4}\.\d\d?\.\d{2,4}", text)
    return (
        len(text) < 100 and not is_date and _LOOKS_NUMERIC.fullmatch(text.removesuffix(STRAY_POINT).strip()) is not None
    )


def numeric_columns(data: Data) -> list[str]:
    """The columns of numbers, without row names. One with a stray word counts, so that using it reports the word."""
    names = column_names(data)
    if isinstance(data, CovarianceData):
        return names
    return [
        name
        for position, (name, dtype) in enumerate(zip(names, data.dtypes, strict=True))
        if name not in _ROW_NAME_HEADERS and (dtype.kind in "biuf" or mostly_numbers(data.iloc[:, position]))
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
        if name not in named and name not in _ROW_NAME_HEADERS and column.dtype.kind in "iuf"
        if is_identifier(name, column.to_numpy(dtype=float, na_value=np.nan))
    ]
    if not identifiers:
        return names, []
    warning = f"Left out as an id or a running number: {listing(identifiers)}."
    return [name for name in names if name not in identifiers], [warning]


def matrix_values(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """`numeric_values` for a matrix of parameters, in which any number is a real one and any cell may be empty."""
    return numeric_values(blank_codes(frame, NONE), names, missing=True, constant=True)


def numeric_values(
    frame: pd.DataFrame,
    names: Sequence[str],
    *,
    missing: bool = False,
    constant: bool = False,
    training: np.ndarray | None = None,
) -> np.ndarray:
    """The named columns as a new (rows, columns) array of floats. A value that looks like a missing code is refused.

    `missing` allows NaN cells, and `constant` a column with a single value. With both, a column may be wholly missing,
    as in rows to be predicted. Such rows may be too few to show a code, so they are judged together with `training`,
    the same columns of the rows that were fitted.
    """
    columns = select_columns(frame, names)
    if len(frame) == 0:
        raise InputError("the table has no rows", "Give it data under its header", place(frame))
    values = np.empty((len(names), len(frame)))
    for name, column, numbers in zip(names, columns, values, strict=True):
        numbers[:] = _floats(frame, name, column)
        gaps = np.isnan(numbers)
        for row in np.flatnonzero(np.abs(numbers) > 1e150)[:1].tolist():
            cause = "the value is infinite" if np.isinf(numbers[row]) else f"{numbers[row]:g} is too large to square"
            raise InputError(cause, "Correct it, or write NA if it is missing", place(frame, row, name))
        if gaps.all() and not (missing and constant):
            raise InputError("the column is wholly missing", "Leave it out of the model", place(frame, None, name))
        if gaps.any() and not missing:
            cause = f"the cell is missing ({gaps.sum():,} in this column), and this analysis needs complete rows"
            remedy = "Remove the incomplete rows or the column, or use `gibbs`, which handles missing values"
            raise InputError(cause, remedy, place(frame, int(gaps.argmax()), name))
        if not constant and (least := np.nanmin(numbers)) == np.nanmax(numbers):
            if len(frame) == 1:
                raise InputError("the table has one row, so no column varies", "Give two rows or more", place(frame))
            cause = f"the column is constant: every value is {least:g}"
            raise InputError(cause, "Leave it out of the model", place(frame, None, name))
    _check_codes(frame, names, values if training is None else np.hstack([values, training.T]))
    return np.ascontiguousarray(values.T)


def _find_codes(
    frame: pd.DataFrame, names: Sequence[str], columns: np.ndarray, known: Collection[float]
) -> dict[str, list[float]]:
    settled, found = MissingCodes.of(frame), {}
    for name, numbers in zip(names, columns, strict=True):
        if NONE not in settled.in_column(name):
            suspected = {*suspected_codes(numbers, known), *nonresponse_values(frame, name)}
            if codes := [code for code in sorted(suspected) if code in numbers[: len(frame)]]:
                found[name] = codes
    return found


def _check_codes(frame: pd.DataFrame, names: Sequence[str], columns: np.ndarray) -> None:
    """Refuse suspected codes, all in one message. Each of `columns` starts with the table's rows."""
    settled = MissingCodes.of(frame)
    known = {code for codes in settled.codes.values() for code in codes if not isinstance(code, str)}
    found = _find_codes(frame, names, columns, known)
    if not found:
        return
    found = _find_codes(frame, names, columns, known.union(*found.values()))
    (name, codes), *others = found.items()
    numbers = columns[list(names).index(name)]
    coded = np.isin(numbers, codes)
    count, rest = int(coded[: len(frame)].sum()), pd.Series(numbers[~coded])
    subject = f"{_code_list(codes, ' and ')} {'looks like a code' if len(codes) == 1 else 'look like codes'}"
    cause = (
        f"{subject} for missing values, in {count:,} of {len(frame):,} cells: "
        f"the other values run from {rest.min():g} to {rest.max():g}"
    )
    if label := value_labels(frame, name).get(codes[0]):
        cause += f". The label of {codes[0]:g} is {label!r}"
    if others:
        cause += f". Likewise in {listing(f'{other} ({_code_list(values)})' for other, values in others)}"
    option = _missing_option(frame, found)
    remedy = (
        f"If so, give --missing {shlex.quote(option)} (in Python, missing={option!r}). "
        "If the values are real, give --missing none"
    )
    if settled.codes:
        remedy += ". Keep the codes that you gave too"
    raise InputError(cause, remedy, place(frame, int(coded.argmax()), name))


def _code_list(codes: Iterable[float], separator: str = ",") -> str:
    return separator.join(f"{code:.0f}" if code % 1 == 0 else f"{code:.7g}" for code in codes)


def _missing_option(frame: pd.DataFrame, found: dict[str, list[float]]) -> str:
    """The codes for every column, unless that would blank a real value: the 9 of an item may be a child's age too."""
    codes = sorted({code for values in found.values() for code in values})
    for name, (_, column) in zip(column_names(frame), frame.items(), strict=True):
        if column.dtype.kind in "iuf" and column.isin(set(codes) - set(found.get(name, []))).any():
            quoted = {other: f'"{other}"' if re.search("[,;]", other) else other for other in found}
            return ",".join(f"{quoted[other]}={_code_list(values)}" for other, values in found.items())
    return _code_list(codes)


def data_warnings(data: Data, names: Sequence[str]) -> list[str]:
    """A warning for each of the named columns that has a gross outlier, with its line and what it moves."""
    if isinstance(data, CovarianceData):
        return []
    wanted = set(names)
    columns = {
        name: column.to_numpy(dtype=float, na_value=np.nan)
        for name, (_, column) in zip(column_names(data), data.items(), strict=True)
        if name in wanted and column.dtype.kind in "iuf"
    }
    outliers = {name: rows for name, numbers in columns.items() if len(rows := gross_outliers(numbers))}
    shown, others = list(outliers)[:_MOST_OUTLIER_WARNINGS], list(outliers)[_MOST_OUTLIER_WARNINGS:]
    warnings = [_outlier_warning(data, columns, name, outliers[name]) for name in shown]
    if others:
        warnings.append(f"There are gross outliers in {listing(others)} too.")
    return warnings


def _outlier_warning(frame: pd.DataFrame, columns: dict[str, np.ndarray], name: str, rows: np.ndarray) -> str:
    table = pd.DataFrame(columns)
    column, rest = table[name], table[name].drop(index=rows)
    subject, verb = f"{column[rows[0]]:g} is an outlier", "It moves"
    if len(rows) > 1:
        subject, verb = f"{column[rows[0]]:g} and {len(rows) - 1} more are outliers", "They move"
    moved = (
        f"the column's mean from {rest.mean():.4g} to {column.mean():.4g}, "
        f"its SD from {rest.std():.4g} to {column.std():.4g}"
    )
    with np.errstate(all="ignore"):
        before, after = (table.drop(columns=name).corrwith(values) for values in (rest, column))
    if len(change := (after - before).abs().dropna()):
        other = change.idxmax()
        moved += f", and its correlation with {other} from {before[other]:.2f} to {after[other]:.2f}"
    return (
        f"{place(frame, int(rows[0]), name)}: {subject}, where the other values run from {rest.min():g} to "
        f"{rest.max():g}. {verb} {moved}. If it is a slip, correct it or write NA."
    )


def _floats(frame: pd.DataFrame, name: str, column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if column.dtype.kind in "mMc":
        raise InputError(f"the column holds {column.dtype} values", "Convert it to numbers", place(frame, None, name))
    numbers = np.full(len(column), np.nan)
    filled = np.flatnonzero(column.notna()).tolist()
    for row, cell in zip(filled, column.iloc[filled].tolist(), strict=True):
        try:
            numbers[row] = float(cell.replace("_", "?") if isinstance(cell, str) else cell)  # Python would read 1_0.
        except (TypeError, ValueError, OverflowError):
            raise InputError(*_not_a_number(str(cell)[:60], column), place(frame, row, name)) from None
    return numbers


def _not_a_number(cell: str, column: pd.Series) -> tuple[str, str]:
    """The cause and the remedy."""
    plain = "Write plain numbers, with one decimal mark throughout and no thousands separators or units"
    if cell.endswith(STRAY_POINT):
        return f"{cell.removesuffix(STRAY_POINT)!r} is ambiguous: it has a point, in a table of decimal commas", plain
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell):
        return f"{cell!r} is ambiguous: its mark may be for decimals or for thousands", plain
    if _looks_numeric(cell):
        return f"{cell!r} is not a plain number", plain
    if mostly_numbers(column):
        return (
            f"{cell!r} is not a number",
            "Correct it or, if it means missing, give it to --missing (in Python, missing=)",
        )
    return f"the column holds text, such as {cell!r}", "Code it as numbers, or leave it out of the model"


def expand_columns(spec: str | Sequence[str] | None, columns: Iterable[object]) -> list[str]:
    """The columns that "A,B" or a range such as "Q1:Q9" names, once each. A column's own name is never split."""
    names = [_name(column) for column in columns]
    position = {name: index for index, name in enumerate(names)}

    def expand(item: str) -> list[str]:
        for whole in (item, item.strip(), item.strip().strip('"')):
            if whole in position:
                return [whole]
        for separator in ",:":
            parts = re.findall(rf'(?:"[^"]*"|[^{separator}])+', item)
            if separator == "," and parts != [item]:
                return [name for part in parts if part.strip() for name in expand(part)]
            if separator == ":" and len(parts) == 2:
                first, last = (position[expand(part)[0]] for part in parts)
                if first > last:
                    cause = f"the range {item} is empty: {names[last]} comes before {names[first]} in the table"
                    raise InputError(cause, f"Write {names[last]}:{names[first]}")
                return names[first : last + 1]
        raise _no_column(item.strip(), names)

    items = [] if spec is None else [spec] if isinstance(spec, str) else spec
    return list(dict.fromkeys(name for item in items for name in expand(_name(item))))


def collinear_columns(scatter: np.ndarray, names: Sequence[str]) -> list[str]:
    """A minimal set of columns with an exact linear relation, or none, from their centred scatter or covariance.

    Gram-Schmidt on the correlations R: row k of `basis` combines columns 0..k into a residual of unit variance.
    The first residual with no variance gives the relation, which is unique since the earlier columns have none.
    """
    scatter = np.asarray(scatter, dtype=float)
    for constant in np.flatnonzero(scatter.diagonal() <= 0)[:1].tolist():
        return [names[constant]]
    scale = np.sqrt(scatter.diagonal())
    correlation = scatter / scale / scale[:, None]
    basis = np.zeros_like(correlation)
    for k in range(len(names)):
        projection = basis[:k, :k] @ correlation[k, :k]
        weights = np.append(-projection @ basis[:k, :k], 1.0)
        variance = 1.0 - projection @ projection
        if variance <= _COLLINEAR * (weights @ weights):
            return [names[i] for i in np.flatnonzero(weights**2 > _COLLINEAR * (weights @ weights)).tolist()]
        basis[k, : k + 1] = weights / np.sqrt(variance)
    return []
