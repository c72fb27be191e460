"""Tables that describe one block's data, and what a paper says of how they are treated."""

from collections.abc import Iterator

import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.model.weights import weighted_correlations
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.sample import shape
from dmgpy.tables import Table, fixed, number

MOST_CORRELATED = 16


def assumptions(block: Observations) -> Iterator[str]:
    """Sentences on the ordinal columns and the missing values, if there are any."""
    if ordinal := listing(without_block(name, block.block.name) for name in block.coding.levels):
        yield f"The ordinal variables ({ordinal}) were Gaussian variables cut at thresholds (a probit link)."
    if ranked := listing(without_block(name, block.block.name) for name in block.coding.ranked):
        yield (
            f"The ranked variables ({ranked}) were unknown increasing functions of Gaussian variables (a Gaussian "
            "copula), fitted by the extended rank likelihood."
        )
    if block.n_missing:
        yield "Missing values were taken to be missing at random, and every observed value was used."


def descriptive_tables(block: Observations) -> list[Table]:
    """The continuous columns, the shares of the ordinal ones' levels and, among a few columns, the correlations."""
    block, where = block.described()
    if block.weights is not None:
        where += ", weighted"
    return [Table(title + where, header, rows, note) for title, header, rows, note in _described(block) if rows]


def _described(block: Observations) -> Iterator[tuple[str, list[str], list[list[str]], str]]:
    """Each table's title, header, rows and note."""
    statistics, coding = block.sample_statistics(), block.coding
    try:
        data = block.rows("descriptives")
    except InputError:
        data = None
    continuous, levels, all_weights = [], [], block.row_weights
    for name, written, count in zip(coding.columns, coding.written, block.counts, strict=True):
        start = [written, f"{count:,}", f"{block.moments.n - count:,}"]
        column = np.empty(0) if data is None else data[name].to_numpy()
        shown = np.flatnonzero(~np.isnan(column))
        values, weights = column[shown], all_weights[shown]
        if name in coding.levels:
            shares = np.bincount(values.astype(int), weights, len(coding.levels[name])) / weights.sum()
            levels.append([*start, ", ".join(map("{}: {:.0%}".format, coding.levels[name], shares))])
            continue
        if name in coding.ranked:
            mean, sd = values.mean(), values.std(ddof=1)
        else:
            mean, sd = statistics.get((name, "mean")), statistics[name, "sd"]
        continuous.append([*start, number(mean, sd), number(sd, sd), *_shape(values, weights)])
    header = ["", "n", "missing", "mean", "sd"]
    if data is not None:
        header += ["least", "greatest", "skewness", "excess kurtosis"]
    yield "Columns", header, continuous, ""
    yield "Ordinal columns", ["", "n", "missing", "levels"], levels, ""

    kept = [k for k, name in enumerate(coding.columns) if name not in coding.levels]
    if 1 < len(kept) <= MOST_CORRELATED:
        matrix = block.moments.correlation[np.ix_(kept, kept)]
        if data is not None:
            matrix = weighted_correlations(data.iloc[:, kept].to_numpy(), all_weights)
        rows = [[f"{i + 1}. {coding.written[k]}", *(fixed(r, 2) for r in matrix[i, :i])] for i, k in enumerate(kept)]
        rows[0].append("")  # a row of one cell would be a heading
        note = "Each is from the rows that have both columns." if block.n_missing else ""
        yield "Correlations", ["", *map(str, range(1, len(kept)))], rows, note


def _shape(values: np.ndarray, weights: np.ndarray) -> list[str]:
    """The least and greatest values, the skewness and the excess kurtosis."""
    if not len(values):
        return []
    return [number(values.min()), number(values.max()), *(fixed(moment, 2) for moment in shape(values, weights))]
