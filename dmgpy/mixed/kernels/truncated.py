"""The standard normal distribution truncated to an interval, accurately however far out that lies."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from dmgpy.compiled import bare_kernel

_ROOT_2, _ROOT_2PI = math.sqrt(2.0), math.sqrt(2.0 * math.pi)
LANES = 64
LOW, HIGH, MASS, EXPONENT, MEAN, VARIANCE, BELOW, ABOVE, SIZE = range(0, 9 * LANES, LANES)
"""Where each row of `LANES` numbers starts in the one array of `truncated_moments`, and that array's size."""
_FAR = 1e6
_MILLS_DEGREE, _EXP_DEGREE = 18, 12


def _mills_coefficients() -> np.ndarray:
    """(x + 4) (1 - Phi(x)) / phi(x) for x >= 0, to 12 digits, as a polynomial in (x - 4) / (x + 4)."""

    def scaled(z: np.ndarray) -> np.ndarray:
        x = 4 * (1 + z) / (1 - z)
        return (x + 4) * erfcx(x / _ROOT_2) * _ROOT_2PI / 2

    return Chebyshev.interpolate(scaled, _MILLS_DEGREE).convert(kind=Polynomial).coef


_MILLS, _EXP = _mills_coefficients(), np.array([1 / math.factorial(k) for k in range(_EXP_DEGREE + 1)])


@bare_kernel
def normal_mass(low: float, high: float) -> tuple[float, float]:
    """The mass between the bounds, as (factor, exponent), for factor * exp(exponent).

    Where it would underflow, the tail past x is phi(x) / (x + 1 / (x + 2 / x)), from Laplace's continued fraction.
    """
    if low < -high:
        low, high = -high, -low
    if low < 30.0:
        beyond = math.erfc(high / _ROOT_2) if high < math.inf else 0.0
        return 0.5 * (math.erfc(low / _ROOT_2) - beyond), 0.0
    near, far = 1.0 / (low + 1.0 / (low + 2.0 / low)), 1.0 / (high + 1.0 / (high + 2.0 / high))
    return (near - far * math.exp(0.5 * (low - high) * (low + high))) / _ROOT_2PI, -0.5 * low * low


@bare_kernel
def truncated_moments(lanes: np.ndarray) -> None:
    """From the bounds LOW and HIGH, fill in the mass as MASS * exp(EXPONENT), the MEAN, the VARIANCE, and the density
    at each bound, BELOW and ABOVE.

    The loop vectorises, as it calls no library and its rows are at known distances.
    """
    for b in range(LANES):
        low, high = max(lanes[LOW + b], -_FAR), min(lanes[HIGH + b], _FAR)
        is_mirrored = low < -high
        near, far = (-high, -low) if is_mirrored else (low, high)
        exponent = -0.5 * near * near
        at_near = 1.0 if near > 0.0 else _exp(exponent) / _ROOT_2PI
        at_far = at_near * _exp(0.5 * (near - far) * (near + far))
        near_tail, far_tail = at_near * _mills_ratio(abs(near)), at_far * _mills_ratio(far)
        mass = (near_tail if near > 0.0 else 1.0 - near_tail) - far_tail
        below, above = (at_far / mass, at_near / mass) if is_mirrored else (at_near / mass, at_far / mass)
        variance = 1.0 + low * below - high * above - (below - above) ** 2
        lanes[MASS + b], lanes[EXPONENT + b] = (mass / _ROOT_2PI, exponent) if near > 0.0 else (mass, 0.0)
        lanes[MEAN + b], lanes[VARIANCE + b] = below - above, min(max(variance, 1e-5), 1.0)
        lanes[BELOW + b], lanes[ABOVE + b] = below, above


@bare_kernel
def normal_cdf_and_density(x: float) -> tuple[float, float]:
    """Phi(x) and phi(x), with no call to a library, so that a loop over them vectorises."""
    density = _exp(-0.5 * x * x) / _ROOT_2PI
    tail = density * _mills_ratio(min(abs(x), _FAR))
    return (tail if x < 0.0 else 1.0 - tail), density


@bare_kernel
def _mills_ratio(x: float) -> float:
    z, total = (x - 4.0) / (x + 4.0), 0.0
    for k in range(_MILLS_DEGREE + 1):
        total = total * z + _MILLS[_MILLS_DEGREE - k]
    return total / (x + 4.0)


@bare_kernel
def _exp(x: float) -> float:
    """exp(x) for x <= 0, as the 64th power of a Taylor polynomial; or 0 where that is under 1e-17."""
    z, total = max(x, -40.0) / 64.0, 0.0
    for k in range(_EXP_DEGREE + 1):
        total = total * z + _EXP[_EXP_DEGREE - k]
    for _ in range(6):
        total *= total
    return total if x > -40.0 else 0.0


@bare_kernel
def truncated_normal(low: float, high: float, rng: np.random.Generator) -> float:
    """A standard normal between `low` and `high`, by rejection from a normal, uniform or exponential (Robert, 1995)."""
    sign = 1.0
    if low + high < 0.0:
        sign, low, high = -1.0, -high, -low
    nearest = max(low, 0.0)
    if not (high - low) * max(nearest, 1.0) > 2.0:
        while True:
            x = low + (high - low) * rng.random()
            if not x * x - nearest * nearest > 2.0 * rng.standard_exponential():
                return sign * x
    if low < 0.3:
        while True:
            x = rng.standard_normal()
            x = abs(x) if low >= 0.0 else x
            if low <= x <= high:
                return sign * x
    rate = 0.5 * (low + math.sqrt(low * low + 4.0))
    while True:
        x = low + rng.standard_exponential() / rate
        if not x > high and not (x - rate) ** 2 > 2.0 * rng.standard_exponential():
            return sign * x
