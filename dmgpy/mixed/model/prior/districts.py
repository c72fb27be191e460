"""The priors of a district's errors: on their correlations, or an inverse Wishart on their covariance matrix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.syntax.statements import Distribution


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
