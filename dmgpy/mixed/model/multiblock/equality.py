"""`equal`, `free` and `wiggle`: which parameters are the same across groups or occasions, and what that frees.

The words are those of lavaan's `group.equal`. Equal loadings give the groups' latents one unit, and equal intercepts or
thresholds one origin. So the defaults that fix those are then kept in the first group alone.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.matching import share_labels
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.stated import complete_priors
from dmgpy.mixed.model.roles import loadings_by_shape, loadings_of, parameter_classes
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.units import children_first
from dmgpy.spelling import respelling
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.groups import format_free
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, THRESHOLD, Edge, Statement

OF_EQUALITY = (syntax.Equal, syntax.Free, syntax.Wiggle, syntax.ClassPrior)
"""The lines that wait for `apply_equality`. A class's prior is for the parameters that it frees too."""
MAY_WIGGLE = ("loadings", "intercepts", "means", "regressions")


@dataclass(frozen=True)
class Equality:
    """A model's lines `equal`, `free` and `wiggle`, and the labels in its linear constraints."""

    equal: list[syntax.Equal]
    free: list[syntax.Free]
    wiggle: syntax.Wiggle | None
    constrained: list[str]

    @classmethod
    def of(cls, statements: Sequence[Statement]) -> Self:
        wiggles = list(dict.fromkeys(line for line in statements if isinstance(line, syntax.Wiggle)))
        if len(wiggles) > 1:
            cause = f"`wiggle` is both {wiggles[0].sd:g} and {wiggles[1].sd:g}"
            raise InputError(cause, "Keep one of the two", wiggles[1].place)
        equal = [line for line in statements if isinstance(line, syntax.Equal)]
        free = [line for line in statements if isinstance(line, syntax.Free)]
        constrained = [label for line in statements if isinstance(line, syntax.Constraint) for label, _ in line.weights]
        return cls(equal, free, next(iter(wiggles), None), constrained)

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(kind for line in self.equal for kind in line.kinds))

    def check_unused(self) -> None:
        """For a model with no groups."""
        for line in filter(None, [*self.equal, *self.free, self.wiggle]):
            cause = f"`{type(line).__name__.lower()}` is about groups, but the model has none"
            raise InputError(cause, "Name their column with --group, or with a line such as `group school`", line.place)


def apply_equality(specification: Specification, equality: Equality) -> None:
    """Tie what `equal` names and `free` does not, and free what the ties then identify."""
    kinds, wiggle = equality.kinds, equality.wiggle
    if wiggle and not set(kinds).intersection(MAY_WIGGLE):
        remedy = f"Name some of {listing(MAY_WIGGLE)} with --equal, or on a line `equal`"
        raise InputError("`wiggle` loosens what is equal across groups, and nothing that it can loosen is", remedy)
    if wiggle and (exact := [kind for kind in kinds if kind not in MAY_WIGGLE]):
        specification.warnings.append(f"`wiggle` loosens only {listing(MAY_WIGGLE)}: {listing(exact)} stay equal.")
    specification.equal, specification.wiggle = kinds, wiggle.sd if wiggle else None

    kind_of, freed = (
        parameter_classes(specification),
        freed_parameters(specification, equality.free, with_thresholds=False),
    )
    sets = [members for members in specification.corresponding() if kind_of.get(members[0]) in kinds]
    sets = [_not_told_apart(members) for members in sets if freed.isdisjoint(members)]
    by_default = _fixed_by_default(specification)
    in_sets = {parameter for members in sets if len(members) > 1 for parameter in members}
    _free_units(specification, kinds, freed, in_sets, by_default)
    if "thresholds" in kinds:
        _free_responses(specification, kinds, freed, by_default)
    n_labelled = Counter(parameter.label for parameter in specification.parameters if parameter.label)
    n_labelled.update(equality.constrained)
    for members in (members for members in sets if len(members) > 1):
        if wiggle and kind_of[members[0]] in MAY_WIGGLE and _can_wiggle(members, n_labelled):
            _loosen(specification, members)
        else:
            _tie(members)
    share_labels(specification)
    if "means" not in kinds and {"intercepts", "thresholds"}.intersection(kinds):
        _free_means(specification, by_default)
    complete_priors(specification, [line for line in specification.statements if isinstance(line, syntax.ClassPrior)])
    if specification.group:
        specification.statements += _lines_for_a_graph(specification, by_default)


