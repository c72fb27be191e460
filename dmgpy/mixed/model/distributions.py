"""The factors that a prior is a product of. Each draws and describes itself, and knows its normalising constant.

`target.prior_terms` lowers them to the kernel, which evaluates their densities. Those whose numbers users state
are in the data's units, and the others in standard units. docs/priors.md says which parameters get which.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dmgpy.errors import listing
from dmgpy.mixed.model.constraints import Plane
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.units import Units
from dmgpy.syntax.distributions import EXPONENTS
from dmgpy.syntax.statements import Distribution

LOG_2PI = math.log(2 * math.pi)

Values = dict[Parameter, np.ndarray]
"""Draws of the first parameter of each tie, in standard units."""


@dataclass(frozen=True, eq=False)
class Direction:
    """A uniform direction for some coefficients, whose length sets the scale of `variables` in the other priors.

    The vector l has the entries sqrt(weight_k P_k) t_k. Here t_k is the coordinate of `parameters[k]`, or 1 for None,
    which stands for the fixed coefficients; and P_k is the precision of `children[k]`, or 1. The density is |l|^-d in
    d entries: multivariate Cauchy if one is fixed. The `variables` have the precision P = 1 / scale^2 = |l|^(2 sign).

    With no fixed entry, the length follows from the `anchor`: the prior of a variance that is fixed instead.
    """

    variables: list[str]
    parameters: list[Parameter | None]
    weights: list[float]
    children: list["Direction | None"]
    sign: int = 1
    anchor: Parameter | None = None

    @property
    def log_constant(self) -> float:
        size = len(self.weights)
        return math.lgamma(size / 2) + (float(np.log(self.weights).sum()) - size * math.log(math.pi)) / 2

    def draw(
        self, values: Values, precisions: "Precisions", anchored: np.ndarray, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Add the coordinates to `values`, and return the precision. `anchored` is that, if there is an anchor."""
        units = [np.sqrt(weight * precisions[child]) for weight, child in zip(self.weights, self.children, strict=True)]
        entries = rng.standard_normal((len(units), size))
        if self.anchor:
            entries *= np.sqrt(anchored / (entries**2).sum(axis=0))
        else:
            fixed = self.parameters.index(None)
            entries *= units[fixed] / entries[fixed]
        values |= {p: entry / unit for p, entry, unit in zip(self.parameters, entries, units, strict=True) if p}
        return (entries**2).sum(axis=0) ** self.sign

    def describe(self) -> str:
        what = "loadings" if self.sign > 0 else "feedback coefficients"
        return f"uniform direction, with the other {what} of {', '.join(self.variables)}"


Precisions = Mapping[Direction | None, np.ndarray | float]
"""Each direction's P by draw; and 1 for None."""


@dataclass(frozen=True)
class Gaussian:
    """The prior of a tie of coefficients or intercepts, in the data's units. If `centred`, it is for the intercept of
    the centred variables. The variance is multiplied by the precision of `parent`, and divided by that of `child`."""

    mean: float
    variance: float
    centred: bool = False
    child: Direction | None = None
    parent: Direction | None = None

    def with_strength(self, strength: float) -> "Gaussian":
        return replace(self, variance=self.variance / strength)

    def draw(self, precisions: Precisions, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.mean, np.sqrt(self.variance * precisions[self.parent] / precisions[self.child]), size)

    def describe(self) -> str:
        where = " on the centred data" if self.centred else ""
        return f"N({self.mean:.10g}, {self.variance:.4g}){where}{_rescaled(self.child, self.parent)}"


