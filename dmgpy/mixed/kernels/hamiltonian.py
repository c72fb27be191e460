"""The Hamiltonian move, on the posterior with the latents and intercepts integrated out.

In whitened coordinates, x = centre + root' z, the log density is -|z|^2 / 2 plus a remainder. The Gaussian part is
followed exactly, as a rotation of (z, momentum), and only the remainder's gradient is applied in kicks (Shahbaba and
others, 2014). A posterior that is nearly Gaussian thus needs one or two gradients for an independent draw.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.density import Terms, Work, log_density
from dmgpy.mixed.kernels.rows import add_row, dot_rows, set_row

# The rows of `Flow.state`. A proposal's position, point and gradient become the current ones on acceptance.
POSITION, POINT, FORCE, NEW_POSITION, NEW_POINT, NEW_FORCE, MOMENTUM, GRADIENT, CENTRE = range(9)
# The entries of `Flow.numbers`. Whoever changes the point, the metric or the data sets the log density to NaN.
LOG_DENSITY, STEP_SIZE, DURATION, GAIN, PULL, ACCEPTED, GRADIENTS = range(7)

TARGET_ACCEPTANCE = 0.9
MOST_STEPS = 128


class Flow(NamedTuple):
    """One chain's position and tuning. `root` is square, or one row for a diagonal metric; so is the `inverse` of its
    transpose. Rows are padded."""

    root: np.ndarray
    inverse: np.ndarray
    state: np.ndarray
    numbers: np.ndarray


@inner_kernel
def transition(terms: Terms, work: Work, flow: Flow, rng: np.random.Generator) -> None:
    """One step of the chain, after which `work` holds the values at its point.

    The duration and the step size are jittered, the latter now and then by much, so that no stiff corner holds the
    chain for long. While the gain is not zero, the step size adapts towards the target acceptance.
    """
    root, inverse, state, numbers = flow
    size, pull = len(terms.coordinates.mean), numbers[PULL] != 0.0
    duration = numbers[DURATION] * (0.7 + 0.6 * rng.random())
    step_size = numbers[STEP_SIZE] / (4.0 if rng.random() < 0.05 else 1.0)
    n_steps = max(1, min(int(duration / step_size + rng.random()), MOST_STEPS))
    step_size = min(duration / n_steps, 2.0 * step_size)
    cos, sin = math.cos(step_size), math.sin(step_size)

    stale = math.isnan(numbers[LOG_DENSITY])
    if stale:
        set_row(state, GRADIENT, 1.0, state, POINT)
        add_row(state, GRADIENT, -1.0, state, CENTRE)
        _multiply(inverse, state, GRADIENT, POSITION, size)
    set_row(state, NEW_POSITION, 1.0, state, POSITION)
    set_row(state, NEW_FORCE, 1.0, state, FORCE)
    for k in range(size):
        state[MOMENTUM, k] = rng.standard_normal()
    energy = 0.5 * dot_rows(state, MOMENTUM, state, MOMENTUM)

    # Step 0 evaluates a stale start, and step n_steps + 1 returns to the start after a rejection.
    step = 0 if stale else 1
    while True:
        moving = 0 < step <= n_steps
        if moving:
            add_row(state, MOMENTUM, 0.5 * step_size, state, NEW_FORCE)
            set_row(state, GRADIENT, 1.0, state, NEW_POSITION)
            set_row(state, NEW_POSITION, cos, state, GRADIENT)
            add_row(state, NEW_POSITION, sin, state, MOMENTUM)
            set_row(state, MOMENTUM, cos, state, MOMENTUM)
            add_row(state, MOMENTUM, -sin, state, GRADIENT)
        _unwhiten(root, state, size)
        density = log_density(terms, work, state[NEW_POINT], state[GRADIENT], not 0 < step < n_steps, pull)
        _multiply(root, state, GRADIENT, NEW_FORCE, size)
        add_row(state, NEW_FORCE, 1.0, state, NEW_POSITION)  # leaves the remainder's gradient
        numbers[GRADIENTS] += 1.0
        if moving:
            add_row(state, MOMENTUM, 0.5 * step_size, state, NEW_FORCE)
            if step < n_steps and density > -math.inf:
                step += 1
                continue
            log_ratio = density - 0.5 * dot_rows(state, MOMENTUM, state, MOMENTUM) - numbers[LOG_DENSITY] + energy
            acceptance = math.exp(min(log_ratio, 0.0)) if log_ratio > -math.inf else 0.0
            numbers[ACCEPTED] += acceptance
            if numbers[GAIN] != 0.0:
                grown = numbers[STEP_SIZE] * math.exp(numbers[GAIN] * (acceptance - TARGET_ACCEPTANCE))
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
def _unwhiten(root: np.ndarray, state: np.ndarray, size: int) -> None:
    set_row(state, NEW_POINT, 1.0, state, CENTRE)
    for k in range(size):
        if len(root) == 1:
            state[NEW_POINT, k] += root[0, k] * state[NEW_POSITION, k]
        else:
            add_row(state, NEW_POINT, state[NEW_POSITION, k], root, k)


@inner_kernel
def _multiply(matrix: np.ndarray, state: np.ndarray, source: int, result: int, size: int) -> None:
    for k in range(size):
        state[result, k] = matrix[0, k] * state[source, k] if len(matrix) == 1 else dot_rows(matrix, k, state, source)
