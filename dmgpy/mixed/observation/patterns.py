"""Missing-value patterns: the rows that lack the same columns, which share all the algebra that is cubic."""

from typing import NamedTuple

import numpy as np

from dmgpy.mixed.kernels.conditional import Patterns


def pattern_order(missing: np.ndarray) -> np.ndarray:
    """The stable order of the rows of a mask that brings equal ones together, complete ones first."""
    return np.lexsort(np.packbits(missing, axis=1).T[::-1])


def find_patterns(missing: np.ndarray) -> Patterns:
    """The runs of equal rows in a mask."""
    is_new = np.ones(len(missing), dtype=bool)
    is_new[1:] = (missing[1:] != missing[:-1]).any(axis=1)
    distinct = missing[is_new]
    return Patterns(
        first_row=np.append(np.flatnonzero(is_new), len(missing)).astype(np.uint32),
        first_column=np.append(0, distinct.sum(axis=1).cumsum()).astype(np.uint32),
        column=np.nonzero(distinct)[1].astype(np.uint32),
    )


class PackedRows(NamedTuple):
    """A table's incomplete `rows` by pattern, with 0 for each missing value, and the scatter of its complete ones.

    Pattern g stands for `counts[g]` rows. Where those outnumber the columns, they are replaced by the R of their QR
    factorisation, which has the same scatter, and a zero row for each missing column. The rest of the rotation is
    zero in the observed columns, so its share of a completed scatter is Wishart: a zero row is the row `lead` of that
    share's Bartlett factor, and has `freedom` degrees of freedom. Both are 0 for any other row.
    """

    complete_scatter: np.ndarray
    rows: np.ndarray
    patterns: Patterns
    counts: np.ndarray
    freedom: np.ndarray
    lead: np.ndarray


def pack(table: np.ndarray, compress: bool = True) -> PackedRows:
    """From a table with NaN for each missing value. Unless `compress`, `rows` has them all, in `pattern_order`."""
    missing, size = np.isnan(table), table.shape[1]
    order = pattern_order(missing)
    n_complete = np.count_nonzero(~missing.any(axis=1)) if compress else 0
    complete, missing = table[order[:n_complete]], missing[order[n_complete:]]
    rows, patterns = np.where(missing, 0.0, table[order[n_complete:]]), find_patterns(missing)
    firsts, counts = patterns.first_row[:-1].astype(int), np.diff(patterns.first_row).astype(int)
    lengths = counts.clip(max=size) if compress else counts
    freedom, lead = np.zeros(len(rows)), np.zeros(len(rows), dtype=int)
    for first, count in zip(firsts[lengths < counts], counts[lengths < counts], strict=True):
        observed = ~missing[first]
        root = np.linalg.qr(rows[first : first + count, observed], mode="r")
        rows[first : first + size] = 0.0
        rows[first : first + len(root), observed] = root
        zero_rows = slice(first + len(root), first + size)
        lead[zero_rows] = np.arange(size - len(root))
        freedom[zero_rows] = count - len(root) - lead[zero_rows]
    kept = np.arange(len(rows)) < np.repeat(firsts + lengths, counts)
    patterns = patterns._replace(first_row=np.append(0, lengths.cumsum()).astype(np.uint32))
    return PackedRows(complete.T @ complete, rows[kept], patterns, counts.astype(float), freedom[kept], lead[kept])
