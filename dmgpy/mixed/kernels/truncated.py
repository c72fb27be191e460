"""The standard normal distribution truncated to an interval, accurately however far out that lies."""

import math

from dmgpy.compiled import bare_kernel

_ROOT_2, _ROOT_2PI = math.sqrt(2.0), math.sqrt(2.0 * math.pi)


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
def truncated_moments(low: float, high: float) -> tuple[float, float, float, float, float, float]:
    """The two parts of `normal_mass`, the mean, the variance, and the density at the lower and the upper bound."""
    mass, exponent = normal_mass(low, high)
    scale, below, above, square = 1.0 / (mass * _ROOT_2PI), 0.0, 0.0, 1.0
    if low > -math.inf:
        below = scale * math.exp(-0.5 * low * low - exponent)
        square += low * below
    if high < math.inf:
        above = scale * math.exp(-0.5 * high * high - exponent)
        square -= high * above
    mean = below - above
    return mass, exponent, mean, min(max(square - mean * mean, 1e-5), 1.0), below, above