def freed_parameters(
    specification: Specification, lines: Iterable[syntax.Free], *, with_thresholds: bool = True
) -> set[Parameter]:
    """The parameters that `free` names, in every group or at every occasion. Thresholds wait for the data."""
    named: dict[tuple[str, str, str], list[Parameter]] = {}
    for members in specification.corresponding():
        for p in members:
            source, target = specification.written_name(p.source), specification.written_name(p.target)
            named[source, p.arrow, target] = members
            if p.arrow == BIDIRECTED:
                named[target, p.arrow, source] = members
    freed: set[Parameter] = set()
    for line in (line for line in lines if line.arrow != THRESHOLD or with_thresholds):
        for source in specification.covariates.coded([line.source]):
            if (source, line.arrow, line.target) not in named:
                names = [format_free(syntax.Free(*ends)) for ends in named]
                remedy = respelling(format_free(line), names, "Name one that `dmgpy check` lists")
                raise InputError(f"the model has no parameter {format_free(line)} to free", remedy, line.place)
            freed.update(named[source, line.arrow, line.target])
    return freed


def _not_told_apart(members: list[Parameter]) -> list[Parameter]:
    """As in lavaan, different labels overrule `equal`."""
    labels = {parameter.label for parameter in members if parameter.label}
    return [parameter for parameter in members if not parameter.label] if len(labels) > 1 else members


def _fixed_by_default(specification: Specification) -> set[Parameter]:
    lines = specification.statements
    added = {(s.source, s.arrow, s.target) for s in lines if isinstance(s, Edge) and s.added_by and s.value is not None}
    name = specification.written_name
    fixed = (parameter for parameter in specification.parameters if parameter.value is not None)
    return {p for p in fixed if p.by_default or (name(p.source), p.arrow, name(p.target)) in added}


def _release(parameter: Parameter) -> None:
    parameter.value, parameter.by_default = None, False


def _free_units(
    specification: Specification,
    kinds: list[str],
    freed: set[Parameter],
    equal: set[Parameter],
    by_default: set[Parameter],
) -> None:
    """Where loadings are equal, one group's marker or variance gives all the groups their unit."""
    latent = set(specification.latent)
    for first, *later in (names for names in specification.counterparts.values() if names[0] in latent):
        reference = specification.marker(first)
        for name in later:
            loadings, marker = specification.loadings(name), specification.marker(name)
            labels = {p.label for p in specification.loadings(first) if p.label}
            if not any(p is not marker and (p in equal or p.label in labels) for p in loadings):
                continue
            variance = specification.variance(name)
            if variance in by_default and variance.value and "loadings" in kinds and "lv.variances" not in kinds:
                _release(variance)
            if not (marker and reference and marker in by_default):
                continue
            is_another = specification.first_name(marker.target) != specification.first_name(reference.target)
            if is_another or marker in freed or (specification.wiggle and marker in equal and not marker.label):
                _release(marker)


def _free_responses(
    specification: Specification, kinds: list[str], freed: set[Parameter], by_default: set[Parameter]
) -> None:
    """Equal thresholds give an ordinal item's latent response one scale. After the first group, its error variance is
    then free unless that is to be equal, and its intercept if it is freed or wiggles."""
    for _, *later in (names for names in specification.counterparts.values() if names[0] in specification.ordinal):
        for name in later:
            variance, intercept = specification.variance(name), specification.intercept(name)
            if variance in by_default and (variance in freed or "residuals" not in kinds):
                _release(variance)
            if intercept in by_default and (intercept in freed or (specification.wiggle and "intercepts" in kinds)):
                _release(intercept)


