"""The Hamiltonian move, on the posterior with the latents and intercepts integrated out.

In whitened coordinates, x = centre + root' z, the log density is -|z|^2 / 2 plus a remainder. The Gaussian part is
followed exactly, as a rotation of (z, momentum), and only the remainder's gradient is applied in kicks (Shahbaba and
others, 2014). A posterior that is nearly Gaussian thus needs one or two gradients for an independent draw.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import as_int, inlined, inner_kernel
from dmgpy.mixed.kernels.log_density import Terms, Work, log_density
from dmgpy.mixed.kernels.rows import add_row, add_tile, dot_rows, mix_rows, set_row

# The rows of `Flow.state`. A proposal's position, point and gradient become the current ones on acceptance.
POSITION, POINT, FORCE, NEW_POSITION, NEW_POINT, NEW_FORCE, MOMENTUM, GRADIENT, SCRATCH, THIN, CENTRE = range(11)
# The entries of `Flow.numbers`. Whoever changes the point, the metric or the data sets the log density to NaN.
LOG_DENSITY, STEP_SIZE, DURATION, GAIN, WITH_MEAN, ACCEPTED, GRADIENTS = range(7)

REJECTION_A_STEP, MOST_REJECTION = 0.0125, 0.075
"""The step size aims at this rate of rejection for each step of a path. A short path costs little beside the rest of
a draw, and its draws are anticorrelated, so that a rejection loses more."""
MOST_STEPS = 128
END_STEP, END_LEAN = 0.78, 0.08
"""The first and last steps are this much shorter, and this share of a kick moves inwards from each end.

Near a Gaussian, the error in energy is that of the kicks as a quadrature of the remainder's work. Even steps are the
trapezoid rule, whose leading error lies at the two ends; these weights cancel most of it, as Lobatto's would. The
path stays symmetric, and so reversible.
"""


class Tiles(NamedTuple):
    """A matrix M + L R, where L has few columns, as 8 x 8 tiles, each with its first row and column.

    What no tile covers is zero. The tiles of L, M and R follow each other, between the four `bounds`.
    """

    row: np.ndarray
    column: np.ndarray
    values: np.ndarray
    bounds: np.ndarray


class Flow(NamedTuple):
    """One chain's position and tuning: the metric's root, its transpose and its inverse. Rows are padded."""

    root: Tiles
    transpose: Tiles
    inverse: Tiles
    state: np.ndarray
    numbers: np.ndarray


@inlined
def transition(terms: Terms, work: Work, flow: Flow, rng: np.random.Generator) -> None:
    """One step of the chain, after which `work` holds the values at its point.

    The duration and the step size are jittered, the latter now and then by much, so that no stiff corner holds the
    chain for long. While the gain is not zero, the step size adapts towards the target acceptance.
    """
    root, transpose, inverse, state, numbers = flow
    size, with_mean = len(terms.coordinates.times), numbers[WITH_MEAN] != 0.0
    duration = numbers[DURATION] * (0.75 + 0.5 * rng.random())
    step_size = numbers[STEP_SIZE] / (3.0 if rng.random() < 0.08 else 1.0)
    n_steps = max(1, min(int(duration / step_size + 0.35 + 0.3 * rng.random()), MOST_STEPS))
    step_size = min(duration, 2.0 * step_size * n_steps) / (n_steps - min(n_steps, 2) * (1.0 - END_STEP))

    stale = math.isnan(numbers[LOG_DENSITY])
    if stale:
        mix_rows(state, SCRATCH, 1.0, state, POINT, -1.0, state, CENTRE)
        set_row(state, POSITION, 0.0, state, CENTRE)
        _add_product(state, as_int(POSITION), as_int(SCRATCH), inverse)
    set_row(state, NEW_POSITION, 1.0, state, POSITION)
    set_row(state, NEW_FORCE, 1.0, state, FORCE)
    set_row(state, MOMENTUM, 0.0, state, CENTRE)  # a path that overflowed leaves NaN in the padding
    for k in range(size):
        state[MOMENTUM, k] = rng.standard_normal()
    energy = 0.5 * dot_rows(state, MOMENTUM, state, MOMENTUM)

    # Step 0 evaluates a stale start, and step n_steps + 1 returns to the start after a rejection.
    step = 0 if stale else 1
    while True:
        moving = 0 < step <= n_steps
        angle = step_size * (1.0 if 1 < step < n_steps else END_STEP)
        lean = step_size * END_LEAN * ((step == 1) - (step == n_steps))
        if moving:
            cos, sin = math.cos(angle), math.sin(angle)
            mix_rows(state, SCRATCH, 1.0, state, MOMENTUM, 0.5 * angle - lean, state, NEW_FORCE)
            mix_rows(state, MOMENTUM, cos, state, SCRATCH, -sin, state, NEW_POSITION)
            mix_rows(state, NEW_POSITION, cos, state, NEW_POSITION, sin, state, SCRATCH)
        set_row(state, NEW_POINT, 1.0, state, CENTRE)
        _add_product(state, as_int(NEW_POINT), as_int(NEW_POSITION), root)
        density = log_density(terms, work, state[NEW_POINT], state[GRADIENT], not 0 < step < n_steps, with_mean)
        set_row(state, NEW_FORCE, 1.0, state, NEW_POSITION)  # cancels the Gaussian part of the gradient
        _add_product(state, as_int(NEW_FORCE), as_int(GRADIENT), transpose)
        numbers[GRADIENTS] += 1.0
        if moving:
            add_row(state, MOMENTUM, 0.5 * angle + lean, state, NEW_FORCE)
            if step < n_steps and density > -math.inf:
                step += 1
                continue
            log_ratio = density - 0.5 * dot_rows(state, MOMENTUM, state, MOMENTUM) - numbers[LOG_DENSITY] + energy
            acceptance = math.exp(min(log_ratio, 0.0)) if log_ratio > -math.inf else 0.0
            numbers[ACCEPTED] += acceptance
            if numbers[GAIN] != 0.0:
                target = 1.0 - min(REJECTION_A_STEP * (1.0 + numbers[DURATION] / numbers[STEP_SIZE]), MOST_REJECTION)
                grown = numbers[STEP_SIZE] * math.exp(numbers[GAIN] * (acceptance - target))
                numbers[STEP_SIZE] = min(grown, 2.0 * numbers[DURATION])
            if not rng.random() < acceptance:
                set_row(state, NEW_POSITION, 1.0, state, POSITION)
                step = n_steps + 1
                continue
        for row in range(NEW_POSITION):
            set_row(state, row, 1.0, state, NEW_POSITION + row)
        numbers[LOG_DENSITY] = density
        if step:
            return
        step = 1


@inner_kernel
def _add_product(state: np.ndarray, y: int, x: int, matrix: Tiles) -> None:
    """state[y] += state[x] @ matrix"""
    if matrix.bounds[1]:
        set_row(state, THIN, 0.0, state, CENTRE)
    for stage in range(3):
        total, source = state[y if stage else THIN], state[x if stage < 2 else THIN]
        for t in range(matrix.bounds[stage], matrix.bounds[stage + 1]):
            add_tile(total, matrix.column[t], source, matrix.row[t], matrix.values, t)
