"""What the analyses share: which draws to use, their summaries, and how results show themselves."""

from html import escape

import numpy as np
import pandas as pd

from dmgpy.errors import InputError
from dmgpy.mixed.model.specification import Specification
from dmgpy.sampling.estimates import mean_error

FEWEST_DRAWS, LEAST_DRAWS, MOST_DRAWS = 20, 100, 2000
_CELLS_AT_ONCE = 500_000


def check_draws(values: np.ndarray, what: str) -> None:
    """So few draws would pass an uncertain quantity off as known."""
    if len(values) < FEWEST_DRAWS:
        cause = f"{what} from {len(values)} draw{'s' * (len(values) != 1)}"
        raise InputError(cause, f"Keep at least {FEWEST_DRAWS}")


def spread_draws(values: np.ndarray, work: float) -> np.ndarray:
    """Evenly spaced draws, the fewer the more `work` each takes: about one unit for each random number's worth."""
    wanted = int(np.clip(1e5 / np.sqrt(max(work, 1)), LEAST_DRAWS, MOST_DRAWS))
    return values[np.linspace(0, len(values) - 1, min(wanted, len(values))).astype(int)]


def describe(values: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Each column's mean with its Monte Carlo error, its standard deviation and its central interval."""
    if values.shape[1] > (step := max(1, _CELLS_AT_ONCE // len(values))):
        parts = [describe(values[:, first : first + step], level) for first in range(0, values.shape[1], step)]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    position = (len(values) - 1) * np.array([1 - level, 1 + level]) / 2
    below, above = ordered[:, np.floor(position).astype(int)], ordered[:, np.ceil(position).astype(int)]
    lower, upper = (below + position % 1 * (above - below)).T
    sd = (values - values[0]).std(axis=0)
    return {"mean": values.mean(axis=0), "mcse": mean_error(values), "sd": sd, "lower": lower, "upper": upper}


def exogenous(specification: Specification) -> set[str]:
    """The covariates: columns with a child and no parent."""
    directed = specification.graph.directed
    return {name for name in specification.observed if directed.succ[name] and not directed.pred[name]}


def correlations(covariance: np.ndarray) -> np.ndarray:
    sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    return covariance / sd[..., None] / sd[..., None, :]


class Tabular:
    """A result that shows as tables and notes, in a terminal and in a notebook."""

    warnings: list[str]

    def _tables(self) -> dict[str, pd.DataFrame]:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        return self.warnings

    def __repr__(self) -> str:
        return "\n\n".join([*(f"{title}\n{shown}" for title, shown in self._shown("to_string")), *self._notes()])

    def _repr_html_(self) -> str:
        tables = (f"<h4>{escape(title)}</h4>{shown}" for title, shown in self._shown("to_html"))
        return "".join([*tables, *(f"<p>{escape(note)}</p>" for note in self._notes())])

    def _shown(self, method: str) -> list[tuple[str, str]]:
        options = {"float_format": "{:.4g}".format, "na_rep": "", "max_rows": 60}
        return [(title, getattr(table, method)(**options)) for title, table in self._tables().items() if len(table)]