def with_equal_thresholds(specification: Specification, levels: Mapping[str, list[str]] | None = None) -> Specification:
    """The table with a row for each threshold between these `levels`, tied as `equal` says. With no levels yet, it has
    each first threshold, which shows the columns that must share theirs."""
    if levels is not None:
        specification = specification.with_thresholds(levels)
    lines = [line for line in specification.statements if isinstance(line, syntax.Free)]
    if "thresholds" not in specification.equal:
        return specification
    if levels is None:
        lacking = (name for name in specification.ordinal if not specification.find("t1", THRESHOLD, name))
        firsts = [Parameter("t1", THRESHOLD, name, block=specification.block_of(name)) for name in lacking]
        specification = replace(specification, parameters=[*map(copy, specification.parameters), *firsts])
        freed = set()
    else:
        freed = freed_parameters(specification, lines)
    for members in specification.corresponding():
        if members[0].kind == "threshold" and freed.isdisjoint(members) and len(_not_told_apart(members)) > 1:
            _tie(_not_told_apart(members))
    share_labels(specification)
    return specification


def _can_wiggle(members: list[Parameter], n_labelled: Counter[str]) -> bool:
    """A label that ties or is constrained keeps them equal, and so does a value, but for the first's alone."""
    is_tied = any(n_labelled[parameter.label] > 1 for parameter in members if parameter.label)
    return not is_tied and all(parameter.value is None for parameter in members[1:])


def _loosen(specification: Specification, members: list[Parameter]) -> None:
    """A prior that is stated for them is that of their mean."""
    if len(priors := {parameter.prior for parameter in members if parameter.prior}) > 1:
        cause = f"{members[0].written_name} is to be nearly equal across groups, but has different priors in them"
        raise InputError(cause, "Give it one prior, or exempt it with --free or a line `free`", members[-1].place)
    for parameter in members:
        parameter.prior = next(iter(priors), None)
    specification.approximate_ties.append(members)


def _tie(members: list[Parameter]) -> None:
    values = list(dict.fromkeys(parameter.value for parameter in members))
    if len(fixed := [value for value in values if value is not None]) > 1:
        cause = f"{members[0].name} is to be equal across groups, but is fixed at both {fixed[0]:g} and {fixed[1]:g}"
        raise InputError(cause, "Keep one value, or exempt it with --free or a line `free`", members[-1].place)
    if None in values:
        label = next((parameter.label for parameter in members if parameter.label), members[0].written_name)
        for parameter in members:
            parameter.label = label


def _free_means(specification: Specification, by_default: set[Parameter]) -> None:
    """A latent's mean is free after the first group, if one of its children has the same origin in all."""
    shared = {p for tie in [*specification.ties(), *specification.approximate_ties] if len(tie) > 1 for p in tie}

    def has_common_origin(name: str) -> bool:
        intercept = specification.intercept(name)
        has_scale = name not in specification.ordinal or "thresholds" in specification.equal
        return has_scale and (intercept.value is not None or intercept in shared)

    loadings = loadings_of(specification)
    later = {name for _, *others in specification.counterparts.values() for name in others}
    for name in children_first(specification):
        if name not in later:
            continue
        indicators = [p.target for p in specification.loadings(name) if p in loadings]
        if specification.intercept(name) in by_default and any(map(has_common_origin, indicators)):
            _release(specification.intercept(name))


def _lines_for_a_graph(specification: Specification, by_default: set[Parameter]) -> Iterator[Statement]:
    """What a graph must say besides, to be the same model: it writes the defaults out, and has one arrow for both
    loadings and regressions."""
    name = specification.written_name
    for p in specification.parameters:
        if p in by_default and p.value is None:
            yield Edge(name(p.source), p.arrow, name(p.target), p.label, free=True, group=p.block)
    if not specification.equal:
        return
    misread = loadings_of(specification) ^ loadings_by_shape(specification)
    for p in specification.blocks[0].parameters:
        if p in misread and p.value is None:
            ends = name(p.source), DIRECTED, name(p.target)
            yield Edge(*ends, p.label) if p.label else syntax.Free(*ends)


def describe_equality(specification: Specification) -> str:
    """The line "Equal" of an output."""
    text = listing(specification.equal)
    if specification.wiggle:
        text += f", to within a standard deviation of {specification.wiggle:g}"
    free = [format_free(line) for line in specification.statements if isinstance(line, syntax.Free)]
    if specification.equal and free:
        text += f"; but not {listing(free)}"
    return text
