"""The priors of single variances: the default, and those that users state."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dmgpy.mixed.model.prior.coefficients import LOG_2PI, Direction, rescaling_text
from dmgpy.syntax.distributions import EXPONENTS
from dmgpy.syntax.statements import Distribution


@dataclass(frozen=True)
class VariancePrior:
    """V / s^2 has the density (1 + 2 v / nu)^-(nu/2 + 1), where 1 / s^2 is `rate` times the precision of `direction`.

    That is F(2, nu): flat near zero, and with nu = 2 its median is 1.
    """

    rate: float
    direction: Direction | None = None
    nu: float = 2.0

    @property
    def log_constant(self) -> float:
        return math.log(self.rate)

    def with_strength(self, strength: float) -> "VariancePrior":
        return replace(self, nu=strength * self.nu)

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """At a precision of 1."""
        return rng.f(2, self.nu, size) / self.rate

    def describe(self, unit: float) -> str:
        return f"{unit / self.rate:.4g} F(2, {self.nu:g}){rescaling_text(self.direction)}"


class LogDensity(NamedTuple):
    """That of z = log q, up to a constant. With d = q - `centre` it is

    power z - rate q - inverse_rate / q - weight d^2 - tail log(1 + tail_weight d^2) - log_weight (z - centre)^2
    """

    power: float = 0.0
    rate: float = 0.0
    inverse_rate: float = 0.0
    centre: float = 0.0
    weight: float = 0.0
    tail: float = 0.0
    tail_weight: float = 0.0
    log_weight: float = 0.0


@dataclass(frozen=True)
class StatedVariance:
    """The user's `distribution`, cut off at zero, for q = V^`exponent`. V is `unit` times its standard value."""

    distribution: Distribution
    unit: float
    direction: None = None

    @property
    def exponent(self) -> float:
        return EXPONENTS[self.distribution.on or "var"]

    @property
    def _general(self) -> tuple[str, tuple[float, ...]]:
        """The family that this is a special case of, with its arguments."""
        match self.distribution.family, self.distribution.arguments:
            case "half_normal", (sd,):
                return "normal", (0.0, sd)
            case "half_t", (df, scale):
                return "student_t", (df, 0.0, scale)
            case "half_cauchy", (scale,):
                return "student_t", (1.0, 0.0, scale)
            case "cauchy", (location, scale):
                return "student_t", (1.0, location, scale)
            case "exponential", (rate,):
                return "gamma", (1.0, rate)
        return self.distribution.family, self.distribution.arguments

    @property
    def log_density(self) -> LogDensity:
        match self._general:
            case "normal", (mean, sd):
                return LogDensity(1.0, centre=mean, weight=0.5 / sd**2)
            case "student_t", (df, location, scale):
                return LogDensity(1.0, centre=location, tail=(df + 1) / 2, tail_weight=1 / (df * scale**2))
            case "gamma", (shape, rate):
                return LogDensity(shape, rate=rate)
            case "inv_gamma", (shape, scale):
                return LogDensity(-shape, inverse_rate=scale)
        mean, sd = self.distribution.arguments
        return LogDensity(centre=mean, log_weight=0.5 / sd**2)

    @property
    def _uncut(self) -> tuple[Any, float]:
        """q's distribution in SciPy, and the log of the constant that `log_density` lacks before it is cut off."""
        from scipy import stats  # slow to import, and sampling needs none of it

        match self._general:
            case "normal", (mean, sd):
                return stats.norm(mean, sd), -LOG_2PI / 2 - math.log(sd)
            case "student_t", (df, location, scale):
                return stats.t(df, location, scale), stats.t.logpdf(0, df, scale=scale)
            case "gamma", (shape, rate):
                return stats.gamma(shape, scale=1 / rate), shape * math.log(rate) - math.lgamma(shape)
            case "inv_gamma", (shape, scale):
                return stats.invgamma(shape, scale=scale), shape * math.log(scale) - math.lgamma(shape)
        mean, sd = self.distribution.arguments
        return stats.lognorm(sd, scale=np.exp(mean)), -LOG_2PI / 2 - math.log(sd)

    @property
    def log_constant(self) -> float:
        """With dz / d log V, the exponent; and the unit, as the kernel divides by V in the data's units."""
        uncut, constant = self._uncut
        return float(constant - uncut.logsf(0) + math.log(abs(self.exponent) * self.unit))

    @property
    def is_informative(self) -> bool:
        """Whether its middle half puts the standard deviation within a factor of 2."""
        least, most = np.sort(self._quantiles(np.array([0.25, 0.75])))
        return bool(most < 4 * least)

    def _quantiles(self, shares: np.ndarray) -> np.ndarray:
        """V in standard units, where these `shares` of q are greater. Vague priors reach past what floats hold."""
        uncut = self._uncut[0]
        with np.errstate(divide="ignore", over="ignore"):
            return (uncut.isf(shares * uncut.sf(0)) ** (1 / self.exponent) / self.unit).clip(1e-100, 1e100)

    def with_strength(self, strength: float) -> "StatedVariance":
        family, (*first, last) = self._general
        if family in ("gamma", "inv_gamma"):
            arguments = (*(strength * shape for shape in first), strength * last)
        else:
            arguments = (*first, last / math.sqrt(strength))
        return replace(self, distribution=replace(self.distribution, family=family, arguments=arguments))

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self._quantiles(rng.random(size))

    def describe(self, unit: float) -> str:
        quantity = {0.5: "standard deviation", 1.0: "variance", -1.0: "precision"}[self.exponent]
        return f"{replace(self.distribution, on=None)} on the {quantity}"
