"""The priors of coefficients and intercepts: Gaussians, alone or jointly, and uniform directions for loadings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dmgpy.errors import listing
from dmgpy.mixed.model.constraints import Plane
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.units import Units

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

    def log_constant(self, unit: float) -> float:
        """Of the density in standard units."""
        return -(LOG_2PI + math.log(self.variance / unit**2)) / 2

    def with_strength(self, strength: float) -> "Gaussian":
        return replace(self, variance=self.variance / strength)

    def draw(self, precisions: Precisions, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.mean, np.sqrt(self.variance * precisions[self.parent] / precisions[self.child]), size)

    def describe(self) -> str:
        where = " on the centred data" if self.centred else ""
        return f"N({self.mean:.10g}, {self.variance:.4g}){where}{rescaling_text(self.child, self.parent)}"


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
        root, mean = self.root[k], round(self.centre[k], 12) * unit
        text = f"N({mean:z.4g}, {self.variance * (root @ root) * unit**2:.4g}){rescaling_text(self.child)}"
        others = [other.name for other in self.parameters if other is not parameter]
        return f"{text}, jointly with {listing(others)}" if others else text


def rescaling_text(*directions: Direction | None) -> str:
    """The end of a description, which names the latents whose loadings set a prior's scale."""
    names = [direction.variables[0] for direction in directions if direction and len(direction.weights) > 1]
    return f", rescaled with {' and '.join(dict.fromkeys(names))}" if names else ""
