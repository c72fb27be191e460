"""The predictive log-likelihood of held-out rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dmgpy.data import Missing, column_names
from dmgpy.mixed.model.weights import read_weights
from dmgpy.mixed.observation.products.equations import detached_log_densities, without_outcomes
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, plain
from dmgpy.sampling.diagnostics import batch_error
from dmgpy.tables import Table, counted, error_text, fixed


@dataclass(repr=False)
class PredictiveLoglik(Result):
    """`rows` has the log of each row's posterior-mean density, and `mcse` is the Monte Carlo error of their `sum`.
    That and their `mean` are under the rows' `weights`, whose mean is 1."""

    rows: np.ndarray
    weights: np.ndarray
    mcse: float
    warnings: list[str] = field(default_factory=list)

    @property
    def sum(self) -> float:
        return float(self.weights @ self.rows)

    @property
    def mean(self) -> float:
        return self.sum / len(self.rows)

    def to_dict(self) -> dict[str, Any]:
        return plain({"sum": self.sum, "mean": self.mean, "mcse": self.mcse, "rows": len(self.rows)})

    def tables(self, in_full: bool = False) -> list[Table]:
        row = [f"{len(self.rows):,}", fixed(self.sum), error_text(self.mcse), fixed(self.mean, 4)]
        return [Table("Predictive log-likelihood", ["rows", "sum", "MC error", "mean"], [row], n_labels=0)]


def describe_test(held_out: dict[str, Any] | None) -> str:
    """From a `PredictiveLoglik` as a dict."""
    if not held_out:
        return ""
    error = "" if held_out["mcse"] is None else f" (Monte Carlo error {held_out['mcse']:.2g})"
    total = f"sum {fixed(held_out['sum'])}{error}, mean {fixed(held_out['mean'], 4)}"
    return f"predictive log-likelihood of {counted(held_out['rows'], 'row')}: {total}"


def score_rows(
    problem: Problem, values: np.ndarray, test: object, missing: Missing, rng: np.random.Generator, jobs: int | None
) -> PredictiveLoglik:
    """Each row's log mean density, over the draws in `values`."""
    parts = problem.code(test, missing)
    draws, logs, batch_sums, warnings = problem.detached(values), [], [], []
    weights = np.ones(sum(len(positions) for _, positions, _ in parts))
    if column := problem.specification.weights:
        frame = problem.observations[0].as_rows(test, missing)
        if column in column_names(frame):
            weights = read_weights(frame, column)
        else:
            warnings.append(f"The test rows have no column {column}, so they count equally.")
    weights /= weights.mean()
    for block, positions, given in parts:
        rows, unused = without_outcomes(block.block, given)
        means, sums = block.densities(rows).log_means(draws, rng, jobs, weights[positions])
        logs.append(means - detached_log_densities(block.block, block.moments, rows))
        batch_sums.append(sums)
        warnings += unused
    order = np.argsort(np.concatenate([positions for _, positions, _ in parts]))
    mcse = float(batch_error(np.sum(batch_sums, axis=0)))
    return PredictiveLoglik(np.concatenate(logs)[order], weights, mcse, warnings)
