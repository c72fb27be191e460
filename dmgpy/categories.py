"""Text and categorical columns, as numbers."""

import numpy as np
import pandas as pd

from dmgpy.data import place
from dmgpy.errors import InputError

MOST_LEVELS = 100


def dummy_code(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """A 0/1 column `name[level]` for each level but the first, which is the reference; a missing cell stays missing.

    Levels are sorted, unless the column is a pandas Categorical, which has an order of its own.
    """
    column = pd.Categorical(frame[name]).remove_unused_categories()
    levels = [f"{level:g}" if isinstance(level, float) else str(level) for level in column.categories]
    if len(levels) < 2:
        raise InputError(f"{name} has no two different values", "Leave it out", place(frame, column=name))
    if len(levels) > MOST_LEVELS:
        cause = f"{name} is text with {len(levels)} different values, and a factor may have {MOST_LEVELS}"
        raise InputError(cause, "Merge its levels or leave it out", place(frame, column=name))
    dummies = (column.codes[:, None] == np.arange(1, len(levels))).astype(float)
    dummies[column.codes < 0] = np.nan
    return pd.DataFrame(dummies, index=frame.index, columns=[f"{name}[{level}]" for level in levels[1:]])
