"""Counts and proportions as responses: their log-ratios to a reference."""

import numpy as np
import pandas as pd

from dmgpy.data import numeric_values, place
from dmgpy.errors import InputError


def log_ratios(
    frame: pd.DataFrame, responses: list[str], reference: str, pseudocount: float | None
) -> tuple[np.ndarray, float]:
    """log((y + a) / (reference + a)) for each response y, and the pseudocount a.

    By default a is 0.5 for whole numbers. For others, such as proportions, it is half the least positive value if
    there are zeros, and otherwise 0.
    """
    names = [*responses, reference]
    values = numeric_values(frame, names, constant=True)
    if len(negative := np.argwhere(values < 0)):
        row, column = negative[0]
        cause = f"{values[row, column]:g} is negative, so it has no log-ratio"
        raise InputError(
            cause, "Give counts or proportions, or leave out --log-ratio", place(frame, row, names[column])
        )
    if pseudocount is None:
        whole = (values % 1 == 0).all()
        pseudocount = 0.5 if whole else 0.0 if values.all() else float(values[values > 0].min()) / 2
    if not 0 <= pseudocount < 1e100:
        raise InputError(f"the pseudocount is {pseudocount:g}", "Give 0 or more")
    if len(zeros := np.argwhere(values + pseudocount == 0)):
        row, column = zeros[0]
        raise InputError("0 has no logarithm", "Give a pseudocount above 0", place(frame, row, names[column]))
    logs = np.log(values + pseudocount)
    return logs[:, :-1] - logs[:, -1:], pseudocount


def count_warnings(values: np.ndarray) -> list[str]:
    """A warning when most responses are whole numbers that reach 0 or pass a rating scale's 10."""
    counts = ((values >= 0) & (values % 1 == 0)).all(axis=0) & ((values.min(axis=0) == 0) | (values.max(axis=0) > 10))
    advice = "The model is Gaussian: give --log-ratio REFERENCE, or transform them first."
    return [f"The responses look like raw counts. {advice}"] if counts.mean() > 0.5 else []
