"""The true values of a model's parameters, in a population that may be written with other markers or other edges."""

from dataclasses import dataclass

import numpy as np

from dmgpy.errors import listing
from dmgpy.mixed.model.constraints import least_values
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.standardized import standardize
from dmgpy.mixed.model.units import children_first, scale_anchors
from dmgpy.mixed.power.population import Population


@dataclass(frozen=True)
class Truth:
    """`raw` and `standardized` follow the model's columns. They are NaN for a variable that the population lacks.

    `violations` names what the model leaves out, fixes or ties against the population.
    """

    raw: np.ndarray
    standardized: np.ndarray
    violations: list[str]


def true_values(model: Specification, population: Population) -> Truth:
    """Parameters are matched by name, and an edge that the population lacks is 0. Each latent or ordinal variable Y
    then becomes c Y + d, with the c and d that give the model's fixed parameters their values."""
    source = population.specification
    values = np.array([_value(parameter, population) for parameter in model.parameters])
    absent = [name for name, factors in model.products.items() if source.graph.index.keys() >= set(factors)]
    absent = [name for name in absent if name not in source.graph.index]  # such a product has no effect
    values[[p.source in absent or p.target in absent for p in model.parameters]] = 0.0
    exact = model.with_exact_ties() if model.approximate_ties else model  # a wiggle gives the latents the same units
    scales = _scales(exact, values)
    for k, parameter in enumerate(model.parameters):
        target, parent = scales[parameter.target], scales.get(parameter.source, 1.0)
        values[k] *= target / parent if parameter.kind == "coefficient" else target * parent
    values = _with_origins(exact, values)
    sd = [population.sd[source.graph.index[name]] if name in source.graph.index else np.nan for name in model.variables]
    sd_in_model = np.abs([scales[name] for name in model.variables]) * np.array([sd])
    with np.errstate(all="ignore"):
        standardized = standardize(model, values[None], sd_in_model)[0]
        raw = model.with_definitions(values[None])[0]
    return Truth(raw, standardized, _violations(model, population, values))


def _value(parameter: Parameter, population: Population) -> float:
    source = population.specification
    if found := source.find(parameter.source, parameter.arrow, parameter.target):
        return population.values[source.position[found]]
    is_edge = parameter.source in source.graph.index and parameter.target in source.graph.index
    return 0.0 if is_edge else np.nan


def _scales(model: Specification, values: np.ndarray) -> dict[str, float]:
    """Each variable's c: from its `scale_anchors` or, with none, from a loading tied to another latent's, or from
    its fixed and tied thresholds. A column's part between has that of its part within."""
    scales, true = dict.fromkeys(model.variables, 1.0), dict(zip(model.parameters, values.tolist(), strict=True))
    tied: dict[str, float] = {}
    least, between = least_values(model.planes), dict(model.decomposed)
    for name in [*model.ordinal, *children_first(model)]:
        variance, loadings = model.variance(name), model.loadings(name) if name in model.latent else []
        scaled = {loading: true[loading] * scales[loading.target] for loading in loadings}
        anchors = scale_anchors(model, name, loadings, least)
        anchors = anchors or {p: tied[p.label] for p in loadings if p.label and tied.get(p.label)}
        if variance in anchors:
            sign = np.sign(next(filter(None, scaled.values()), 1.0))  # a fit makes the first loading positive
            scales[name] = sign * np.sqrt(anchors[variance] / true[variance]) if true[variance] else 1.0
        elif anchors:
            first = next(iter(anchors))
            used = anchors if first.label in least else [first]  # a constraint is on their sum
            scales[name] = sum(anchors[p] * scaled[p] for p in used) / sum(anchors[p] ** 2 for p in used) or np.nan
        elif thresholds := model.threshold_order.by_variable.get(name):
            held = [(true[p], tied.get(p.label or "", p.value)) for p in thresholds]
            if len(pairs := [(value, wanted) for value, wanted in held if wanted is not None]) > 1:
                scales[name] = (pairs[-1][1] - pairs[0][1]) / (pairs[-1][0] - pairs[0][0])
        if name in between:
            scales[between[name]] = scales[name]
        tied |= {loading.label: value / scales[name] for loading, value in scaled.items() if loading.label}
        for threshold in model.threshold_order.by_variable.get(name, ()):
            if threshold.label:
                tied.setdefault(threshold.label, true[threshold] * scales[name])
    return scales