@dataclass(frozen=True, eq=False)
class Regression:
    """Coefficients on observed parents, as `centre` + `root` t, where root^-2 is the parents' covariance R.

    The coordinates t are independent N(0, `variance` / the precision of `child`): Zellner's prior, N(0, g s^2 R^-1).
    With an infinite `variance` this gives only the coordinates, and a `Direction` their prior. The free parameters of
    a linear constraint have this form too.
    """

    parameters: list[Parameter]
    centre: np.ndarray
    root: np.ndarray
    variance: float
    child: Direction | None = None

    @classmethod
    def on_plane(cls, plane: Plane, leaders: list[Parameter], priors: list[Gaussian], units: Units) -> "Regression":
        """Independent Gaussian priors for the plane's labels, given its constraints."""
        means, variances = np.array([(prior.mean, prior.variance) for prior in priors]).T
        centre, root, _ = plane.nearest(means, np.sqrt(variances))
        free = leaders[: len(plane.free)]
        unit = np.array([units.of(parameter) for parameter in free])
        return cls(free, centre / unit, root / unit[:, None], 1.0)

    @property
    def log_constant(self) -> float:
        return -len(self.parameters) * (LOG_2PI + math.log(self.variance)) / 2 if self.variance < math.inf else 0.0

    def with_strength(self, strength: float) -> "Regression":
        return replace(self, variance=self.variance / strength)

    def draw(self, values: Values, precisions: Precisions, size: int, rng: np.random.Generator) -> None:
        """Add the coefficients to `values`, which has the coordinates already if a direction drew them."""
        if self.variance < math.inf:
            t = rng.standard_normal((len(self.parameters), size)) * np.sqrt(self.variance / precisions[self.child])
        else:
            t = np.array([values[parameter] for parameter in self.parameters])
        values |= dict(zip(self.parameters, self.centre[:, None] + self.root @ t, strict=True))

    def describe(self, parameter: Parameter, unit: float) -> str:
        k = self.parameters.index(parameter)
        root, mean = self.root[k], round(self.centre[k], 12) * unit + 0.0
        text = f"N({mean:.4g}, {self.variance * (root @ root) * unit**2:.4g}){_rescaled(self.child)}"
        return (
            text
            if len(root) == 1
            else f"{text}, jointly with {listing(p.name for p in self.parameters if p is not parameter)}"
        )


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
        return f"{unit / self.rate:.4g} F(2, {self.nu:g}){_rescaled(self.direction)}"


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


@dataclass(frozen=True)
class StatedCorrelation:
    """The density (1 + r)^(a - 1) (1 - r)^(b - 1) exp(-precision (r - mean)^2 / 2): a beta or a normal on (-1, 1).

    Each of `n_tied` equal covariances has that root of it.
    """

    a: float = 1.0
    b: float = 1.0
    mean: float = 0.0
    precision: float = 0.0
    n_tied: int = 1

    @classmethod
    def of(cls, distribution: Distribution, n_tied: int) -> "StatedCorrelation":
        first, second = distribution.arguments
        if distribution.family == "beta":
            return cls(first, second, n_tied=n_tied)
        return cls(mean=first, precision=second**-2, n_tied=n_tied)

    @property
    def is_symmetric(self) -> bool:
        return self.a == self.b and self.mean == 0

    @property
    def is_informative(self) -> bool:
        """Whether its standard deviation is under about a third."""
        return self.a + self.b > 8 or self.precision > 9

    @property
    def log_integral(self) -> float:
        if not self.precision:
            a, b = self.a, self.b
            return (a + b - 1) * math.log(2) + math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
        root = math.sqrt(self.precision / 2)
        mass = (math.erf(root * (1 - self.mean)) + math.erf(root * (1 + self.mean))) / 2
        return (LOG_2PI - math.log(self.precision)) / 2 + math.log(mass)

    def with_strength(self, strength: float) -> "StatedCorrelation":
        a, b = _sharpened(self.a, strength), _sharpened(self.b, strength)
        return replace(self, a=a, b=b, precision=strength * self.precision)

    def describe(self) -> str:
        if self.precision:
            return f"normal({self.mean:g}, {self.precision**-0.5:g}) on the correlation"
        return f"beta({self.a:g}, {self.b:g}) on (1 + the correlation) / 2"


def _sharpened(shape: float, strength: float) -> float:
    """The shape of x^(shape - 1) to the power `strength`. One under 1 stays, since its power may have no integral."""
    return 1 + strength * (shape - 1) if shape > 1 else shape


@dataclass(frozen=True, eq=False)
class UniformCorrelations:
    """The correlations of a district's errors are uniform where they are positive definite, and independent of the
    variances, which each have a `VariancePrior`. In the covariances, the density is prod V_ii^(-deg_i / 2)."""

    vertices: list[str]
    degrees: np.ndarray

    @property
    def given_scales(self) -> list[str]:
        return []

    @property
    def has_formula(self) -> bool:
        return bool((self.degrees == len(self.vertices) - 1).all())

    @property
    def log_volume(self) -> float:
        """That of all correlation matrices of this size: prod_k B(1/2, (k + 1) / 2)^k (Joe, 2006)."""
        return _log_lkj_volume(len(self.vertices), 1.0)

    def with_strength(self, strength: float) -> "UniformCorrelations":
        return self

    def describe(self, parameter: Parameter, unit: float) -> str:
        return "uniform correlation"


