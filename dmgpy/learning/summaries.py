"""From a chain's averages, or a search's scores, to the fields of a `LearnedGraph`."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.errors import listing
from dmgpy.learning.averaging import DEFAULT_ERROR, Averages
from dmgpy.learning.constraints import BOTH, FORWARD, NONE, Constraints
from dmgpy.learning.search import SearchResult, Space, support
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


def sampled_fields(constraints: Constraints, options: dict[str, Any], means: Averages) -> dict[str, Any]:
    columns = {"probability": means.probability, "mcse": means.probability_mcse, "chosen": means.probability > 0.5}
    pairs = np.triu(~constraints.forbidden)
    edges = _edge_table(constraints.names, BIDIRECTED, pairs, **columns, required=constraints.required)
    edges, warnings = edges.sort_values("probability", ascending=False, kind="stable"), []
    free = ~edges["required"]
    if options["fdr"] is not None:
        edges.loc[free, "chosen"] = choose_by_fdr(edges.loc[free, "probability"].to_numpy(), options["fdr"])
    error = options["error"] or DEFAULT_ERROR
    if len(imprecise := edges["mcse"][edges["mcse"] > error].sort_values(ascending=False)):
        worst = listing((f"{name} ({value:.3f})" for name, value in imprecise.items()), 5)
        warnings.append(
            f"After {means.sweeps:,} sweeps a chain, the Monte Carlo error is over {error:g} for {worst}. "
            "More --sweeps would lower it."
        )
    false_probability = 1 - edges.loc[free & edges["chosen"], "probability"]
    details = {
        "sweeps": means.sweeps,
        "expected_false_edges": float(false_probability.sum()),
        "expected_missed_edges": float(edges.loc[~edges["chosen"], "probability"].sum()),
    }
    converged = means.precise if options["chains"] > 1 else None
    return {"edges": edges, "details": details, "converged": converged, "warnings": warnings}


def searched_fields(space: Space, constraints: Constraints, found: SearchResult, is_exact: bool) -> dict[str, Any]:
    marks, others = space.marks(found.graph), found.alike(space)
    shares, alike = support(found.state_scores), np.empty(marks.shape, object)
    for pair in np.ndindex(marks.shape):
        alike[pair] = list(compress(_STATE_NAMES, others[pair]))
    tables = [
        _edge_table(
            constraints.names,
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

    details: dict[str, Any] = {
        "exact": is_exact,
        "restarts_at_best": None,
        "restarts_run": None,
        "stable": found.stable,
    }
    if not is_exact:
        details |= {"restarts_at_best": found.restarts_at_best, "restarts_run": found.restarts}
    warnings = []
    if not is_exact and not found.is_reproduced:
        warnings.append(
            f"Of {found.restarts} restarts, {found.restarts_at_best} came near the best score, so a better graph may "
            "exist and the supports are rough: an edge holds only if every restart found it."
        )
    elif not found.stable:
        warnings.append(
            f"After {found.restarts} restarts, the edges that hold were still changing. Give more --restarts."
        )
    return {"edges": edges, "details": details, "warnings": warnings}
