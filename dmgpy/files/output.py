"""Results as files: their names, the hashes of their inputs, and JSON and CSV."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson
import pandas as pd

from dmgpy.files.cells import protect
from dmgpy.files.drafts import clear_abandoned_drafts, draft_of, writing
from dmgpy.files.ledger import replacing, sha256
from dmgpy.files.text import unreadable

_BLOCK_CELLS = 200_000
_LONGEST_NAME = 255
_SIGNED_NUMBER = re.compile(r"[+-]\d*[.,]?\d+([eE][+-]?\d+)?")


def with_suffix(prefix: str | Path, suffix: str) -> Path:
    """The prefix with the suffix appended, so that a dot in a domain's name is kept."""
    return Path(f"{prefix}{suffix}")


def check_writable(prefix: str | Path) -> None:
    """Fail now, before any long work, if files cannot be written at this prefix. Clears what killed runs left."""
    with draft_of(with_suffix(prefix, ".mcmc")) as draft, draft.open("xb") as file:
        file.write(b"\n")
    for path in (with_suffix(prefix, suffix) for suffix in (".mcmc", ".summary.json")):
        with writing(path):
            if len(path.name) > _LONGEST_NAME:  # which Windows would not say until the file is written
                raise OSError("its name is too long")
            if path.is_dir():
                raise IsADirectoryError("a folder has its name")
    clear_abandoned_drafts(Path(prefix).parent)


def file_hash(path: str | Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    try:
        return sha256(Path(path))
    except OSError as error:
        raise unreadable(path, error) from error


def recorded_path(path: Path, prefix: Path) -> str:
    """A path from the folder of the outputs; or in full, if it is on another drive."""
    absolute = path.parent.resolve() / path.name
    try:
        return Path(os.path.relpath(absolute, prefix.parent.resolve())).as_posix()
    except ValueError:
        return absolute.as_posix()


def input_record(path: Path, prefix: Path) -> dict[str, str]:
    """An entry of a summary's `inputs`."""
    return {"file": recorded_path(path, prefix), "sha256": file_hash(path)}


def _for_orjson(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float | str | bool):
        return value
    if isinstance(value, dict) and set(map(type, value)) == {str} and set(map(type, value.values())) == {float}:
        return value  # a row of a matrix, which may have a million cells
    if isinstance(value, Mapping):
        return {str(key): _for_orjson(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_orjson(item) for item in value]
    if isinstance(value, int):
        return orjson.Fragment(str(value))  # orjson stops at 64 bits, and a seed may have 128.
    if isinstance(value, Path):
        return str(value)
    return None if value is pd.NA else value


def to_json(content: Mapping[str, Any]) -> str:
    """Indented JSON. Arrays become lists; NaN and infinity become null."""
    return orjson.dumps(_for_orjson(content), option=orjson.OPT_INDENT_2).decode()


def json_bytes(content: Mapping[str, Any]) -> bytes:
    return f"{to_json(content)}\n".encode()


def write_bytes(path: str | Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: str | Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, json_bytes(content))


def number_lines(
    rows: np.ndarray, gap: bytes, missing: bytes, lead: bytes = b"", counts: bool = False
) -> Iterator[bytes]:
    """orjson prints the shortest digits that give each float back; its brackets and commas become the layout."""
    step = max(1, _BLOCK_CELLS // rows.shape[1])
    for start in range(0, len(rows), step):
        block = np.ascontiguousarray(rows[start : start + step], dtype=float)
        text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)
        if counts:  # whole numbers without their ".0"
            text = text.replace(b".0,", b",").replace(b".0]", b"]")
        if not np.isfinite(block).all():
            text = text.replace(b"null", missing)
        yield b"".join([lead + row[2:].replace(b",", gap) + b"\n" for row in text.split(b"]")[:-2]])


def write_csv(path: str | Path, frame: pd.DataFrame) -> None:
    """Write a table whose text stays text in a spreadsheet. An index that is not numbers becomes row names."""
    with replacing(path) as file:
        _print_csv(file, frame)


def write_estimate(prefix: Path, covariance: pd.DataFrame) -> Path:
    """Write an estimated covariance matrix to PREFIX.cov, as `read_matrix` and `--data` with `--n` take it."""
    write_csv(path := with_suffix(prefix, ".cov"), covariance)
    return path


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """What `write_csv` writes."""
    buffer = io.BytesIO()
    _print_csv(buffer, frame)
    return buffer.getvalue()


def _print_csv(file: BinaryIO, frame: pd.DataFrame) -> None:
    def guard(cell: object) -> object:
        return protect(cell) if isinstance(cell, str) else cell

    def guard_value(cell: object) -> object:
        """A copied cell such as -1.50 is no formula, and stays as it is."""
        return cell if isinstance(cell, str) and _SIGNED_NUMBER.fullmatch(cell) else guard(cell)

    table = frame.rename(columns=guard).rename_axis(index=[guard(name) for name in frame.index.names])
    named = not pd.api.types.is_numeric_dtype(frame.index)
    if named:
        table = table.rename(index=guard)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(position, table.iloc[:, position].astype(object).map(guard_value))
    if not named and table.size > _BLOCK_CELLS and _fits_floats(table):  # ten times as fast as pandas
        table[:0].to_csv(file, index=False, lineterminator="\n")
        file.writelines(number_lines(table.to_numpy(float), b",", b"", counts=True))
    else:
        table.to_csv(file, index=named, lineterminator="\n")


def _fits_floats(table: pd.DataFrame) -> bool:
    """Whether floats hold every cell exactly, and none is infinite."""
    numeric = table.shape[1] > 1 and all(dtype in (np.float64, np.int64) for dtype in table.dtypes)
    return numeric and not any((np.abs(column.to_numpy(float)) >= 2**53).any() for _, column in table.items())
