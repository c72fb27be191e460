"""The sampling design: clusters of rows that may depend on each other, such as a school's pupils, and weights."""

import numpy as np
import pandas as pd

from dmgpy.data import place, select_columns
from dmgpy.data.suspected import check_codes, suspected_codes
from dmgpy.data.value_labels import nonresponse_values
from dmgpy.errors import InputError, Place
from dmgpy.mixed.model.multiblock.groups import row_codes
from dmgpy.tables import counted

LEAST_UNITS, FEW_UNITS = 5, 20
"""Of rows or clusters, for robust intervals."""
LIGHT_GROUP = 50
"""A total weight under which the default prior has a say that the group's rows would not leave it."""


def read_clusters(frame: pd.DataFrame, column: str) -> tuple[np.ndarray, list[str]]:
    """`row_codes` of the clusters. No output lists their names, so those that look like slips are refused."""
    codes, names = row_codes(frame, column, "cluster")
    if (cells := select_columns(frame, [column])[0]).dtype.kind in "iuf":
        numbers = cells.to_numpy(dtype=float)
        ids = np.unique(numbers)  # any id repeats, so its repeats alone do not make it a code
        if (ids < 0).any() or suspected_codes(ids) or nonresponse_values(frame, column):
            check_codes(frame, [column], numbers[None])
    spellings: dict[str, str] = {}
    for code, name in enumerate(names):
        if (first := spellings.setdefault("".join(name.casefold().split()), name)) != name:
            cause = f"the clusters {first!r} and {name!r} differ only in capitals or spaces"
            remedy = "Spell them alike if they are one cluster, and otherwise rename one"
            raise InputError(cause, remedy, place(frame, int(np.argmax(codes == code)), column))
    return codes, names


def check_clusters(codes: np.ndarray, frame: pd.DataFrame, column: str, group: str) -> list[str]:
    """Refuse a block whose clusters are too few to vary. Returns warnings, if they are few or are single rows."""
    count, rows = len(np.unique(codes)), _rows_of(group)
    if count < LEAST_UNITS:
        cause = f"{rows} are in {counted(count, 'cluster')}, and robust intervals need at least {LEAST_UNITS}"
        remedy = "Name a column of smaller units, or leave out the clusters and take so few as groups or a covariate"
        raise InputError(cause, remedy, place(frame, None, column))
    if count == len(codes):
        return [f"No two of {rows} have the same {column}, so each cluster is one row."]
    if (effective := effective_count(np.bincount(codes))) < FEW_UNITS:
        uneven = f", so unequal that they count as {effective:.0f}" if effective < count - 1 else ""
        return [
            f"The clusters are few: {rows} are in {count:,}{uneven}. With under {FEW_UNITS}, robust intervals and "
            "tests of fit are rough."
        ]
    return []


def check_weights(weights: np.ndarray, heaviest: Place, group: str) -> list[str]:
    """Refuse a block that a few rows carry, or that has next to no weight. Returns warnings of lesser cases."""
    n, total, effective, warnings = len(weights), weights.sum(), effective_count(weights), []
    uneven = (
        f"this row has {weights.max() / total:.0%} of the weight of {_rows_of(group)}, and their weights are so "
        f"unequal that the {n:,} count as {effective:.0f}"
    )
    trim = "Check the largest weights for a slip or a missing-value code, or cap them"
    if effective < min(LEAST_UNITS, n / 2):
        raise InputError(f"{uneven}, where robust intervals need {LEAST_UNITS}", trim, heaviest)
    if effective_count(weights**2) < min(FEW_UNITS / 2, n / 4):
        warnings.append(f"{heaviest}: {uneven}. Robust intervals and tests of fit are then rough. {trim}.")
    if total < min(LIGHT_GROUP, n / 2):
        light = f"the {n:,} rows of the group {group} weigh as much as {total:.2g} of the table's average rows"
        rescale = "Divide each group's weights by their mean"
        if total < LEAST_UNITS:
            raise InputError(light, rescale, Place(heaviest.source, None, heaviest.column))
        warnings.append(f"The prior counts for more than it need, as {light}. {rescale}.")
    return warnings


def _rows_of(group: str) -> str:
    return f"the rows of the group {group}" if group else "the rows"


def effective_count(sizes: np.ndarray) -> float:
    """Kish's (sum s)^2 / sum s^2: the number of equal terms whose sum is as well determined as that of these."""
    return float(sizes.sum() ** 2 / np.sum(sizes**2.0))


def cluster_totals(codes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, and for each the sum of its rows of `values`."""
    order = np.argsort(codes, kind="stable")
    present, firsts = np.unique(codes[order], return_index=True)
    return present, np.add.reduceat(values[order], firsts)


def condense(values: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Complete rows with the same weighted totals and scatter in each cluster, but at most 2 p of them there; the
    position of a row of each one's cluster; and each one's weight. They are the mean, plus or minus sqrt(p) times each
    column of a root of the cluster's covariance."""
    p, sizes = values.shape[1], np.bincount(codes)
    kept = np.flatnonzero(sizes[codes] <= 2 * p)
    parts, order, ends = [(values[kept], kept, weights[kept])], np.argsort(codes, kind="stable"), sizes.cumsum()
    for code in np.flatnonzero(sizes > 2 * p):
        members = order[ends[code] - sizes[code] : ends[code]]
        rows, total = values[members], weights[members].sum()
        shares = weights[members] / total
        mean = shares @ rows
        steps = np.sqrt(p) * np.linalg.qr(np.sqrt(shares)[:, None] * (rows - mean), mode="r")
        parts.append((mean + np.vstack([steps, -steps]), np.full(2 * p, members[0]), np.full(2 * p, total / (2 * p))))
    rows, members, counts = map(np.concatenate, zip(*parts, strict=True))
    return rows, members, counts


def small_sample_factor(codes: np.ndarray | None) -> float:
    """J / (J - 1) for J clusters, whose scores sum to zero. Single rows get none, as in lavaan."""
    if codes is None:
        return 1.0
    count = np.count_nonzero(np.bincount(codes))
    return float(count / (count - 1))


def design_effect(values: np.ndarray, units: np.ndarray, weights: np.ndarray) -> float:
    """How many times the design multiplies the sampling variance of a table's covariances, on average (Rao and Scott,
    1981). With whitened rows z, their weights w and t = z z' - I, it is the sum over the `units` of |sum w t|^2, over
    the sum of w |t|^2."""
    is_shown, roots = ~np.isnan(values), np.sqrt(weights)[:, None]
    centred = roots * np.nan_to_num(values - weights @ np.nan_to_num(values) / (weights @ is_shown))
    centred /= centred.std(axis=0)
    eigenvalues, vectors = np.linalg.eigh(centred.T @ centred / weights.sum())
    white = centred @ (vectors[:, eigenvalues > 1e-9] / np.sqrt(eigenvalues[eigenvalues > 1e-9]))
    distances, p = (white**2).sum(axis=1), white.shape[1]
    squares, sizes = distances**2 - 2 * weights * distances + weights**2 * p, np.bincount(units)
    is_alone = sizes[units] == 1
    between, shared = squares[is_alone].sum(), np.flatnonzero(~is_alone)
    for rows in np.split(shared[np.argsort(units[shared])], np.cumsum(sizes[sizes > 1])[:-1]):
        z, total = white[rows], weights[rows].sum()
        gram = z.T @ z if len(z) > p else z @ z.T
        between += np.sum(gram**2) - 2 * total * gram.trace() + total**2 * p
    return float(small_sample_factor(units) * between / np.sum(squares / weights))
