"""lavaan syntax to statements, with the defaults of lavaan's `sem(fixed.x = FALSE)` made explicit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations
from math import comb

from dmgpy.errors import InputError, Place
from dmgpy.syntax.formulas import Formulas, Term, merge, read_formulas
from dmgpy.syntax.parsing import check_count, check_ends
from dmgpy.syntax.statements import (
    BIDIRECTED,
    DIRECTED,
    INTERCEPT,
    Cyclic,
    Definition,
    Edge,
    Expression,
    Latents,
    Operation,
    Statement,
    Variables,
)

Key = tuple[str, str, str]


def parse_lavaan(text: str, source: str = "model", *, std_lv: bool = False) -> list[Statement]:
    """The statements of a lavaan model. `std_lv` fixes each latent's variance at 1, in place of its first loading.

    A latent's coefficients that lavaan leaves free are marked `free`, so that no marker is chosen among them later.
    """
    formulas = read_formulas(text, source)
    terms = formulas.terms
    places: dict[str, Place] = {}
    for term in terms:
        places.setdefault(term.left, term.place)
        places.setdefault(term.right, term.place)
    places.pop(INTERCEPT, None)
    latents = dict.fromkeys(term.left for term in terms if term.operator == "=~")

    parameters: dict[Key, Term] = {}
    for term in terms:
        _add(parameters, term)
    _fix_scales(parameters, terms, std_lv)
    for group in _covarying(terms, latents, places):
        check_count(len(parameters) + comb(len(group), 2), Place(source))
        for one, other in combinations(group, 2):
            _add(parameters, Term(one, "~~", other, places[other]))
    equated, definitions = _equate(list(parameters.values()), formulas)

    statements: list[Statement] = [Cyclic(place=Place(source))]
    statements += (Latents((name,), place=places[name]) for name in latents)
    statements += (Variables((name,), place=place) for name, place in places.items() if name not in latents)
    statements += filter(None, (_edge(term, latents) for term in equated))
    return statements + list(definitions)


def _ends(term: Term) -> Key:
    if term.operator == "~":
        return term.right, DIRECTED, term.left
    return term.left, DIRECTED if term.operator == "=~" else BIDIRECTED, term.right


def _key(term: Term) -> Key:
    source, arrow, target = _ends(term)
    return (target, arrow, source) if arrow == BIDIRECTED and target < source else (source, arrow, target)


def _add(parameters: dict[Key, Term], term: Term) -> None:
    key = _key(term)
    parameters[key] = merge(parameters[key], term) if key in parameters else term


def _fix_scales(parameters: dict[Key, Term], terms: list[Term], std_lv: bool) -> None:
    """Fix each first loading, or latent variance, at 1; and at 0 the variance of a latent's only indicator."""
    loadings: dict[str, dict[str, Term]] = {}
    for term in terms:
        if term.operator == "=~":
            loadings.setdefault(term.left, {}).setdefault(term.right, term)
    given = set(parameters)
    factors = Counter(indicator for indicators in loadings.values() for indicator in indicators)
    for latent, indicators in loadings.items():
        first = next(iter(indicators.values()))
        default = Term(latent, "~~", latent, first.place) if std_lv else first
        scale = parameters.setdefault(_key(default), default)
        if scale.value is None and not scale.free:  # lavaan fixes it at its starting value, if it has one.
            parameters[_key(scale)] = replace(scale, value=1.0 if scale.start is None else scale.start)
    for latent, indicators in loadings.items():
        (indicator, term), *others = indicators.items()
        if not others and indicator != latent and factors[indicator] == 1:
            variance = Term(indicator, "~~", indicator, term.place, value=0.0)
            if _key(variance) not in given:
                parameters[_key(variance)] = variance


def _covarying(terms: list[Term], latents: dict[str, None], names: Iterable[str]) -> list[list[str]]:
    """The groups within which lavaan adds covariances: exogenous latents, pure outcomes and exogenous columns."""
    indicators = {term.right for term in terms if term.operator == "=~"}
    regressions = [term for term in terms if term.operator == "~" and term.right != INTERCEPT]
    outcomes, predictors = {term.left for term in regressions}, {term.right for term in regressions}
    # A predictor with a variance, covariance or intercept of its own in the text is no longer exogenous to lavaan.
    modelled = {
        name for term in terms if term.operator == "~~" or term.right == INTERCEPT for name in (term.left, term.right)
    }
    groups = (
        latents.keys() - indicators - outcomes,
        outcomes - indicators - predictors,
        predictors - indicators - outcomes - modelled - latents.keys(),
    )
    return [[name for name in names if name in group] for group in groups]


def _equate(terms: list[Term], formulas: Formulas) -> tuple[list[Term], list[Definition]]:
    """Give the labels that `==` joins one name, and a value that fixes any parameter of a label to all of them."""
    joined = {term.label: [term.label] for term in terms if term.label is not None}
    fixed = [(term.label, term.value, term.place) for term in terms if term.label and term.value is not None]
    for one, other, place in formulas.equalities:
        labels = [side for side in (one, other) if isinstance(side, str)]
        if not labels or not all(label in joined for label in labels):
            cause = f"`{one} == {other}` is not supported: each name in it must be a parameter's label"
            raise InputError(cause, "Label the parameters, as in `a*x1`", place)
        if len(labels) == 1:
            fixed.append((labels[0], one if isinstance(one, float) else float(other), place))
            continue
        large, small = sorted((joined[label] for label in labels), key=len, reverse=True)
        if large is not small:
            large += small
            joined |= dict.fromkeys(small, large)
    values: dict[str, float] = {}
    for label, value, place in fixed:
        if (earlier := values.setdefault(joined[label][0], value)) != value:
            cause = f"the parameters labelled {label} are equal, but are fixed at both {earlier:g} and {value:g}"
            raise InputError(cause, "Keep one value, or use two labels", place)

    def equated(term: Term) -> Term:
        label = None if term.label is None else joined[term.label][0]
        return term if label is None else replace(term, label=label, value=values.get(label))

    def renamed(expression: Expression) -> Expression:
        if isinstance(expression, Operation):
            return Operation(expression.operator, tuple(map(renamed, expression.operands)))
        return joined[expression][0] if isinstance(expression, str) and expression in joined else expression

    definitions = [replace(item, expression=renamed(item.expression)) for item in formulas.definitions]
    return [equated(term) for term in terms], definitions


def _edge(term: Term, latents: dict[str, None]) -> Edge | None:
    """None for what a graph says by silence: a zero covariance, a variance with no modifier, and `f =~ 0`."""
    source, arrow, target = _ends(term)
    if term.operator == "=~" and source == target and term.value == 0:
        return None
    check_ends(source, arrow, target, term.place, term.value)
    free = term.value is None and (term.free or (arrow == DIRECTED and (source in latents or source == INTERCEPT)))
    silent = (term.value is None and not free) if source == target else (arrow == BIDIRECTED and term.value == 0)
    if silent and term.label is None:
        return None
    return Edge(source, arrow, target, term.label, term.value, free, place=term.place)
