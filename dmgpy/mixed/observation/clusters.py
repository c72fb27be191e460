"""Clusters: sets of rows that may depend on each other, such as the pupils of one school."""

import numpy as np
import pandas as pd

from dmgpy.data import place
from dmgpy.errors import InputError
from dmgpy.tables import counted

LEAST_CLUSTERS, FEW_CLUSTERS = 5, 20


def check_clusters(codes: np.ndarray, frame: pd.DataFrame, column: str, group: str) -> list[str]:
    """Refuse a block whose clusters are too few to vary. Returns warnings, if they are few or are single rows."""
    count, rows = len(np.unique(codes)), f"the rows of the group {group}" if group else "the rows"
    if count < LEAST_CLUSTERS:
        cause = f"{rows} are in {counted(count, 'cluster')}, and robust intervals need at least {LEAST_CLUSTERS}"
        remedy = "Name a column of smaller units, or leave out the clusters and take so few as groups or a covariate"
        raise InputError(cause, remedy, place(frame, None, column))
    if count == len(codes):
        return [f"No two of {rows} have the same {column}, so each cluster is one row."]
    if (effective := effective_count(codes)) < FEW_CLUSTERS:
        uneven = f", so unequal that they count as {effective:.0f}" if effective < count - 1 else ""
        return [
            f"The clusters are few: {rows} are in {count:,}{uneven}. With under {FEW_CLUSTERS}, robust intervals and "
            "tests of fit are rough."
        ]
    return []


def effective_count(codes: np.ndarray) -> float:
    """(sum n_j)^2 / sum n_j^2: the number of equal clusters whose totals' variance is as well determined."""
    return len(codes) ** 2 / float(np.sum(np.bincount(codes) ** 2.0))


def cluster_totals(codes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, and for each the sum of its rows of `values`."""
    order = np.argsort(codes, kind="stable")
    present, firsts = np.unique(codes[order], return_index=True)
    return present, np.add.reduceat(values[order], firsts)


def condense(values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Complete rows with the same totals and scatter in each cluster, but at most 2 p of them there; the position of a
    row of each one's cluster; and how many rows each stands for. They are the mean, plus or minus sqrt(p) times each
    column of a root of the cluster's covariance."""
    p, sizes = values.shape[1], np.bincount(codes)
    kept = np.flatnonzero(sizes[codes] <= 2 * p)
    parts, order, ends = [(values[kept], kept, np.ones(len(kept)))], np.argsort(codes, kind="stable"), sizes.cumsum()
    for code in np.flatnonzero(sizes > 2 * p):
        members = order[ends[code] - sizes[code] : ends[code]]
        rows = values[members]
        mean = rows.mean(axis=0)
        steps = np.linalg.qr(rows - mean, mode="r") * np.sqrt(p / len(rows))
        parts.append(
            (mean + np.vstack([steps, -steps]), np.full(2 * p, members[0]), np.full(2 * p, len(rows) / (2 * p)))
        )
    rows, members, counts = map(np.concatenate, zip(*parts, strict=True))
    return rows, members, counts


def small_sample_factor(codes: np.ndarray | None) -> float:
    """J / (J - 1) for J clusters, whose scores sum to zero. Single rows get none, as in lavaan."""
    if codes is None:
        return 1.0
    count = np.count_nonzero(np.bincount(codes))
    return float(count / (count - 1))


def design_effect(values: np.ndarray, codes: np.ndarray) -> float:
    """How many times clusters multiply the sampling variance of a table's covariances, on average (Rao and Scott,
    1981): sum_j |sum_(i in j) (z_i z_i' - I)|^2 over sum_i |z_i z_i' - I|^2, for whitened rows z. At least 1."""
    centred = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    eigenvalues, vectors = np.linalg.eigh(centred.T @ centred / len(centred))
    white = centred @ (vectors[:, eigenvalues > 1e-9] / np.sqrt(eigenvalues[eigenvalues > 1e-9]))
    distances, p = (white**2).sum(axis=1), white.shape[1]
    clusters = np.split(white[np.argsort(codes)], np.cumsum(np.bincount(codes))[:-1])
    grams = (z.T @ z if len(z) > p else z @ z.T for z in clusters)
    between = sum(np.sum(g**2) - 2 * len(z) * g.trace() + len(z) ** 2 * p for z, g in zip(clusters, grams, strict=True))
    return max(1.0, float(small_sample_factor(codes) * between / np.sum(distances**2 - 2 * distances + p)))