@dataclass(frozen=True, eq=False)
class StatedCorrelations(UniformCorrelations):
    """The uniform density of the correlations R, times that of each of the `pairs` and LKJ's det(R)^(`eta` - 1)."""

    pairs: dict[Parameter, StatedCorrelation]
    eta: float = 1.0

    @property
    def has_formula(self) -> bool:
        return super().has_formula and (not self.pairs or len(self.vertices) == 2)

    @property
    def log_volume(self) -> float:
        """LKJ's is prod_k B(1/2, eta + (k - 1) / 2)^k. Two variables have either that prior or one for their pair."""
        if self.pairs:
            return sum(pair.log_integral for pair in self.pairs.values())
        return _log_lkj_volume(len(self.vertices), self.eta)

    def with_strength(self, strength: float) -> "StatedCorrelations":
        pairs = {parameter: pair.with_strength(strength) for parameter, pair in self.pairs.items()}
        return replace(self, pairs=pairs, eta=_sharpened(self.eta, strength))

    def describe(self, parameter: Parameter, unit: float) -> str:
        parts = [self.pairs[parameter].describe()] if parameter in self.pairs else []
        if self.eta != 1:
            parts.append(f"lkj({self.eta:g}) on the correlation matrix")
        return ", times ".join(parts) or super().describe(parameter, unit)


def _log_lkj_volume(size: int, eta: float) -> float:
    return sum(k * (math.lgamma(0.5) + math.lgamma(eta + (k - 1) / 2) - math.lgamma(eta + k / 2)) for k in range(size))


@dataclass(frozen=True, eq=False)
class InverseWishart:
    """A district's V has the density prod D_i^(-a_i / 2) exp(-tr(V^-1 U) / 2), over a normaliser (Khare and Rajaratnam,
    2011). D_i is the variance of i given the vertices before it, in order of rising a. With equal a_i it is GIW(a, U).

    `degrees` counts each vertex's spouses. Where U_ii is NaN it has the prior Exponential(mean `u_mean` s_i^2), after
    Huang and Wand (2013).
    """

    vertices: list[str]
    degrees: np.ndarray
    a: np.ndarray
    u: np.ndarray
    has_formula = True

    @property
    def nu(self) -> np.ndarray:
        return self.a - 2 - self.degrees

    @property
    def u_mean(self) -> np.ndarray:
        """2 nu_i / (deg_i + 2). By default that is 2, and a variance in a clique has the prior of one with no spouse.
        A mean of nu_i would swell the variances of a clique of 15 by a quarter, in 40 rows."""
        return 2 * self.nu / (self.degrees + 2)

    @property
    def given_scales(self) -> list[str]:
        """The vertices whose U_ii is a number."""
        return [name for name, u in zip(self.vertices, self.u.diagonal(), strict=True) if u > 0]

    def standard_u(self, scales: Mapping[str, float]) -> np.ndarray:
        unit = np.array([scales[name] for name in self.vertices])
        return self.u / unit / unit[:, None]

    def with_strength(self, strength: float) -> "InverseWishart":
        """The least excess of a_i over 2 deg_i + 2, where the prior turns improper, is multiplied by `strength`. U_ii
        changes in step with nu_i."""
        a = self.a + (strength - 1) * (self.a - 2 * self.degrees - 2).min()
        growth = np.sqrt((a - 2 - self.degrees) / self.nu)
        return replace(self, a=a, u=self.u * growth * growth[:, None])

    def describe(self, parameter: Parameter, unit: float) -> str:
        i, j = self.vertices.index(parameter.source), self.vertices.index(parameter.target)
        exponents = " and ".join(dict.fromkeys(f"{a:g}" for a in self.a[[i, j]]))
        if np.isnan(self.u[i, j]):
            return f"GIW(a = {exponents}), U ~ Exponential(mean {self.u_mean[i] * unit:.4g})"
        return f"GIW(a = {exponents}), U = {self.u[i, j]:.6g}"


DistrictPrior = UniformCorrelations | InverseWishart


def _rescaled(*directions: Direction | None) -> str:
    names = [direction.variables[0] for direction in directions if direction and len(direction.weights) > 1]
    return f", rescaled with {' and '.join(dict.fromkeys(names))}" if names else ""
