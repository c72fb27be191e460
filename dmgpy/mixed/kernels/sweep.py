"""The loops that Python calls: steps of a chain, and the density and the parameters at many points.

A record holds the coefficients, the centred intercepts, the entries of V and the thresholds, in standard units.
"""

import numpy as np

from dmgpy.compiled import outer_kernel
from dmgpy.mixed.kernels.coordinates import hold_values, set_slots
from dmgpy.mixed.kernels.factor import factorize, multiply
from dmgpy.mixed.kernels.gaussian import NO_VALUE
from dmgpy.mixed.kernels.hamiltonian import FORCE, LOG_DENSITY, POINT, POSITION, Flow, transition
from dmgpy.mixed.kernels.imputation import Table, augment
from dmgpy.mixed.kernels.intercepts import draw_intercepts
from dmgpy.mixed.kernels.log_density import COVARIANCE, ROW, Terms, Work, centre_intercepts, log_density
from dmgpy.mixed.kernels.rows import set_row


@outer_kernel
def sweep(
    terms: Terms,
    work: Work,
    flow: Flow,
    table: Table | None,
    rng: np.random.Generator,
    step: int,
    completion_gap: int,
    records: np.ndarray,
    trace: np.ndarray,
) -> None:
    """Take `step` steps for each of the `records`. A `trace` with rows gets each one's whitened position and force.

    A step is the Hamiltonian move, then the intercepts and, if there is a `table` to complete, its unknown values:
    those only once in `completion_gap` steps.
    """
    n_edges, n_variables, point = len(terms.arrows.child), len(terms.n), flow.state[POINT]
    for number in range(len(records) * step):
        row = number // step
        record, kept = records[row], (number + 1) % step == 0
        intercepts = record[n_edges : n_edges + n_variables]
        has_changed = np.isnan(flow.numbers[LOG_DENSITY])
        transition(terms, work, flow, rng)
        draw_intercepts(terms, work, rng, intercepts, has_changed)
        if kept:
            for e in range(n_edges):
                record[e] = work.slots[e]
            for e in range(len(work.factor)):
                record[n_edges + n_variables + e] = work.entries[COVARIANCE, e]
            if len(trace):
                set_row(trace, 2 * row, 1.0, flow.state, POSITION)
                set_row(trace, 2 * row + 1, 1.0, flow.state, FORCE)
        if table is not None and (number + 1) % completion_gap == 0:
            augment(terms, work, table, intercepts, point, rng)
            thresholds = table.ordinal.thresholds
            for t in range(len(thresholds)):
                record[len(record) - len(thresholds) + t] = thresholds[t]
            hold_values(terms.coordinates, work.transformed, point)
            flow.numbers[LOG_DENSITY] = np.nan


@outer_kernel
def evaluate(
    terms: Terms, work: Work, points: np.ndarray, values: np.ndarray, gradients: np.ndarray, with_mean: bool
) -> None:
    with_value = len(points) > 0  # true, but not a literal, for which numba would compile the density again
    for k in range(len(points)):
        values[k] = log_density(terms, work, points[k], gradients[k], with_value, with_mean)


@outer_kernel
def fill_records(terms: Terms, work: Work, points: np.ndarray, records: np.ndarray) -> None:
    """Each point's record, without thresholds. It is left as it is where V is not positive definite."""
    slots, factor, row, coordinates = work.slots, work.factor, work.vectors[ROW], terms.coordinates
    n_edges, first_entry = len(terms.arrows.child), len(terms.arrows.child) + len(terms.n)
    for k in range(len(points)):
        record = records[k]
        set_slots(coordinates, points[k], work.transformed, slots, work.slopes, NO_VALUE)
        if factorize(terms.pattern, slots[first_entry:], coordinates.is_factor_entry, factor, row):
            for e in range(n_edges):
                record[e] = slots[e]
            centre_intercepts(terms.arrows, terms.means, slots, record[n_edges:first_entry])
            multiply(terms.pattern, factor, record[first_entry:], row)
