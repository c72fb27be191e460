"""The intraclass correlations that a two-level model implies."""

from typing import Any

import numpy as np
import pandas as pd

from dmgpy.mixed.model.specification import Specification
from dmgpy.results import plain
from dmgpy.sampling.diagnostics import batch_error, batches_of
from dmgpy.tables import Table, bounds_header, error_text, fixed


def intraclass_values(specification: Specification, scales: np.ndarray) -> pd.DataFrame:
    """Var(between) / (Var(within) + Var(between)), by row of the variables' `scales` and by column at both levels."""
    index, shares = specification.graph.index, {}
    for pair in specification.decomposed:
        within, between = (scales[:, index[name]] ** 2 for name in pair)
        shares[specification.written_name(pair[0])] = between / (within + between)
    return pd.DataFrame(shares, index=range(len(scales)), dtype=float)


def summarize_draws(values: pd.DataFrame, level: float) -> pd.DataFrame:
    draws = values.to_numpy()
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    mcse = batch_error(np.array([part.mean(axis=0) for part in batches_of(draws)]))
    columns = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0), "lower": lower, "upper": upper, "mcse": mcse}
    return pd.DataFrame(columns, index=values.columns)


def intraclass_tables(summary: pd.DataFrame, level: float) -> list[Table]:
    """One table, or none for a model of one level."""
    titles = dict(zip(("lower", "upper"), bounds_header(level), strict=True)) | {"mcse": "MC error"}
    rows = [
        [str(name), *(error_text(value) if key == "mcse" else fixed(value) for key, value in row.items())]
        for name, row in summary.iterrows()
    ]
    return [Table("Intraclass correlations", ["", *(titles.get(key, key) for key in summary)], rows)] if rows else []


def intraclass_dict(summary: pd.DataFrame) -> dict[str, Any]:
    return {"icc": plain(summary.to_dict("index"))} if len(summary) else {}
