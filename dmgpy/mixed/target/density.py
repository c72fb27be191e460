"""A model's posterior as a function of unconstrained coordinates: the arrays behind `kernels.density`."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from dmgpy.mixed.kernels.coordinates import Coordinates
from dmgpy.mixed.kernels.gaussian import new_block
from dmgpy.mixed.kernels.log_density import Errors, Means, Terms, Work
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.kernels.sweep import evaluate
from dmgpy.mixed.model.moments import Moments, joined
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.priors import Prior, uncentred
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.target import partition
from dmgpy.mixed.target.layout import Layout, indices
from dmgpy.mixed.target.scatter import Scatter

LEAST_VARIANCE = 1e-8
"""What stands for a variance fixed at zero, in units of the variable's own: the kernels work with V's inverse."""


class Target:
    """The posterior in standard units, where variable i is (y - centre_i) / scale_i.

    A point holds a coordinate for each tie of equal parameters in `ties`: coefficients as they are, the log of a
    variance, and for a covariance the inverse sinh of its input to `factorize`. In a district with a fixed or tied
    covariance, covariances stand as they are. Intercepts have no coordinate unless tied. Each ordinal variable adds
    its location and log scale.

    To maximise the "posterior" or the "likelihood" alone, every intercept has a coordinate and there is no Jacobian.
    """

    def __init__(
        self,
        specification: Specification,
        prior: Prior,
        moments: Sequence[Moments],
        maximize: Literal["posterior", "likelihood"] | None = None,
    ) -> None:
        self.maximize = maximize
        self.moments, sample = moments, joined(moments)
        self.specification, self.prior, self.sample = specification, prior, sample
        self.layout = layout = Layout(specification)
        self.scale = np.array([prior.scales[name] for name in layout.order])
        self.centre = np.array([prior.centres[name] for name in layout.order])
        self.unit = {parameter: self._unit(parameter) for parameter in layout.slot}

        free = [tie for tie in specification.free_ties() if tie[0].kind != "threshold"]
        alone = {tie[0] for tie in free if len(tie) == 1}
        held = {p.source for p in specification.of_kind("covariance") if p not in alone}
        self.direct = {name for district in layout.districts if held.intersection(district) for name in district}
        self.collapsed = [p for p in specification.of_kind("intercept") if p in alone and not maximize]
        self.uncentred = uncentred(specification, prior)
        moved = [tie for tie in free if maximize or len(tie) > 1 or tie[0].kind != "intercept"]
        block = partition.variable_blocks(specification, self._owners(moved), partition.MOST_DENSE)
        self.ties = sorted(moved, key=lambda tie: (self._transform(tie[0]), block[tie[0].target]))
        self.blocks = partition.positions(block, self._owners(self.ties))
        """The coordinates in each block of the sampler's metric."""

        self._scatter = Scatter(layout, sample, self.scale)
        ordinal = indices([layout.row[name] for name in specification.ordinal])
        self.terms = Terms(
            float(sample.n),
            layout.arrows,
            self._scatter.arrows,
            layout.pattern,
            self._coordinates(),
            self._errors(),
            self._means(),
            ordinal,
            layout.loops,
            layout.looped,
        )
        self.size = len(self.terms.coordinates.mean)

    def new_work(self) -> Work:
        """Buffers for one chain, which hold the sample's moments."""
        layout, n_ordinal = self.layout, len(self.terms.ordinal)
        m, q, n_entries = len(layout.order), len(layout.arrows.latent), len(layout.pattern.column)
        scatter, average, observed = self._scatter.new_block(), new_block([0, m], q, 1), layout.observed
        average.z[observed, 0] = (self.sample.mean - self.centre[observed]) / self.scale[observed]
        n_slots, n_looped = layout.n_slots + 2 * n_ordinal, np.diff(layout.loops.start).max(initial=0)
        return Work(
            scatter,
            average,
            shape=padded(n_ordinal, scatter.z.shape[1]),
            cuts=np.array([[len(levels) - 1.0, 0, 0] for levels in self.specification.ordinal.values()]).reshape(-1, 3),
            transformed=np.zeros((3, self.size + 1)),
            slots=np.zeros(n_slots),
            slopes=np.zeros(n_slots),
            factor=np.zeros(n_entries),
            entries=np.zeros((4, n_entries)),
            vectors=np.zeros((3, m)),
            prior_white=padded(*self.terms.errors.root.shape),
            prior_weighted=padded(*self.terms.errors.root.shape),
            loop=np.zeros((2, n_looped, n_looped)),
        )

    def evaluate(self, work: Work, points: np.ndarray, pull: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The log density, up to a constant, and its gradient at each row of `points`."""
        values, gradients = np.empty(len(points)), np.zeros((len(points), self.size))
        evaluate(self.terms, work, np.ascontiguousarray(points), values, gradients, pull)
        return values, gradients

    def _owners(self, ties: list[list[Parameter]]) -> list[str]:
        """The variable in whose equation each coordinate stands."""
        return [*self.specification.ordinal, *(tie[0].target for tie in ties), *self.specification.ordinal]

    def _unit(self, parameter: Parameter) -> float:
        """What a parameter in standard units is multiplied by, to be in the data's."""
        own, other = self.prior.scales[parameter.target], self.prior.scales.get(parameter.source, 1.0)
        return {"intercept": own, "coefficient": own / other}.get(parameter.kind, own * other)

    def _transform(self, parameter: Parameter) -> int:
        """0 for the identity, 1 for sinh and 2 for exp."""
        return {"variance": 2, "covariance": int(parameter.source not in self.direct)}.get(parameter.kind, 0)

    def _coordinates(self) -> Coordinates:
        layout, n_ordinal = self.layout, len(self.specification.ordinal)
        size, n_slots = len(self.ties) + 2 * n_ordinal, layout.n_slots + 2 * n_ordinal
        coordinate, base, weight = np.full(n_slots, size, dtype=np.uint32), np.zeros(n_slots), np.zeros(n_slots)
        mean, precision, given = np.zeros(size), np.zeros(size), np.zeros(n_slots, dtype=bool)
        for parameter, slot in layout.slot.items():
            gaussian = self.prior.gaussians.get(parameter)
            given[slot] = parameter.source not in self.direct
            if parameter.kind == "intercept" and gaussian:
                base[slot] = gaussian.mean / self.unit[parameter]
            elif parameter.value is not None:
                value = parameter.value / self.unit[parameter]
                base[slot] = value or (LEAST_VARIANCE if parameter.kind == "variance" else 0.0)
        for k, tie in enumerate(self.ties, n_ordinal):
            unit = self.unit[tie[0]]
            for parameter in tie:
                coordinate[layout.slot[parameter]], weight[layout.slot[parameter]] = k, unit / self.unit[parameter]
            if gaussian := self.prior.gaussians.get(tie[0]):
                mean[k] = gaussian.mean / unit - base[layout.slot[tie[0]]]
                precision[k] = 0.0 if self.maximize == "likelihood" else unit**2 / gaussian.variance
        coordinate[layout.n_slots :: 2], coordinate[layout.n_slots + 1 :: 2] = (
            range(n_ordinal),
            range(size)[size - n_ordinal :],
        )
        weight[layout.n_slots :] = 1.0
        first_sinh, first_positive = n_ordinal + np.searchsorted([self._transform(g[0]) for g in self.ties], [1, 2])
        given = given[layout.first_entry : layout.n_slots]
        bounds = int(first_sinh), int(first_positive)
        plain = indices([size] * size), indices([size] * size), np.zeros(size)
        return Coordinates(coordinate, base, weight, given, mean, precision, *plain, *bounds, float(not self.maximize))

    def _errors(self) -> Errors:
        """The likelihood's |V|^(-(n - 1)/2), the prior of V, and `factorize`'s Jacobian prod C_ii^(deg + 2) / V_ii.

        Under the default prior, u_i integrates out to (Omega_ii / 2 + 1 / nu)^-(nu/2 + 1). Where V_ii is fixed or
        tied to an earlier one, V_ii integrates out as well, to V_ii (Omega_ii / 2)^(-nu/2).
        """
        specification, layout = self.specification, self.layout
        m = len(layout.order)
        pivot_power, variance_power, power, rate = np.full(m, 1.0 - self.sample.n), *np.zeros((3, m))
        first, last, widths = *indices(np.zeros((2, m))), layout.triangle_widths
        root = padded(m, max(map(len, layout.districts)))
        if self.maximize == "likelihood":
            return Errors(pivot_power, variance_power, power, rate, root, widths, first, last)
        leaders = {tie[0] for tie in self.ties}
        for district, names in zip(self.prior.districts, layout.districts, strict=True):
            rows = slice(layout.row[names[0]], layout.row[names[-1]] + 1)
            first[rows], last[rows] = rows.start, rows.stop
            position = {name: k for k, name in enumerate(district.vertices)}
            u = district.u[np.ix_(*[[position[name] for name in names]] * 2)] / np.outer(
                self.scale[rows], self.scale[rows]
            )
            for k, name in enumerate(names):
                i, degree = rows.start + k, len(specification.graph.bidirected[name])
                nu, variance = district.a - 2 - degree, specification.variance(name)
                pivot_power[i] -= district.a
                if name not in self.direct and not self.maximize:
                    pivot_power[i] += degree + 2
                    variance_power[i] -= 1
                if math.isnan(u[k, k]) and variance in leaders:
                    power[i], rate[i] = nu / 2 + 1, 1 / nu
                elif math.isnan(u[k, k]) or variance.value == 0:
                    power[i], u[k, k] = nu / 2, math.nan
                    variance_power[i] += 1
            root[rows, : len(names)] = np.linalg.cholesky(np.nan_to_num(u, nan=1.0))
        return Errors(pivot_power, variance_power, power, rate, root, widths, first, last)

    def _means(self) -> Means:
        layout = self.layout
        variance = np.zeros(len(layout.order))
        for parameter in self.collapsed:
            variance[layout.row[parameter.target]] = (
                self.prior.gaussians[parameter].variance / self.unit[parameter] ** 2
            )
        given = np.array([name in self.uncentred for name in layout.order], dtype=float)
        return Means(
            variance,
            given,
            self.centre / self.scale,
            np.zeros(len(layout.pattern.column), dtype=bool),
            bool(variance.any()),
        )
