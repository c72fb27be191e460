"""A model's posterior as a function of unconstrained coordinates: the arrays behind `kernels.log_density`."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from dmgpy.mixed.kernels.coordinates import Coordinates
from dmgpy.mixed.kernels.factor import factorize_each
from dmgpy.mixed.kernels.log_density import Means, Terms, Work
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.kernels.sweep import evaluate, fill_records
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.joint import Prior
from dmgpy.mixed.target import partition
from dmgpy.mixed.target.clusters import new_levels
from dmgpy.mixed.target.layout import Layout, indices, sparse_pattern
from dmgpy.mixed.target.prior_terms import error_terms, scaled_terms, stated_terms, threshold_terms
from dmgpy.mixed.target.scatter import Scatter

LEAST_VARIANCE = 1e-8
"""What stands for a variance fixed at zero, in standard units: the kernels work with V's inverse."""
IDENTITY, SINH, EXP = range(3)

Maximized = Literal["posterior", "likelihood"]


class Target:
    """log prior + the sum of the blocks' log-likelihoods, in standard units: variable i is (y - centre_i) / scale_i.

    A point holds a coordinate for each of the `ties`: coefficients as they are, or whitened as a `Regression` says; the
    log of a variance; and for a covariance the inverse sinh of its input to `factorize`. In a district with a fixed or
    tied covariance, covariances stand as they are. An intercept's coordinate is its distance from its prior mean.
    What a linear constraint makes dependent has no coordinate.

    Parameters
    ----------
    moments
        Each block's. With none, this is the prior alone.
    maximize
        What is to be maximised, if anything. There is then no Jacobian, and for the "likelihood" no prior.
    given
        Whole districts of observed variables with no parents, which the likelihood is to be conditional on. Their
        parameters have no coordinate.
    collapse
        Whether this is the sampler's density, if not maximised. Intercepts that are not tied are then integrated out,
        and each free ordinal scale adds the location and the log scale of its underlying values. Levels keep their
        intercepts, on which the E step depends.
    """

    def __init__(
        self,
        prior: Prior,
        moments: Sequence[Moments],
        maximize: Maximized | None = None,
        *,
        given: Collection[str] = (),
        collapse: bool = True,
    ) -> None:
        self.specification = specification = prior.basis.specification
        self.moments, self.maximize = moments, maximize
        self.n = sum(block.n for block in moments) or 1
        """All the blocks' rows; 1 for the prior alone."""
        self.prior = prior = prior.flat() if maximize == "likelihood" else prior
        self.layout = layout = Layout(specification, given, prior.exponents)
        self.scale = np.array([prior.units.scales[name] for name in layout.row])
        self.centre = np.array([prior.units.centres[name] for name in layout.row])
        self.unit = {parameter: prior.units.of(parameter) for parameter in layout.slot}
        self.uncentred = prior.origins.uncentred

        dependent = {label for plane in specification.planes for label in plane.dependent}
        free = [tie for tie in specification.free_ties() if tie[0] in layout.slot and tie[0].label not in dependent]
        self.direct = specification.constrained_districts
        """The variables whose covariances stand as they are."""
        self.has_levels = any(block.clusters for block in moments)
        """Whether the blocks are the levels of an E step: for cluster effects, or for missing values alone."""
        collapse = collapse and not maximize
        differing = {parameter for factor in prior.differences for parameter in factor.parameters}
        alone = specification.untied - differing if collapse and not self.has_levels else set()
        self.collapsed = [first for first, *_ in free if first.kind == "intercept" and first in alone]
        self.ordinal = specification.threshold_order.free_scales if collapse else []
        kept = [tie for tie in free if tie[0].kind != "intercept" or tie[0] not in alone]
        part, of_scales = self._partition(kept)
        self.ties = sorted(kept, key=lambda tie: (self._transform(tie[0]), part[tie[0]]))
        self.leaders = {tie[0]: k for k, tie in enumerate(self.ties, len(self.ordinal))}
        """The first parameter of each tie, with its coordinate."""
        self.parts = partition.positions([*of_scales, *(part[tie[0]] for tie in self.ties), *of_scales])
        """The coordinates in each diagonal part of the sampler's metric."""
        self.has_border = partition.BORDER in (*part.values(), *of_scales)
        """Whether the first part is one that the others depend on."""
        self.size = len(self.ties) + 2 * len(self.ordinal)
        self.coordinates = self._coordinates()
        self._scatter = Scatter(layout, moments, self.scale)
        self.terms = self._terms()

    def new_work(self) -> Work:
        """Buffers for one thread, which hold the sample's moments."""
        layout, n_entries = self.layout, len(self.layout.pattern.column)
        scatter, average = self._scatter.new_panel(), layout.new_panel([1] * len(self.moments), 1)
        for block, observed in zip(self.moments, layout.observed, strict=False):
            average.z[observed, 0] = (block.mean - self.centre[observed]) / self.scale[observed]
        n_slots, n_looped = len(self.coordinates.base), max(map(len, layout.loops), default=0)
        n_cuts = max(len(self.terms.thresholds.precision), len(self.terms.thresholds.weights))
        n_scaled = len(layout.order) if self.ordinal else 0
        return Work(
            scatter,
            self._scatter.new_indicators(),
            average,
            offsets=np.zeros(n_scaled),
            shape=padded(n_scaled, scatter.z.shape[1]),
            cuts=np.zeros((3, n_cuts)),
            transformed=np.zeros((3, int(self.terms.scaled.sums.total.max(initial=self.size)) + 1)),
            slots=np.zeros(n_slots),
            slopes=np.zeros(n_slots),
            factor=np.zeros(n_entries),
            entries=np.zeros((4, n_entries)),
            vectors=np.zeros((3, len(layout.order))),
            scales=np.zeros((2, len(self.prior.directions) + 1)),
            prior_white=padded(*self.terms.errors.root.shape),
            prior_weighted=padded(*self.terms.errors.root.shape),
            noise=np.zeros((len(layout.order), 2)),
            loop=np.zeros((2, n_looped, n_looped)),
            levels=new_levels(self.moments, layout, self.centre, self.scale, self.stretched),
        )

    def evaluate(self, work: Work, points: np.ndarray, with_mean: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The log density, up to a constant, and its gradient at each row of `points`."""
        values, gradients = np.empty(len(points)), np.zeros((len(points), self.size))
        evaluate(self.terms, work, np.ascontiguousarray(points), values, gradients, with_mean)
        return values, gradients

    def records(self, work: Work, points: np.ndarray) -> np.ndarray:
        """Each point's slots as `Readout` takes them, or NaN where V is not positive definite.

        A collapsed intercept is at its prior mean.
        """
        records = np.full((len(points), self.layout.n_slots), math.nan)
        fill_records(self.terms, work, np.ascontiguousarray(points[:, : self.size]), records)
        return records

    def points(self, records: np.ndarray) -> np.ndarray:
        """The inverse of `records`, for a target with no ordinal coordinates."""
        layout, means, arrows = self.layout, self.terms.means, self.layout.arrows
        slots = records[:, : layout.n_slots].copy()
        intercepts, entries = slots[:, layout.first_intercept : layout.first_entry], slots[:, layout.first_entry :]
        intercepts += means.uncentred * means.centre[: len(layout.order)]
        np.subtract.at(intercepts.T, arrows.child, (slots[:, : len(arrows.child)] * self.centring).T)
        diagonals = layout.pattern.start[1:].astype(int) - 1
        transformed = np.setdiff1d(np.flatnonzero(self.coordinates.is_factor_entry), diagonals)
        if entries[:, transformed].any():
            factors = entries.copy()
            factors[:, diagonals] = factors[:, diagonals].clip(LEAST_VARIANCE**2)
            factorize_each(layout.pattern, factors, means.no_factor_entries, np.zeros(len(layout.order)))
            pivots = factors[:, diagonals[np.searchsorted(diagonals, transformed)]]
            entries[:, transformed] = factors[:, transformed] / pivots
        points = (slots - self.coordinates.base)[:, [layout.slot[first] for first in self.leaders]]
        self.whiten_regressions(points)
        for transform, inverse in {SINH: np.arcsinh, EXP: np.log}.items():
            points[:, self.transforms == transform] = inverse(points[:, self.transforms == transform])
        return points

    def whiten_regressions(self, points: np.ndarray) -> None:
        """In place: from coefficients, less their centres, to their coordinates."""
        for regression in self.prior.regressions:
            at = [self.leaders[parameter] for parameter in regression.parameters]
            points[:, at] = points[:, at] @ np.linalg.inv(regression.root).T

    @cached_property
    def stretched(self) -> list[list[str]]:
        """For each `ordinal` scale, the variables that it multiplies: its columns and any cluster effects of those."""
        effects = dict(self.specification.decomposed)
        return [[*names, *(effects[name] for name in names if name in effects)] for names in self.ordinal]

    @cached_property
    def n_seen(self) -> dict[str, float]:
        """For each variable, its block's rows; but for a column whose missing values one level integrates out, those
        that show it."""
        seen = dict(zip(self.layout.order, self.terms.n.tolist(), strict=True))
        if self.has_levels and not self.specification.has_levels:
            for block, sample in zip(self.specification.blocks, self.moments, strict=True):
                seen |= dict(zip(block.observed, sample.counts.clip(1).tolist(), strict=True))
        return seen

    @cached_property
    def transforms(self) -> np.ndarray:
        """For each coordinate: IDENTITY, SINH or EXP."""
        bounds = [self.coordinates.first_sinh, self.coordinates.first_positive]
        return np.searchsorted(bounds, np.arange(self.size), side="right")

    @cached_property
    def centring(self) -> np.ndarray:
        """How each coefficient moves its child's centred intercept: not at all, unless that is given uncentred."""
        means, arrows = self.terms.means, self.layout.arrows
        return means.uncentred[arrows.child] * means.centre[arrows.parent]

    @cached_property
    def owners(self) -> np.ndarray:
        """For each coordinate, the number of the one block whose parameters it moves, or -1 if there are several."""
        return partition.owning_blocks(self.specification, [*self._scales, *self.ties, *self._scales])

    @property
    def _scales(self) -> list[list[Parameter]]:
        """Each ordinal scale as a tie, of its variables' variances."""
        return [list(map(self.specification.variance, names)) for names in self.ordinal]

    def _partition(self, ties: list[list[Parameter]]) -> tuple[dict[Parameter, int], list[int]]:
        """The part of the metric for each tie, by its first parameter; and for each ordinal scale.

        A covariance goes with its column of V's factor: those are nearly independent, and the rows are not.
        """
        coordinates = [*ties, *self._scales, *self._scales]
        equations = [
            min(first.source, first.target, key=self.layout.row.__getitem__)
            if first.kind == "covariance"
            else first.target
            for first, *_ in coordinates
        ]
        owners = partition.owning_blocks(self.specification, coordinates)
        numbers = partition.partition_coordinates(self.specification, equations, owners)
        return {tie[0]: k for tie, k in zip(ties, numbers, strict=False)}, numbers[len(ties) + len(self.ordinal) :]

    def _transform(self, parameter: Parameter) -> int:
        if parameter.kind == "covariance" and parameter.source not in self.direct:
            return SINH
        return EXP if parameter.kind == "variance" else IDENTITY

    def _linear_map(self) -> Iterable[tuple[list[Parameter], float, dict[int, float]]]:
        """Each free tie, in the data's units: an offset, and the weights of some coordinates unless it is collapsed."""
        rows: dict[Parameter, tuple[list[Parameter], float, dict[int, float]]] = {
            first: ([first], self.prior.gaussians[first].mean, {}) for first in self.collapsed
        }
        for tie, (first, k) in zip(self.ties, self.leaders.items(), strict=True):
            gaussian = self.prior.gaussians.get(first) if first.kind == "intercept" else None
            rows[first] = (tie, gaussian.mean if gaussian else 0.0, {k: self.unit[first]})
        for regression in self.prior.regressions:
            coordinates = [self.leaders[parameter] for parameter in regression.parameters]
            for first, centre, root in zip(regression.parameters, regression.centre, regression.root, strict=True):
                unit = self.unit[first]
                rows[first] = (rows[first][0], unit * centre, dict(zip(coordinates, unit * root, strict=True)))
        for plane, ties in self.specification.constrained_ties():
            _, offsets, terms = zip(*(rows[tie[0]] for tie in ties[: len(plane.free)]), strict=True)
            coordinates = sorted({k for weights in terms for k in weights})
            matrix = plane.basis @ [[weights.get(k, 0.0) for k in coordinates] for weights in terms]
            for tie, offset, weights in zip(ties, plane.offset + plane.basis @ offsets, matrix, strict=True):
                rows[tie[0]] = (tie, offset, dict(zip(coordinates, weights, strict=True)))
        return rows.values()

    def _coordinates(self) -> Coordinates:
        layout, n_ordinal = self.layout, len(self.ordinal)
        base, is_factor_entry = np.zeros(layout.n_slots + 2 * n_ordinal), np.zeros(layout.n_slots, dtype=bool)
        for parameter, slot in layout.slot.items():
            is_factor_entry[slot] = parameter.source not in self.direct
            if parameter.kind == "variance" and parameter.value == 0:
                base[slot] = LEAST_VARIANCE
            elif parameter.value is not None:
                base[slot] = parameter.value / self.unit[parameter]
        weights = []
        for tie, offset, terms in self._linear_map():
            for parameter in tie:
                slot, unit = layout.slot[parameter], self.unit[parameter]
                base[slot] = offset / unit
                weights += [(slot, coordinate, weight / unit) for coordinate, weight in terms.items()]
        for k in range(n_ordinal):
            location = layout.n_slots + 2 * k
            weights += [(location, k, 1.0), (location + 1, self.size - n_ordinal + k, 1.0)]
        slots, sources, factors = np.array(weights).reshape(-1, 3).T.copy()
        bounds = n_ordinal + np.searchsorted([self._transform(first) for first in self.leaders], [SINH, EXP])
        return Coordinates(
            base,
            indices(slots),
            indices(sources),
            factors,
            is_factor_entry[layout.first_entry :],
            times=indices([self.size] * self.size),
            over_root=indices([self.size] * self.size),
            ramp=np.zeros(self.size),
            first_sinh=int(bounds[0]),
            first_positive=int(bounds[1]),
            jacobian=0.0 if self.maximize else 1.0,
        )

    def _terms(self) -> Terms:
        layout, errors = self.layout, error_terms(self.prior, self.layout, self.leaders, not self.maximize)
        n = np.ones(len(layout.order))
        if self.moments:
            n *= np.repeat([block.total_weight for block in self.moments], np.diff(layout.block_bounds))
        for i, name in enumerate(layout.order):
            if name not in self.direct and not self.maximize:  # `factorize` has the Jacobian prod C_ii^(deg + 2) / V_ii
                errors.pivot_power[i] += len(self.specification.graph.bidirected[name]) + 2
                errors.variance_power[i] -= 1
        variance = np.zeros(len(layout.order))
        for intercept in self.collapsed:
            variance[layout.row[intercept.target]] = (
                self.prior.gaussians[intercept].variance / self.unit[intercept] ** 2
            )
        means = Means(
            variance,
            uncentred=np.array([name in self.uncentred for name in layout.order], dtype=float),
            centre=self.centre / self.scale,
            root_share=np.repeat(n**-0.5, np.diff(layout.pattern.start)),
            no_factor_entries=np.zeros(len(layout.pattern.column), dtype=bool),
            any_free=bool(self.collapsed),
        )
        loops, looped = sparse_pattern(layout.loops if self.moments else []), np.full(len(layout.row), -1)
        looped[loops.column] = np.arange(len(loops.column))
        ordinal = np.full(len(layout.row), -1)
        for k, names in enumerate([] if self.has_levels else self.ordinal):  # `kernels.levels` moves theirs
            ordinal[[layout.row[name] for name in names]] = k
        n_values = [n[[layout.row[name] for name in names]].sum() for names in self.ordinal]
        return Terms(
            n,
            layout.arrows,
            self._scatter.arrows,
            layout.pattern,
            self.coordinates,
            scaled_terms(self.prior, layout, self.leaders, self.coordinates, not self.maximize),
            errors,
            stated_terms(self.prior, layout, not self.maximize),
            means,
            ordinal,
            thresholds=threshold_terms(self.prior.thresholds, self.ordinal, n_values),
            loops=loops,
            looped=looped,
        )
