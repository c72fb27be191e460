"""Text and categorical columns, as numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dmgpy.data import place, select_columns
from dmgpy.errors import InputError, listing

MOST_LEVELS = 100


def level_name(level: object) -> str:
    return f"{level + 0.0:.15g}" if isinstance(level, float) else str(level)


def level_codes(frame: pd.DataFrame, name: str, levels: Sequence) -> np.ndarray:
    """Each cell's position among `levels`, or -1 where it is missing. Cells and levels are compared by name."""
    codes, cells = pd.factorize(select_columns(frame, [name])[0])
    position = {level_name(level): k for k, level in enumerate(levels)}
    for code, cell in enumerate(map(level_name, cells)):
        if cell not in position:
            where = place(frame, int(np.argmax(codes == code)), name)
            raise InputError(f"{cell!r} is not one of the levels {listing(position)}", "Correct it", where)
    return np.array([*(position[level_name(cell)] for cell in cells), -1])[codes]


def dummy_code(frame: pd.DataFrame, name: str, levels: Sequence | None = None) -> pd.DataFrame:
    """A 0/1 column `name[level]` for each level but the first, which is the reference; a missing cell stays missing.

    Unless given, the levels are sorted, or in the order of a pandas Categorical.
    """
    if levels is None:
        levels = list(pd.Categorical(select_columns(frame, [name])[0]).remove_unused_categories().categories)
    if len(levels) < 2:
        raise InputError(f"{name} has no two different values", "Leave it out", place(frame, column=name))
    if len(levels) > MOST_LEVELS:
        cause = f"{name} is text with {len(levels)} different values, and a factor may have {MOST_LEVELS}"
        raise InputError(cause, "Merge its levels or leave it out", place(frame, column=name))
    codes = level_codes(frame, name, levels)
    dummies = (codes[:, None] == np.arange(1, len(levels))).astype(float)
    dummies[codes < 0] = np.nan
    return pd.DataFrame(dummies, index=frame.index, columns=[f"{name}[{level_name(level)}]" for level in levels[1:]])
