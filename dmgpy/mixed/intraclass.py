"""What a two-level model says of its clusters: the intraclass correlations that it implies, and their scores."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.problem import Problem
from dmgpy.results import plain
from dmgpy.sampling.diagnostics import batch_error, batches_of
from dmgpy.tables import Table, bounds_header, error_text, fixed

MOST_DRAWS = 2000


def intraclass_values(specification: Specification, scales: np.ndarray) -> pd.DataFrame:
    """Var(between) / (Var(within) + Var(between)), by row of the variables' `scales` and by column at both levels."""
    index, shares = specification.graph.index, {}
    for pair in specification.decomposed:
        within, between = (scales[:, index[name]] ** 2 for name in pair)
        shares[specification.written_name(pair[0])] = between / (within + between)
    return pd.DataFrame(shares, index=range(len(scales)), dtype=float)


def cluster_scores(problem: Problem, values: np.ndarray) -> pd.DataFrame:
    """The moments of a mixture over the draws, under each of which a cluster's variables are Gaussian."""
    specification, clusters = problem.specification, problem.observations[0].cluster_densities()
    between, sums, counts = specification.blocks[1], [], []
    for draws in batches_of(values[:: math.ceil(len(values) / MOST_DRAWS)]):
        parts = clusters.batches(draws)
        sums.append(np.sum([np.sum([part.mean, part.mean**2 + part.variance], axis=1) for part in parts], axis=0))
        counts.append(len(draws))
    mean, square = np.sum(sums, axis=0).reshape(2, -1) / sum(counts)
    mcse = batch_error(np.array([total[0].ravel() / count for total, count in zip(sums, counts, strict=True)]))
    names = [specification.written_name(name) for name in between.graph.vertices]
    index = pd.MultiIndex.from_product([clusters.names, names], names=["cluster", "variable"])
    table = pd.DataFrame({"mean": mean, "sd": np.sqrt((square - mean**2).clip(0)), "mcse": mcse}, index)
    hidden = [name in specification.cluster_effects or name in between.latent for name in between.graph.vertices]
    return table[np.tile(hidden, clusters.n)]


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