def _with_origins(model: Specification, values: np.ndarray) -> np.ndarray:
    """Adding d to the variables adds (I - B) d to the intercepts, and d to the thresholds. If no d meets the model's
    constraints on the intercepts, the values stay as they are.

    What is added to a column's part between is taken from its part within, which leaves the column as it is.
    """
    equations, index = model.equations, model.graph.index
    moved = [index[name] for name in (*model.latent, *model.ordinal, *(part for _, part in model.decomposed))]
    edges, intercepts, thresholds = equations.coefficients, equations.intercepts, equations.thresholds
    i_minus_b, slopes = np.eye(equations.size), np.zeros((len(values), len(moved)))
    i_minus_b[edges.targets, edges.sources] = -values[edges.columns]
    slopes[intercepts.columns] = i_minus_b[intercepts.targets][:, moved]
    slopes[thresholds.columns] = np.equal.outer(thresholds.targets, moved)
    for within, between in model.decomposed:
        slopes[intercepts.columns, moved.index(index[between])] -= i_minus_b[intercepts.targets, index[within]]
    rows, misfits = [], []
    for first, *others in (tie for tie in model.ties() if tie[0].kind in ("intercept", "threshold")):
        k = model.position[first]
        if first.value is not None:
            rows.append(slopes[k])
            misfits.append(first.value - values[k])
        rows += [slopes[model.position[other]] - slopes[k] for other in others]
        misfits += [values[k] - values[model.position[other]] for other in others]
    for plane, ties in model.constrained_ties():
        at, n_free = [model.position[tie[0]] for tie in ties], len(plane.free)
        rows += list((slopes[at] - plane.basis @ slopes[at[:n_free]])[n_free:])
        misfits += list((plane.offset + plane.basis @ values[at[:n_free]] - values[at])[n_free:])
    if not (moved and np.any(misfits) and np.isfinite(misfits).all() and np.isfinite(slopes).all()):
        return values
    shifts = np.linalg.lstsq(np.array(rows), misfits)[0]
    return values + slopes @ shifts if np.allclose(rows @ shifts, misfits) else values


def _violations(model: Specification, population: Population, values: np.ndarray) -> list[str]:
    source, kept = population.specification, model.graph.index
    names = []
    for parameter in source.of_kind("coefficient", "covariance"):
        ends = [parameter.source in kept, parameter.target in kept]
        matters = ends[1] if parameter.kind == "coefficient" else all(ends)
        is_absent = not model.find(parameter.source, parameter.arrow, parameter.target)
        if matters and is_absent and population.values[source.position[parameter]]:
            names.append(f"it lacks {parameter.name}")
    for tie in model.ties():
        true = values[[model.position[parameter] for parameter in tie]]
        if tie[0].value is not None and (abs(true - tie[0].value) > 1e-6 * (1 + abs(true))).any():
            names.append(f"it fixes {tie[0].name}")
        elif np.ptp(true) > 1e-6 * abs(true).max():
            names.append(f"it ties {' to '.join(parameter.name for parameter in tie[:2])}")
    for plane, ties in model.constrained_ties():
        true = values[[model.position[tie[0]] for tie in ties]]
        if not np.allclose(plane.offset + plane.basis @ true[: len(plane.free)], true):
            names.append(f"it constrains {listing(plane.labels)}")
    cut = [name for name in source.ordinal if name in kept and name not in (*model.ordinal, *population.binary)]
    return [*names, *(f"it takes {name} as continuous" for name in cut)]
