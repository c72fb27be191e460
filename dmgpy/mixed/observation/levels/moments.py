"""The sufficient statistics of rows in clusters."""

import numpy as np

from dmgpy.errors import InputError
from dmgpy.mixed.model.moments import ClusterMoments

MOST_CELLS = 10_000_000
"""In a matrix for each pattern of missing values."""


def cluster_moments(
    rows: np.ndarray, cluster: np.ndarray, between: np.ndarray, shared: np.ndarray, compress: bool = True
) -> ClusterMoments:
    """From the `rows` of the columns within, each row's `cluster`, and a row of the columns `between` for each.

    Unless `compress`, the means are those of the clusters, in their `order`, so that new values can take their place.
    """
    tables, width = [rows, between.copy()], 1 + max(rows.shape[1], between.shape[1])
    tables[1][:, shared[1]] = 0.0
    origins = [np.nanmean(table, axis=0) for table in tables]
    values, level = np.zeros((len(rows) + len(between), width)), np.repeat([0, 1], [len(rows), len(between)])
    values[:, 0], cluster = 1.0, np.append(cluster, np.arange(len(between)))
    for k, (table, origin) in enumerate(zip(tables, origins, strict=True)):
        values[level == k, 1 : 1 + len(origin)] = table - origin
    missing = np.isnan(values)
    values[missing] = 0.0
    keys = np.packbits(np.column_stack([level, missing]), axis=1)
    _, example, pattern = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True)
    if len(example) * width**2 > MOST_CELLS:
        cause = f"the rows have {len(example):,} patterns of missing values, too many for a two-level model this wide"
        raise InputError(cause, "Model fewer columns, or fit one level with --cluster")

    cells, cell, size = np.unique(cluster * len(example) + pattern, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(cell, column) for column in values.T]) / size[:, None]
    n_rows, order = np.bincount(pattern), np.argsort(pattern, kind="stable")
    deviations = np.split((values - means[cell])[order], np.cumsum(n_rows)[:-1])
    cell_cluster, cell_pattern = np.divmod(cells, len(example))
    alike: dict[bytes, list[np.ndarray]] = {}
    for members in np.split(np.arange(len(cells)), np.flatnonzero(np.diff(cell_cluster)) + 1):
        alike.setdefault(cell_pattern[members].tobytes() + size[members].tobytes(), []).append(members)
    kinds = [np.array(members) for members in alike.values()]
    roots = [_root(means[members]) if compress else means[members] for members in kinds]
    first_cells = np.concatenate([members[0] for members in kinds])
    first_cell = np.cumsum([0, *(members.shape[1] for members in kinds)])
    return ClusterMoments(
        shared=shared,
        origins=origins,
        level=level[example],
        missing=missing[example],
        n_rows=n_rows,
        pooled=np.array([part.T @ part for part in deviations]),
        counts=np.array([len(members) for members in kinds]),
        first_cell=first_cell,
        pattern=cell_pattern[first_cells],
        size=size[first_cells],
        first_mean=np.cumsum([0, *(root.shape[0] * root.shape[1] for root in roots)]),
        means=np.concatenate([root.reshape(-1, width) for root in roots]),
        cell_of_mean=np.concatenate(
            [
                np.tile(first + np.arange(root.shape[1]), len(root))
                for first, root in zip(first_cell, roots, strict=False)
            ]
        ),
        cluster=cluster[: len(rows)],
        order=cell_cluster[np.concatenate([members[:, 0] for members in kinds])],
    )


def _root(means: np.ndarray) -> np.ndarray:
    """Few rows with the scatter of these, by cluster, cell and column. Each cell's first column is the same 1."""
    used = np.asarray(means.any(axis=0))
    used[1:, 0] = False
    triangle = np.asarray(np.linalg.qr(means[:, used], mode="r"))
    root = np.zeros((len(triangle), *used.shape))
    root[:, used] = triangle
    root[:, :, 0] = root[:, :1, 0]
    return root
