"""From a point's unconstrained coordinates to the model's parameters, and gradients back."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel


class Coordinates(NamedTuple):
    """How a point x sets the model's slots: slot = base + weight * t[coordinate].

    The slots are the coefficients, the intercepts' prior means, the inputs of `factorize`, and a location and a scale
    for each ordinal variable. One more t, after the last, is 1.

        up to `first_sinh`       t = x t[up] / sqrt(t[down]), with the Gaussian prior (`mean`, `precision`)
        up to `first_positive`   t = sinh(x)
        the rest                 t = exp(x) or, with a `knee` k above zero, k log(1 + exp(x))

    `jacobian` is 1 to sample and 0 to maximise.
    """

    coordinate: np.ndarray
    base: np.ndarray
    weight: np.ndarray
    given: np.ndarray
    mean: np.ndarray
    precision: np.ndarray
    up: np.ndarray
    down: np.ndarray
    knee: np.ndarray
    first_sinh: int
    first_positive: int
    jacobian: float


VALUE, DERIVATIVE, SLOPE = range(3)


@inner_kernel
def set_slots(
    coordinates: Coordinates, x: np.ndarray, t: np.ndarray, slots: np.ndarray, gradient: np.ndarray, value: bool
) -> float:
    """Set the rows of t and the slots. Start the density and its gradient with the Gaussian prior and log|dt/dx|."""
    size, total = len(coordinates.mean), 0.0
    t[VALUE, size] = 1.0
    for k in range(size - 1, -1, -1):
        slope = bend = 0.0
        if k < coordinates.first_sinh:
            derivative = t[VALUE, coordinates.up[k]] / math.sqrt(t[VALUE, coordinates.down[k]])
            own = x[k] * derivative
            slope = (coordinates.mean[k] - own) * coordinates.precision[k]
            total += 0.5 * slope * (own - coordinates.mean[k])
        elif k < coordinates.first_positive:
            grown = math.exp(x[k])
            own, derivative = 0.5 * (grown - 1.0 / grown), 0.5 * (grown + 1.0 / grown)
            bend = own / derivative
        elif coordinates.knee[k] == 0.0:
            own = derivative = math.exp(x[k])
            bend = 1.0
        elif x[k] > 30.0:
            own, derivative = coordinates.knee[k] * x[k], coordinates.knee[k]
        else:
            grown = math.exp(x[k])
            bend = 1.0 / (1.0 + grown)
            own = math.log(1.0 + grown) if grown > 0.01 else math.log1p(grown)  # log takes a quarter of the time
            own, derivative = coordinates.knee[k] * own, coordinates.knee[k] * grown * bend
        t[VALUE, k], t[DERIVATIVE, k], t[SLOPE, k], gradient[k] = own, derivative, slope, coordinates.jacobian * bend
        if value and derivative != 1.0:
            total += coordinates.jacobian * math.log(derivative)
    for s in range(len(slots)):
        slots[s] = coordinates.base[s] + coordinates.weight[s] * t[VALUE, coordinates.coordinate[s]]
    return total


@inner_kernel
def hold_values(coordinates: Coordinates, t: np.ndarray, x: np.ndarray) -> None:
    """After the ordinal scales in x have changed, give the other coordinates back the values that t holds."""
    for k in range(coordinates.first_sinh):
        if coordinates.up[k] < len(coordinates.mean):
            x[k] *= t[VALUE, coordinates.up[k]] / math.exp(x[coordinates.up[k]])


@inner_kernel
def add_slopes(coordinates: Coordinates, t: np.ndarray, slopes: np.ndarray, gradient: np.ndarray) -> None:
    """Finish the gradient in x, given `slopes`, that in the slots."""
    size = len(coordinates.mean)
    for s in range(len(slopes)):
        if coordinates.weight[s] != 0.0:
            t[SLOPE, coordinates.coordinate[s]] += coordinates.weight[s] * slopes[s]
    for k in range(size):
        up, down, pull = coordinates.up[k], coordinates.down[k], t[SLOPE, k] * t[VALUE, k] + coordinates.jacobian
        if up < size:
            t[SLOPE, up] += pull / t[VALUE, up]
        if down < size:
            t[SLOPE, down] -= 0.5 * pull / t[VALUE, down]
        gradient[k] += t[SLOPE, k] * t[DERIVATIVE, k]
