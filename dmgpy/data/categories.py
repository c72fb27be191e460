"""Text and categorical columns, as numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dmgpy.data.columns import place, select_columns
from dmgpy.data.numeric import mostly_numbers, numeric_values
from dmgpy.data.value_labels import is_declared_quantity, value_labels
from dmgpy.errors import InputError, listing

MOST_LEVELS = 100


def level_name(level: object) -> str:
    """A whole number keeps all its digits, as a long id must."""
    if not isinstance(level, float):
        return str(level)
    return str(int(level)) if level.is_integer() else f"{level:.15g}"


def _labels_in_use(frame: pd.DataFrame, name: str) -> list[str]:
    """The labels in the order of their values, or none unless each value in the column has a label to itself."""
    if not (labels := value_labels(frame, name)):
        return []
    values = select_columns(frame, [name])[0].dropna().unique()
    used = [labels[value] for value in sorted(set(values) & set(labels))]
    return used if len(set(used)) == len(values) else []


def is_categorical(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column, as a predictor, stands for categories and not for a quantity.

    Text and Categoricals do. So do three or more numbers that all have value labels, unless their file says otherwise.
    """
    (column,) = select_columns(frame, [name])
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if len(_labels_in_use(frame, name)) > 2:
        return not is_declared_quantity(frame, name)
    return not (column.dtype.kind in "mM" or mostly_numbers(column))


def category_levels(frame: pd.DataFrame, name: str) -> list:
    """The levels that occur: in the order of their labelled values or of a pandas Categorical, and else sorted."""
    (column,) = select_columns(frame, [name])
    return _labels_in_use(frame, name) or list(pd.Categorical(column).remove_unused_categories().categories)


def ordinal_levels(frame: pd.DataFrame, name: str, declared: Sequence[str], warnings: list[str]) -> list[str]:
    """An ordinal column's levels that occur, lowest first. An empty one has no threshold that data could place."""
    possible = list(declared) or _ordered_levels(frame, name, warnings)
    counts = np.bincount(level_codes(frame, name, possible) + 1, minlength=len(possible) + 1)[1:]
    levels = [level for level, count in zip(possible, counts, strict=True) if count]
    if not 2 <= len(levels) <= MOST_LEVELS:
        cause = f"the ordinal column {name} has {len(levels)} levels in use, and needs from 2 to {MOST_LEVELS}"
        raise InputError(cause, "Treat it as continuous, or leave it out", place(frame, column=name))
    if empty := [level for level, count in zip(possible, counts, strict=True) if not count]:
        warnings.append(f"No row has {name} at the level {listing(empty)}, so no threshold bounds that level.")
    return levels


def _ordered_levels(frame: pd.DataFrame, name: str, warnings: list[str]) -> list[str]:
    """The levels of a column that shows their order itself, with any that no row has."""
    (column,) = select_columns(frame, [name])
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    if mostly_numbers(column):
        numbers = numeric_values(frame, [name], missing=True)[:, 0]
        if not is_ordered:
            return _numbered_levels(column.iloc[np.unique(numbers, return_index=True)[1]].dropna())
    if is_ordered:
        return [level_name(level) for level in column.cat.categories]
    levels = [level_name(level) for level in category_levels(frame, name)]
    line = f"`ordinal {name} = {' < '.join(levels[:9])}`"
    if len(levels) > 2:
        cause = f"the ordinal column {name} holds text, or categories with no order"
        remedy = f"Give their order in the model: add the line {line}, rearranged so that the lowest comes first"
        raise InputError(cause, remedy, place(frame, column=name))
    if len(levels) == 2 and levels[0].lower() not in ("no", "n", "false"):
        warnings.append(f"{levels[1]} counts as the higher level of {name}. To choose, add a line such as {line}.")
    return levels


def _numbered_levels(cells: pd.Series) -> list[str]:
    levels = [level_name(cell) for cell in cells]
    whole = all(level.lstrip("-").isdigit() for level in levels)
    if whole and int(levels[-1]) - int(levels[0]) < 2 * len(levels) - 2:  # 1, 2, 4, 5 but not 10, 20, 30
        return [str(level) for level in range(int(levels[0]), int(levels[-1]) + 1)]
    return levels


def level_codes(frame: pd.DataFrame, name: str, levels: Sequence) -> np.ndarray:
    """Each cell's position among `levels`, or -1 where it is missing. Cells match levels by name or value label."""
    codes, cells = pd.factorize(select_columns(frame, [name])[0])
    position = {level_name(level): k for k, level in enumerate(levels)}
    labels = value_labels(frame, name)
    names = [level_name(cell) for cell in cells]
    if all(labels.get(cell) in position for cell in cells) and not set(names) <= set(position):
        names = [labels[cell] for cell in cells]
    for code, cell in enumerate(names):
        if cell not in position:
            where = place(frame, int(np.argmax(codes == code)), name)
            remedy = "Correct it or, if it stands for a missing value, give it to --missing (in Python, missing=)"
            raise InputError(f"{cell!r} is not one of the levels {listing(position)}", remedy, where)
    return np.array([*(position[cell] for cell in names), -1])[codes]


def dummy_code(frame: pd.DataFrame, name: str, levels: Sequence | None = None) -> pd.DataFrame:
    """A 0/1 column `name[level]` for each level but the first, which is the reference; a missing cell stays missing.

    Unless given, the levels are those of `category_levels`.
    """
    if levels is None:
        levels = category_levels(frame, name)
    if len(levels) < 2:
        raise InputError(f"{name} has no two different values", "Leave it out", place(frame, column=name))
    if len(levels) > MOST_LEVELS:
        cause = f"{name} is text with {len(levels)} different values, and a factor may have {MOST_LEVELS}"
        raise InputError(cause, "Merge its levels or leave it out", place(frame, column=name))
    codes = level_codes(frame, name, levels)
    dummies = (codes[:, None] == np.arange(1, len(levels))).astype(float)
    dummies[codes < 0] = np.nan
    return pd.DataFrame(dummies, index=frame.index, columns=dummy_names(name, levels))


def dummy_names(name: str, levels: Sequence) -> list[str]:
    return [f"{name}[{level_name(level)}]" for level in levels[1:]]
