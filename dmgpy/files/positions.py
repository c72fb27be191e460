"""Where a user wants a diagram's variables."""

from pathlib import Path

from dmgpy.data import numeric_values, place, select_columns
from dmgpy.errors import InputError, Place
from dmgpy.files.tables import TABLE_SUFFIXES, read_table
from dmgpy.files.text import read_text
from dmgpy.syntax.dagitty import Coordinates, is_dagitty, parse_dagitty

_FORMS = "Give a table with the columns name, x and y, or a dagitty graph whose variables have `pos`"


def read_positions(path: Path) -> dict[str, tuple[float, float]]:
    """From a table with the columns name, x and y, or from the `pos` of a dagitty graph's variables."""
    if path.suffix.lower() not in map(str.lower, TABLE_SUFFIXES) and is_dagitty(text := read_text(path)):
        lines = [line for line in parse_dagitty(text, str(path)) if isinstance(line, Coordinates)]
        if not lines:
            raise InputError("the graph has no positions", _FORMS, Place(str(path)))
        return {line.name: (line.x, line.y) for line in lines}
    try:
        table = read_table(path, missing="none", as_text="name")
        names, *_ = select_columns(table, ["name", "x", "y"])
    except InputError as error:
        raise InputError(error.cause, f"{error.remedy}. {_FORMS}", error.place) from None
    positions: dict[str, tuple[float, float]] = {}
    for row, (name, (x, y)) in enumerate(zip(names, numeric_values(table, ["x", "y"], constant=True), strict=True)):
        if name in positions:
            raise InputError(f"{name} has two positions", "Keep one", place(table, row))
        positions[name] = float(x), float(y)
    return positions
