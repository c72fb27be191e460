"""From a chain's averages, or a search's scores, to the fields of a `LearnedGraph`."""

import math
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.errors import listing
from dmgpy.learning.averaging import Averages
from dmgpy.learning.bowfree import SPOUSE_COST
from dmgpy.learning.constraints import BOTH, FORWARD, NONE, Constraints
from dmgpy.learning.inputs import Standardized
from dmgpy.learning.search import ALIKE, SearchResult, support
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED

_STATE_NAMES = ("absent", DIRECTED, "<-", BIDIRECTED)


def _edge_table(names: list[str], arrow: str, pairs: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    """A row for each pair that is true in `pairs`, with these matrices' entries."""
    source, target = (np.array(names, object)[ends] for ends in np.nonzero(pairs))
    table = {"source": source, "arrow": arrow, "target": target} | {
        key: matrix[pairs] for key, matrix in columns.items()
    }
    return pd.DataFrame(table, index=pd.Index(source + f" {arrow} " + target, name="edge"))


def choose_by_fdr(probability: np.ndarray, fdr: float) -> np.ndarray:
    """The most edges whose mean probability of being absent is within `fdr`."""
    order = np.argsort(-probability, kind="stable")
    chosen = np.zeros(len(order), bool)
    chosen[order] = np.cumsum(1 - probability[order]) <= fdr * np.arange(1, len(order) + 1)
    return chosen


def sampled_fields(
    sample: Standardized, constraints: Constraints, options: dict[str, Any], means: Averages
) -> dict[str, Any]:
    columns = {"probability": means.probability, "mcse": means.probability_mcse, "chosen": means.probability > 0.5}
    pairs = np.triu(~constraints.forbidden)
    edges = _edge_table(sample.names, BIDIRECTED, pairs, **columns, required=constraints.required)
    edges, warnings = edges.sort_values("probability", ascending=False, kind="stable"), []
    free = ~edges["required"]
    if options["fdr"] is not None:
        edges.loc[free, "chosen"] = choose_by_fdr(edges.loc[free, "probability"].to_numpy(), options["fdr"])
    if len(imprecise := edges["mcse"][edges["mcse"] > options["error"]].sort_values(ascending=False)):
        worst = listing((f"{name} ({value:.3f})" for name, value in imprecise.items()), 5)
        warnings.append(
            f"After {means.sweeps:,} sweeps a chain, the Monte Carlo error is over {options['error']:g} for {worst}. "
            "Give more --sweeps. Chains move slowly where many variables are strongly correlated, and a factor model "
            "or --kind mixed may then suit the data better."
        )
    false_probability = 1 - edges.loc[free & edges["chosen"], "probability"]
    details = {
        "missing_cells": sample.n_missing,
        "sweeps": means.sweeps,
        "expected_false_edges": float(false_probability.sum()),
        "expected_missed_edges": float(edges.loc[~edges["chosen"], "probability"].sum()),
    }
    units, labels = np.outer(sample.sd, sample.sd), {"index": sample.names, "columns": sample.names}
    return {
        "edges": edges,
        "details": details,
        "converged": not warnings if options["chains"] > 1 else None,
        "covariance": pd.DataFrame(means.covariance * units, **labels),
        "covariance_mcse": pd.DataFrame(means.covariance_mcse * units, **labels),
        "warnings": warnings,
    }


def searched_fields(
    kind: str,
    sample: Standardized,
    constraints: Constraints,
    options: dict[str, Any],
    found: SearchResult,
    marks: np.ndarray,
) -> dict[str, Any]:
    shares, alike = support(found.state_scores), np.empty(marks.shape, object)
    others = (found.state_scores > found.score - ALIKE) & (np.arange(4) != marks[:, :, None])
    for pair in np.ndindex(marks.shape):
        alike[pair] = list(compress(_STATE_NAMES, others[pair]))
    tables = [
        _edge_table(
            sample.names,
            arrow,
            pairs,
            probability=shares[:, :, state],
            mcse=np.full(marks.shape, np.nan),
            chosen=marks == state,
            required=constraints.required,
            adjacency=1 - shares[:, :, NONE],
            alike=alike,
        )
        for arrow, state, pairs in [
            (DIRECTED, FORWARD, constraints.allowed[:, :, FORWARD]),
            (BIDIRECTED, BOTH, np.triu(constraints.allowed[:, :, BOTH])),
        ]
    ]
    edges = pd.concat(tables).sort_values(["adjacency", "probability"], ascending=False, kind="stable")

    n, size, n_edges = sample.n, len(marks), int(np.count_nonzero(marks)) // 2
    fit, log_units = float(found.score) + n_edges * options["penalty"], float(np.log(sample.sd).sum())
    details: dict[str, Any] = {"log_marginal_likelihood": fit - (n - 1) * log_units}
    if kind == "mixed":
        fit += n_edges * math.log(n) / 2 + SPOUSE_COST * int((marks == BOTH).sum()) / 2
        loglik = fit - n * log_units - n * size / 2 * (math.log(2 * math.pi * (n - 1) / n) + 1)
        details = {"loglik": loglik, "bic": -2 * loglik + (n_edges + 2 * size) * math.log(n)}
    restarts, warnings = options["restarts"], []
    details |= {"exact": restarts is None, "restarts_at_best": restarts and found.restarts_at_best}
    if restarts and found.restarts_at_best < 2:
        warnings.append(
            f"Of {restarts} restarts, {found.restarts_at_best} came near the best score, so a better graph may exist "
            "and the supports are rough: the best three restarts count as equals. Give more --restarts."
        )
    return {"edges": edges, "details": details, "warnings": warnings}
