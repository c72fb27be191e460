"""From a point's unconstrained coordinates to the model's parameters, and gradients back."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.logs import NO_LOGS, add_log, sum_logs


class Coordinates(NamedTuple):
    """How a point x sets the model's slots: each is its `base`, plus `weight` * t[`coordinate`] wherever it is `slot`.

    The slots are the coefficients, the intercepts' prior means, the inputs of `factorize`, and a location and a scale
    for each ordinal scale. One more t, after the last, is 1.

        up to `first_sinh`       t = x t[times] / sqrt(t[over_root])
        up to `first_positive`   t = sinh(x)
        the rest                 t = exp(x) or, with a `ramp` k above zero, exp(k r(x)) - 1

    Here r(x) = x Phi(x) + phi(x) is max(x, 0), smoothed by a standard normal.
    `jacobian` is 1 to sample and 0 to maximise.
    """

    base: np.ndarray
    slot: np.ndarray
    coordinate: np.ndarray
    weight: np.ndarray
    is_factor_entry: np.ndarray
    times: np.ndarray
    over_root: np.ndarray
    ramp: np.ndarray
    first_sinh: int
    first_positive: int
    jacobian: float


VALUE, DERIVATIVE, SLOPE = range(3)


@inner_kernel
def smooth_ramp(x: float) -> tuple[float, float, float]:
    """r(x), and its two derivatives Phi(x) and phi(x)."""
    if x > 8.5:
        return x, 1.0, 0.0
    mass, density = 0.5 * math.erfc(-x / math.sqrt(2.0)), math.exp(-0.5 * x * x) / math.sqrt(2.0 * math.pi)
    return x * mass + density, mass, density


@inner_kernel
def set_slots(
    coordinates: Coordinates, x: np.ndarray, t: np.ndarray, slots: np.ndarray, gradient: np.ndarray, with_value: bool
) -> float:
    """Set the rows of t and the slots. Start the density and its gradient with log|dt/dx|."""
    size, logs = len(coordinates.times), NO_LOGS
    t[VALUE, size] = 1.0
    for k in range(size - 1, -1, -1):
        d_log_derivative, unit = 0.0, coordinates.ramp[k]
        if k < coordinates.first_sinh:
            derivative = t[VALUE, coordinates.times[k]] / math.sqrt(t[VALUE, coordinates.over_root[k]])
            value = x[k] * derivative
        elif k < coordinates.first_positive:
            grown = math.exp(x[k])
            value, derivative = 0.5 * (grown - 1.0 / grown), 0.5 * (grown + 1.0 / grown)
            d_log_derivative = value / derivative
        elif unit == 0.0:
            value = derivative = math.exp(x[k])
            d_log_derivative = 1.0
        else:
            smoothed, mass, density = smooth_ramp(x[k])
            power = unit * smoothed
            value = math.exp(power) - 1.0 if power > 0.01 else math.expm1(power)  # exp takes a third of the time
            derivative, d_log_derivative = unit * mass * (1.0 + value), density / mass + unit * mass
        t[VALUE, k], t[DERIVATIVE, k], t[SLOPE, k] = value, derivative, 0.0
        gradient[k] = coordinates.jacobian * d_log_derivative
        if with_value:
            logs = add_log(logs, coordinates.jacobian, derivative)
    for s in range(len(slots)):
        slots[s] = coordinates.base[s]
    for e in range(len(coordinates.slot)):
        slots[coordinates.slot[e]] += coordinates.weight[e] * t[VALUE, coordinates.coordinate[e]]
    return sum_logs(logs)


@inner_kernel
def hold_values(coordinates: Coordinates, t: np.ndarray, x: np.ndarray) -> None:
    """After the ordinal scales in x have changed, give the other coordinates back the values that t holds."""
    for k in range(coordinates.first_sinh):
        if coordinates.times[k] < len(coordinates.times):
            x[k] *= t[VALUE, coordinates.times[k]] / math.exp(x[coordinates.times[k]])


@inner_kernel
def add_slopes(coordinates: Coordinates, t: np.ndarray, slopes: np.ndarray, gradient: np.ndarray) -> None:
    """Finish the gradient in x, given `slopes`, that in the slots, and what t already holds of that in t."""
    size = len(coordinates.times)
    for e in range(len(coordinates.slot)):
        t[SLOPE, coordinates.coordinate[e]] += coordinates.weight[e] * slopes[coordinates.slot[e]]
    for k in range(size):
        times, over_root = coordinates.times[k], coordinates.over_root[k]
        d_log_factor = t[SLOPE, k] * t[VALUE, k] + coordinates.jacobian
        if times < size:
            t[SLOPE, times] += d_log_factor / t[VALUE, times]
        if over_root < size:
            t[SLOPE, over_root] -= 0.5 * d_log_factor / t[VALUE, over_root]
        gradient[k] += t[SLOPE, k] * t[DERIVATIVE, k]
