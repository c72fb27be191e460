"""A run as ArviZ holds it: the draws, the data, replications of the data and each row's log-likelihood.

The groups are `posterior`, of what is not fixed; `observed_data`, with ordinal levels numbered from 0;
`posterior_predictive`, of new rows with new latents and covariates; `log_likelihood`, as `rows`, which gives the LOO of
`cross_validate`; and with groups `constant_data`. A run on a covariance matrix has only the first.
"""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import whole_number
from dmgpy.errors import InputError, Unavailable, import_extra
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.chains import Run

MOST_VALUES = 25_000_000
"""In the log-likelihood, and in the replications, unless the caller says how many draws to keep."""
LEAST_FOR_LOO, LEAST_FOR_CHECKS = 100, 4
"""The fewest draws, over all chains, that are of use."""
MOST_EFFORT, ALWAYS_AFFORDABLE = 5e6, 500
"""The microseconds to spend on densities that have no closed form, and the draws that they get in any case."""
_Variable = tuple[np.ndarray, dict[str, Any]]
"""Its values, and the name and labels of any dimension for rows."""


def inference_data(problem: Problem, run: Run, draws: int | None, rng: np.random.Generator) -> Any:
    """Rows are in the table's order, under their positions in it. A column with missing values has only the rows
    that show it.

    Where not all draws are kept, they are evenly spaced, and `draw` is their place in the posterior.
    """
    arviz, xarray = import_extra("arviz", "arviz"), import_extra("xarray", "arviz")
    n_chains, n_draws, _ = run.draws.shape
    if draws is not None:
        whole_number(draws, "number of draws", least=0)

    def dataset(variables: dict[str, _Variable], kept: np.ndarray | None = None) -> Any:
        """If draws are `kept`, the variables' first axes are the chain and the draw."""
        samples = {} if kept is None else {"chain": np.arange(n_chains), "draw": kept}
        coordinates, arrays = dict(samples), {}
        for name, (values, rows) in variables.items():
            coordinates |= rows
            arrays[name] = ((*samples, *rows), values)
        named = {_variable_name(name, coordinates): array for name, array in arrays.items()}
        return xarray.Dataset(named, coordinates, {"inference_library": "dmgpy"})

    def spaced(size: int, least: int, what: str, affordable: int = MOST_VALUES) -> np.ndarray:
        """The draws to keep, where each takes `size` values."""
        most = min(MOST_VALUES // size, affordable) // n_chains if draws is None else draws
        if draws is None and most < n_draws and most * n_chains < least:
            needed = math.ceil(least / n_chains)
            cost = f"to_arviz(draws={needed}) would keep {8 * size * n_chains * needed / 1e9:.1f} GB of it"
            warnings.warn(f"The group {what} is left out, for its size: {cost}.", stacklevel=5)
            most = 0
        return np.linspace(0, n_draws - 1, min(most, n_draws)).astype(int)

    is_shown = run.diagnostics.varies & ~pd.Index(run.names).isin(problem.specification.auxiliary)
    free: dict[str, _Variable] = {name: (run.draws[:, :, k], {}) for k, name in enumerate(run.names) if is_shown[k]}
    groups = {"posterior": dataset(free, np.arange(n_draws))}
    if (table := _training_rows(problem)) is not None:
        order = np.argsort(table.index)
        table = table.iloc[order]
        groups["observed_data"] = dataset(_columns(problem, table, table.to_numpy()))
        if column := problem.specification.group:
            names = np.repeat([b.block.name for b in problem.observations], [m.n for m in problem.moments])
            groups["constant_data"] = dataset({column: (names[order], {"row": table.index})})
        affordable = _affordable_densities(problem)
        if affordable and len(kept := spaced(len(table), LEAST_FOR_LOO, "log_likelihood", affordable)):
            logs = _log_likelihood(problem, run.draws[:, kept], np.argsort(order), rng)
            groups["log_likelihood"] = dataset({"rows": (logs, {"row": table.index})}, kept)
        if len(kept := spaced(table.size, LEAST_FOR_CHECKS, "posterior_predictive")):
            values = _replications(problem, run.draws[:, kept], np.argsort(order), rng)
            groups["posterior_predictive"] = dataset(_columns(problem, table, values), kept)
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(groups)


def _variable_name(name: str, dimensions: dict[str, Any]) -> str:
    """netCDF forbids a slash, and xarray the name of a dimension."""
    name = name.replace("/", "∕")
    return f"{name}_" if name in (*dimensions, "chain", "draw", "sample") else name


def _training_rows(problem: Problem) -> pd.DataFrame | None:
    """Block after block, under the columns' written names. None if the data have no rows."""
    try:
        tables = [block.rows("rows").set_axis(block.coding.written, axis=1) for block in problem.observations]
    except InputError:
        return None
    return pd.concat(tables)


def _affordable_densities(problem: Problem) -> int:
    """The number of draws whose log-likelihood takes little time: 0 if the rows have none to leave out."""
    try:
        problem.check_simple_sample()
        effort = sum(block.training_densities().effort for block in problem.observations)
    except Unavailable:
        return 0
    return max(ALWAYS_AFFORDABLE, int(MOST_EFFORT / max(effort, 1.0)))


def _columns(problem: Problem, table: pd.DataFrame, values: np.ndarray) -> dict[str, _Variable]:
    """Each column of `values`, whose last axes are the table's, in the rows where the table has it."""
    columns: dict[str, _Variable] = {}
    for j, (name, dtype) in enumerate(zip(table.columns, problem.observations[0].coding.dtypes, strict=True)):
        seen, column = table[name].notna().to_numpy(), values[..., j]
        dimension = "row" if seen.all() else _variable_name(f"row of {name}", {})
        column = column if seen.all() else column[..., seen]
        columns[name] = (column.astype(dtype, copy=False), {dimension: table.index[seen]})
    return columns


def _by_block(problem: Problem, places: np.ndarray) -> list[np.ndarray]:
    return np.split(places, np.cumsum([moments.n for moments in problem.moments])[:-1])


def _log_likelihood(problem: Problem, draws: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By chain, draw and row. `places` says where each of the blocks' rows goes."""
    pooled = problem.detached(draws.reshape(-1, draws.shape[2]))
    logs = np.empty((len(pooled), problem.n))
    for block, rows in zip(problem.observations, _by_block(problem, places), strict=True):
        for members, part in block.training_densities().by_row(pooled, rng):
            logs[:, rows[members]] = part.T
    logs[:, places] -= problem.detached_log_densities
    return logs.reshape(*draws.shape[:2], -1)


def _replications(problem: Problem, draws: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By chain, draw, row and column."""
    values = np.empty((*draws.shape[:2], problem.n, len(problem.specification.written_columns)))
    for block, rows in zip(problem.observations, _by_block(problem, places), strict=True):
        for chain, out in zip(draws, values, strict=True):
            out[:, rows] = block.replicate(chain, rng)
    return values
