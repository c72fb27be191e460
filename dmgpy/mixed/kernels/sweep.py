"""The loops that Python calls: steps of a chain, and the density at many points."""

import numpy as np

from dmgpy.compiled import outer_kernel
from dmgpy.mixed.kernels.coordinates import hold_values
from dmgpy.mixed.kernels.hamiltonian import FORCE, LOG_DENSITY, POINT, POSITION, Flow, transition
from dmgpy.mixed.kernels.imputation import Table, impute, reduce_changes
from dmgpy.mixed.kernels.intercepts import draw_intercepts
from dmgpy.mixed.kernels.log_density import COVARIANCE, Terms, Work, log_density
from dmgpy.mixed.kernels.ordinal import rescale
from dmgpy.mixed.kernels.rows import set_row


@outer_kernel
def sweep(
    terms: Terms,
    work: Work,
    flow: Flow,
    table: Table | None,
    rng: np.random.Generator,
    step: int,
    records: np.ndarray,
    trace: np.ndarray,
) -> None:
    """Take `step` steps for each row of `records`, and fill it with the coefficients, the centred intercepts, the
    entries of V and the thresholds. A `trace` with rows gets each record's whitened position and force.

    A step is the Hamiltonian move, then the intercepts and, if the data has a `table` to complete, its cells.
    """
    n_edges, n_variables, point = len(terms.arrows.child), len(terms.looped), flow.state[POINT]
    for number in range(len(records) * step):
        row = number // step
        record, kept = records[row], (number + 1) % step == 0
        intercepts = record[n_edges : n_edges + n_variables]
        transition(terms, work, flow, rng)
        draw_intercepts(terms, work, rng, intercepts)
        if kept:
            for e in range(n_edges):
                record[e] = work.slots[e]
            for e in range(len(work.factor)):
                record[n_edges + n_variables + e] = work.entries[COVARIANCE, e]
            if len(trace):
                set_row(trace, 2 * row, 1.0, flow.state, POSITION)
                set_row(trace, 2 * row + 1, 1.0, flow.state, FORCE)
        if table is not None:
            rescale(table.ordinal, table.values, point)
            thresholds = table.ordinal.thresholds
            for t in range(len(thresholds)):
                record[len(record) - len(thresholds) + t] = thresholds[t]
            impute(terms, work, table, intercepts, rng)
            reduce_changes(table, work, point)
            hold_values(terms.coordinates, work.transformed, point)
            flow.numbers[LOG_DENSITY] = np.nan


@outer_kernel
def evaluate(
    terms: Terms, work: Work, points: np.ndarray, values: np.ndarray, gradients: np.ndarray, pull: bool
) -> None:
    value = len(points) > 0  # true, but not a literal, for which numba would compile the density again
    for k in range(len(points)):
        values[k] = log_density(terms, work, points[k], gradients[k], value, pull)
