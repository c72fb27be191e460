"""Draws from the generalised inverse Gaussian distribution."""

import math

import numpy as np

from dmgpy.compiled import bare_kernel, inner_kernel


@bare_kernel
def draw_gig(rng: np.random.Generator, q: float, u: float, v: float) -> float:
    """Draw x > 0 with density proportional to x^(q-1) exp(-(u x + v/x)/2). NaN if that is no density.

    v may be 0 when q > 0 (gamma), and u when q < 0 (inverse gamma). With m the mode of log x,
    s = log x - m has the concave log density -a (e^s - 1 - s) - b (e^-s - 1 + s), where a = u e^m / 2 and
    b = v e^-m / 2. It is drawn by rejection from a flat centre and two tangents.
    """
    root = math.hypot(q, math.sqrt(u) * math.sqrt(v))
    larger = (root + abs(q)) / 2
    smaller = (u / larger) * v / 4
    a, b = (larger, smaller) if q >= 0 else (smaller, larger)
    centre = 2 * a / u if q >= 0 else v / (2 * b)
    if not (0 < centre < math.inf and 0 < larger < math.inf):
        return math.nan
    right, right_scale = _tangent(a, b)
    left, left_scale = _tangent(b, a)
    while True:
        position = rng.random() * (left + right + left_scale + right_scale)
        if position < left + right:
            s, drop = position - left, 0.0
        else:
            drop = -math.log1p(-rng.random())
            s = right + drop * right_scale if position < left + right + right_scale else -left - drop * left_scale
        if -math.log1p(-rng.random()) >= _log_drop(a, b, s) - drop:
            return centre * math.exp(s)


@inner_kernel
def _log_drop(a: float, b: float, s: float) -> float:
    """How far the log density at s lies below its mode."""
    return a * (math.expm1(s) - s) + b * (math.expm1(-s) + s)


@inner_kernel
def _tangent(a: float, b: float) -> tuple[float, float]:
    """Where a tangent at a fall of about 1, right of the mode, meets the mode's height; and 1 / its steepness."""
    s = min(math.log1p(1 / a + math.sqrt(2 / a)), 1 / b + math.sqrt(2 / b), math.sqrt(2 / (a + b)) + 1 / (a + b), 700.0)
    steepness = a * math.expm1(s) - b * math.expm1(-s)
    return s - _log_drop(a, b, s) / steepness, 1 / steepness
