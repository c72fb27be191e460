"""`predict`: factor scores and missing values, with credible intervals that carry the parameters' uncertainty too."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked, whole_number
from dmgpy.data import Missing, column_names, place
from dmgpy.errors import InputError, listing
from dmgpy.mixed.analysis.interventions import Do, coded_settings, read_settings
from dmgpy.mixed.analysis.summaries import check_draws
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.prediction.factor_scores import PredictedRows, shown_variables
from dmgpy.mixed.observation.prediction.intervention import Intervention
from dmgpy.mixed.observation.products.linearized import linear_cases
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, plain
from dmgpy.sampling.diagnostics import check_level
from dmgpy.sampling.estimates import evenly_spaced, spread_draws
from dmgpy.spelling import suggestion
from dmgpy.tables import Table, number

ROWS_SHOWN, VARIABLES_SHOWN = 6, 4
WORK_OF_A_CASE = 500
MOST_JSON_CELLS, MOST_PLAUSIBLE_CELLS = 1_000_000, 200_000_000
_NOT_IDENTIFIED = "The model is not identified, so the prior sets the origin, units or meaning of some scores."


@dataclass(repr=False)
class Prediction(Result):
    """Factor scores and predictions of missing values.

    Attributes
    ----------
    table : DataFrame
        The input's rows, in their order, with five columns for each latent and each column that has a missing value:
        X (the posterior mean, or the value itself where it is known), X_sd, X_lower, X_upper and X_mcse. For an ordinal
        column, X is the most probable level, X_probability replaces X_sd, and X_mcse is that figure's error.
    filled : dict
        The number of values predicted in each column.
    predicted : list of str
        The variables that `table` has. With plausible values, each one's X_pv1, X_pv2 and so on come last.
    do : dict
        The intervention, if any. The variables that it sets are left out, and all that they affect is predicted.
    clusters : DataFrame or None
        For a two-level model, a row for each cluster, under its name. It has the same columns for each of
        `predicted_between`: the latents between, the random intercepts (under their columns' names), and the
        cluster-level columns that have a missing value.
    """

    table: pd.DataFrame
    latent: list[str]
    filled: dict[str, int]
    level: float
    n_draws: int
    warnings: list[str]
    predicted: list[str]
    do: dict[str, str]
    n_plausible: int
    clusters: pd.DataFrame | None = None
    predicted_between: list[str] = field(default_factory=list)

    def facts(self) -> dict[str, str]:
        missing = f"{sum(self.filled.values()):,}, in {listing(self.filled)}" if self.filled else ""
        predicted = dict.fromkeys([*self.predicted, *self.predicted_between])
        return {
            "Rows": f"{len(self.table):,}",
            "Clusters": "" if self.clusters is None else f"{len(self.clusters):,}",
            "Latents": listing(self.latent),
            "Missing values": missing,
            "Intervention": listing(f"{name} = {value}" for name, value in self.do.items()),
            "Plausible values": f"{self.n_plausible:,} of {listing(predicted)}" if self.n_plausible else "",
        }

    def tables(self, in_full: bool = False) -> list[Table]:
        rows = self.table.set_axis(range(1, len(self.table) + 1))
        tables = [self._table("row", rows, self.predicted, in_full)] if self.predicted else []
        if self.clusters is not None:
            tables.append(self._table("cluster", self.clusters, self.predicted_between, in_full))
        return tables

    def _table(self, unit: str, table: pd.DataFrame, names: list[str], in_full: bool) -> Table:
        def cell(centre: float | str, spread: float, lower: float | str, upper: float | str) -> str:
            if not isinstance(centre, str) and spread < 1e-10 * abs(centre):  # known, but for rounding
                return number(centre)
            texts = [end if isinstance(end, str) else number(end, 10 * spread) for end in (centre, lower, upper)]
            return "{} [{}, {}]".format(*texts) if texts[1] else texts[0]

        if not in_full:
            table, names = table.head(ROWS_SHOWN), names[:VARIABLES_SHOWN]
        rows = [
            [str(label), *(cell(*row[5 * j : 5 * j + 4]) for j in range(len(names)))]
            for label, *row in table.itertuples()
        ]
        title = f"{'All' if in_full else 'The first'} {unit}s, with {100 * self.level:g}% credible intervals"
        return Table(f"{title} from {self.n_draws:,} draws", [unit, *names], rows)

    def to_dict(self) -> dict[str, Any]:
        """`rows` is None past a million cells, and so is `clusters`."""
        rows = self.table.to_dict("records") if self.table.size <= MOST_JSON_CELLS else None
        content = {"command": "predict", "rows": rows, "level": self.level, "draws": self.n_draws}
        if self.clusters is not None:
            content["clusters"] = self.clusters.to_dict("index") if self.clusters.size <= MOST_JSON_CELLS else None
        content |= {"predicted": self.predicted, "do": self.do, "plausible": self.n_plausible}
        return plain(content | {"latent": self.latent, "filled": self.filled, "warnings": self.warnings})


@checked
def predict(
    posterior: Posterior,
    frame: object = None,
    *,
    level: float = 0.95,
    missing: Missing = None,
    do: Do | None = None,
    plausible: int = 0,
) -> Prediction:
    """Predict the latents (factor scores) and the missing values of some rows.

    Under each draw a hidden value is Gaussian, and the figures are those of the mixture over the draws. New rows do not
    update the parameters. With two levels, the clusters get scores too, each from its rows in this table alone.

    Parameters
    ----------
    posterior : Posterior
        From `gibbs` or `load_posterior`.
    frame : DataFrame, optional
        By default, the training rows. Columns are matched by name, and one that is absent is predicted for every row.
    level : float, default 0.95
        The probability of the credible intervals.
    missing : str, number, list or dict, optional
        Codes for missing values in `frame`, besides those of the training rows.
    do : dict, str or list of str, optional
        Values to set, as {"X": 1} or "X=1". The figures are then what each row would have been, given what it shows.
    plausible : int, default 0
        So many plausible values of each variable to add: each set is a joint draw, under one draw of the parameters.

    Returns
    -------
    Prediction
    """
    check_level(level)
    check_draws(posterior.values, "predictions cannot be made")
    whole_number(plausible, "number of plausible values", 0, len(posterior.values))
    problem, warnings, settings = posterior.problem, list[str](), read_settings(do or {})
    if problem.specification.has_levels:
        if settings:
            cause = "predictions under an intervention are not available for a two-level model"
            raise InputError(cause, "`effects` gives what a change in one variable does at each level")
        return _predict_levels(posterior, frame, level, missing, plausible)
    coded = coded_settings(problem.specification, settings)
    if frame is None:
        tables = [(block, block.rows("predictions for the training rows")) for block in problem.observations]
        parts = [(block, rows.index.to_numpy(), rows.to_numpy()) for block, rows in tables]
        if problem.specification.products:  # with the outcomes that the fit left out
            parts = [(block, positions, block.code(problem.inputs[1])[positions]) for block, positions, _ in parts]
        index = pd.Index(np.sort(np.concatenate([positions for _, positions, _ in parts])))
    else:
        given = _with_every_column(problem, problem.observations[0].as_rows(frame, missing), settings, warnings)
        parts, index = problem.code(given), given.index
    interventions = [Intervention(block.block, coded[block.block.name]) for block, _, _ in parts]
    if settings and not any(intervention.changed for intervention in interventions):
        warnings.append(f"No arrow leads from {listing(settings)} to another variable, so nothing else changes.")
    found, predicted = _predict_blocks(posterior, parts, interventions, level, plausible, warnings)
    found.table.index, warnings = index, [*warnings, *_warnings(problem, found, settings)]
    latent = list(dict.fromkeys(map(problem.specification.written_name, problem.specification.latent)))
    return Prediction(found.table, latent, found.filled, level, found.n_draws, warnings, predicted, settings, plausible)


def _predict_blocks(
    posterior: Posterior,
    parts: list[tuple[Observations, np.ndarray, np.ndarray]],
    interventions: list[Intervention],
    level: float,
    n_plausible: int,
    warnings: list[str],
) -> tuple[PredictedRows, list[str]]:
    """Each block's rows from its own parameters, in one table in the order of their positions; and its variables."""
    rng, columns, values = posterior.rng(3), posterior.problem.specification.written_columns, _oriented(posterior)
    counts = np.sum([np.isnan(rows).sum(axis=0) for _, _, rows in parts], axis=0)
    wanted = (counts > 0) | np.isin(range(len(counts)), [j for each in interventions for j in each.changed])
    tasks = [(block, rows, each) for (block, _, rows), each in zip(parts, interventions, strict=True)]
    n_values = sum(len(rows) * len(shown_variables(each, wanted)) for _, rows, each in tasks)
    if not n_values:
        cause = "there is nothing to predict: the model has no latent variable, and the rows have no missing value"
        if any(each.settings for each in interventions):
            cause = "there is nothing to predict: the intervention changes no variable, and no other is hidden"
        raise InputError(cause, "Leave blank, or leave out, the column that you want predicted")
    _check_plausible_cells(n_values * n_plausible)

    cases = [
        (block, each, positions, case)
        for (block, positions, rows), each in zip(parts, interventions, strict=True)
        for case in linear_cases(each, block.moments, rows)
    ]
    few = spread_draws(values, WORK_OF_A_CASE * len(cases)) if len(cases) > len(parts) else values
    found = [block.predict(case.draws(few), case.rows, level, rng, wanted, each) for block, each, _, case in cases]
    table = pd.concat([part.table for part in found], ignore_index=True)
    predicted = list(table.columns[::5])
    if n_plausible:
        draws = evenly_spaced(values, n_plausible)
        sets = [
            block.plausible_values(case.draws(draws), case.rows, rng, wanted, each) for block, each, _, case in cases
        ]
        table = pd.concat([table, pd.concat(sets, ignore_index=True)], axis=1)
    if (unsolved := np.concatenate([np.full(len(case.rows), not case.is_exact) for *_, case in cases])).any():
        _blank_predictions(table, unsolved, len(predicted))
        warnings.append(
            f"Rows in which two factors of one product are unknown get no predictions: {unsolved.sum():,}. Give all "
            "its factors but one. A factor that an intervention moves is unknown, unless it is set."
        )
    table = table.iloc[np.argsort(np.concatenate([positions[case.members] for _, _, positions, case in cases]))]
    filled = {name: int(count) for name, count in zip(columns, counts, strict=True) if count and name in predicted}
    n_empty, n_draws = sum(part.n_empty for part in found), min(part.n_draws for part in found)
    return PredictedRows(table, filled, n_empty, n_draws), predicted


def _predict_levels(
    posterior: Posterior, frame: object, level: float, missing: Missing, n_plausible: int
) -> Prediction:
    problem, specification, warnings = posterior.problem, posterior.problem.specification, list[str]()
    sample, values = problem.samples[0], _oriented(posterior)
    given = None if frame is None else _with_every_column(problem, sample.as_rows(frame, missing), (), warnings)
    index = pd.Index(sample.row_positions("predictions")) if given is None else given.index
    scorer = sample.cluster_scores(given)
    indexes = [index, pd.Index(scorer.table.names, name=specification.cluster)]
    _check_plausible_cells(n_plausible * sum(len(a) * len(b) for a, b in zip(indexes, scorer.hidden, strict=True)))
    draws = scorer.thinned(values)
    found = scorer.scores(draws, level, evenly_spaced(values, n_plausible), posterior.rng(3))
    rows, clusters = (scores.table.set_axis(labels) for scores, labels in zip(found, indexes, strict=True))
    if problem.unidentified:
        warnings.append(_NOT_IDENTIFIED)
    return Prediction(
        table=rows,
        latent=specification.written_latents(),
        filled=found[0].filled | found[1].filled,
        level=level,
        n_draws=len(draws),
        warnings=warnings,
        predicted=found[0].names,
        do={},
        n_plausible=n_plausible,
        clusters=clusters,
        predicted_between=found[1].names,
    )


def _check_plausible_cells(cells: int) -> None:
    if cells > MOST_PLAUSIBLE_CELLS:
        cause = f"the plausible values would be {cells:,} numbers, and the limit is {MOST_PLAUSIBLE_CELLS:,}"
        raise InputError(cause, "Ask for fewer, or give the rows a part at a time")


def _oriented(posterior: Posterior) -> np.ndarray:
    """The draws with each latent turned to one side. Under a weak marker its scores would else average to about 0."""
    specification, is_reversed = posterior.problem.specification, posterior.scales < 0
    if not is_reversed.any():
        return posterior.values
    return specification.equations.reverse(posterior.values, np.where(is_reversed, -1.0, 1.0))


def _blank_predictions(table: pd.DataFrame, rows: np.ndarray, n_variables: int) -> None:
    """Of these rows. A value that was given has no spread, and stays."""
    for first in range(0, 5 * n_variables, 5):
        table.iloc[rows & table.iloc[:, first + 1].notna().to_numpy(), first : first + 5] = np.nan
    table.iloc[rows, 5 * n_variables :] = np.nan


def _with_every_column(
    problem: Problem, frame: pd.DataFrame, settings: Collection[str], warnings: list[str]
) -> pd.DataFrame:
    specification, present = problem.specification, column_names(frame)
    covariates = list(specification.covariates.references)
    formed = {*_dummies(problem), *specification.covariates.coded_products}
    needed = [name for name in specification.written_columns if name not in formed] + covariates
    absent = [name for name in needed if name not in present]
    if len(absent) == len(needed):
        raise InputError("the table has none of the model's columns", f"They are {listing(needed)}", place(frame))
    known = {*needed, *specification.skipped, specification.group, specification.cluster}
    unused = [name for name in present if name not in known]
    for name in absent:
        if near := suggestion(name, unused):
            remedy = f"Rename {near} if that is meant, or add an empty column {name} to have it predicted"
            raise InputError(f"there is no column {name}", remedy, place(frame))
    if not absent:
        return frame
    if lacking := listing(name for name in absent if name not in settings):
        warnings.append(f"The table lacks {lacking}, which is predicted for every row.")
    whole = pd.concat([frame, pd.DataFrame(np.nan, frame.index, absent)], axis=1)
    whole.attrs = frame.attrs
    return whole


def _dummies(problem: Problem) -> list[str]:
    starts = tuple(f"{name}[" for name in problem.specification.covariates.references)
    return [name for name in problem.specification.written_columns if name.startswith(starts)]


def _warnings(problem: Problem, found: PredictedRows, settings: Collection[str]) -> list[str]:
    warnings = []
    if empty := found.n_empty:
        warnings.append(f"Rows with no value in any of the model's columns get the population's figures: {empty:,}.")
    filled = [name for name in _dummies(problem) if name in found.filled]
    if lacking := [name for name in filled if (found.table[f"{name}_lower"] % 1 > 0).any()]:
        warnings.append(f"The model takes {listing(lacking)} as Gaussian, so its predictions may fall outside 0 to 1.")
    if problem.unidentified and settings:
        warnings.append(
            f"The model is not identified, so the prior may decide what setting {listing(settings)} does. `effects` "
            "says which effects the data determine."
        )
    elif problem.unidentified:
        warnings.append(_NOT_IDENTIFIED)
    return warnings
