"""The defaults of lavaan's `sem()`, `cfa()`, `growth()` and `lavaan()`: the parameters that a text leaves unsaid.

The switches, when on:

    auto.var          Variances are free, and otherwise 0.
    auto.fix.first    Each latent's first loading is 1.
    auto.fix.single   A latent's only indicator has no error, unless it has another latent.
    auto.cov.lv.x     Exogenous latents covary.
    auto.cov.y        Outcomes that predict nothing covary.
    meanstructure     The next two apply. Any `~ 1` turns it on; without it, every column has a free intercept.
    int.ov.free       Columns' intercepts are free, and otherwise 0.
    int.lv.free       Latents' intercepts are free, and otherwise 0.
    fixed.x           Covariates' means and variances are free, whatever the other switches say.
    std.lv            Each latent's variance is 1, in place of its first loading.
    orthogonal        No covariance between latents is added; `.x` and `.y` limit that to exogenous ones or outcomes.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb

from dmgpy.errors import InputError, Place, listing
from dmgpy.spelling import respelling
from dmgpy.syntax.parsing import check_count
from dmgpy.syntax.statements import INTERCEPT, Defaults, Orthogonal, Statement
from dmgpy.syntax.terms import Key, Term, merge

_AUTOMATIC = ("auto.fix.first", "auto.fix.single", "auto.var", "auto.cov.lv.x", "auto.cov.y")
SWITCHES = (
    *_AUTOMATIC,
    *("meanstructure", "int.ov.free", "int.lv.free", "fixed.x", "std.lv", "orthogonal", "orthogonal.x", "orthogonal.y"),
)
FUNCTIONS = {
    "sem": frozenset({*_AUTOMATIC, "fixed.x", "int.ov.free"}),
    "cfa": frozenset({*_AUTOMATIC, "fixed.x", "int.ov.free"}),
    "growth": frozenset({*_AUTOMATIC, "fixed.x", "meanstructure", "int.lv.free"}),
    "lavaan": frozenset({"fixed.x"}),
}
"""The switches that each function turns on."""

_TRUTH = {"true": True, "t": True, "false": False, "f": False}


@dataclass(frozen=True)
class Switches:
    """The switches that are `on`, under the `name` that the user gave them, such as `lavaan,auto.var`."""

    name: str
    on: frozenset[str]

    def __contains__(self, switch: str) -> bool:
        return switch in self.on

    def turn(self, switch: str, on: bool = True) -> "Switches":
        if on == (switch in self):
            return self
        if on:
            return Switches(f"{self.name},{switch}", self.on | {switch})
        return Switches(f"{self.name},{switch}=FALSE", self.on - {switch})


def parse_switches(choice: str, place: Place | None = None) -> Switches:
    """Read `growth`, `lavaan,auto.var` or `sem, auto.cov.y = FALSE`."""
    if not isinstance(choice, str):
        raise InputError(f"`defaults` is {choice!r}", 'Give text, such as "growth" or "lavaan,auto.var"')
    function, *settings = re.split(r"[\s,]+", "=".join(map(str.strip, choice.split("="))).strip(" ,"))
    function = function.removesuffix("()")
    if function not in FUNCTIONS:
        remedy = respelling(function, FUNCTIONS, "Start with sem, cfa, growth or lavaan, as in `lavaan,auto.var`")
        raise InputError(f"there are no defaults called `{function}`", remedy, place)
    switches = Switches(function, FUNCTIONS[function])
    for setting in settings:
        switch, equals, truth = setting.partition("=")
        if switch not in SWITCHES:
            remedy = respelling(switch, SWITCHES, f"The switches are {listing(SWITCHES, len(SWITCHES))}")
            raise InputError(f"there is no switch called `{switch}`", remedy, place)
        if equals and truth.lower() not in _TRUTH:
            raise InputError(f"the switch {switch} is set to `{truth}`", "Set it to TRUE or FALSE", place)
        switches = switches.turn(switch, _TRUTH[truth.lower()] if equals else True)
    return switches


@dataclass(frozen=True)
class DefaultsOptions:
    """The options `defaults`, `orthogonal` and `std_lv`. A text's lines count where the options say nothing."""

    defaults: str | None = None
    orthogonal: bool = False
    std_lv: bool = False

    def __post_init__(self) -> None:
        for name, value in (("orthogonal", self.orthogonal), ("std_lv", self.std_lv)):
            if value not in (True, False, None):
                raise InputError(f"`{name}` is {value!r}", "Give True or False")
        if self.defaults is not None:
            parse_switches(self.defaults)

    def chosen(self, statements: Iterable[Statement]) -> Switches | None:
        """The defaults that the option or else a line asks for, if either does."""
        lines = [line for line in statements if isinstance(line, Defaults)]
        written = [parse_switches(line.choice, line.place) for line in lines]
        for line, switches in zip(lines, written, strict=True):
            if switches.on != written[0].on:
                cause = f"`defaults {line.choice}` contradicts `defaults {lines[0].choice}`"
                raise InputError(cause, "Keep one of the two", line.place)
        return next(iter(written), None) if self.defaults is None else parse_switches(self.defaults)

    def is_orthogonal(self, statements: Iterable[Statement]) -> bool:
        return self.orthogonal or any(isinstance(line, Orthogonal) for line in statements)

    def added_to(self, switches: Switches, statements: Iterable[Statement]) -> Switches:
        """The switches, with those that a separate option or line turns on."""
        if self.is_orthogonal(statements):
            switches = switches.turn("orthogonal")
        return switches.turn("std.lv") if self.std_lv else switches


class ParameterTable:
    """The parameters that a text writes, by key, and the roles that lavaan gives its variables.

    `loadings` has each latent's, by indicator. The `covariates` are lavaan's exogenous observed variables.
    """

    def __init__(self, terms: Sequence[Term], latents: Iterable[str] = ()) -> None:
        self.written: dict[Key, Term] = {}
        self.places: dict[str, Place | None] = {}
        for term in terms:
            self.written[term.key] = merge(self.written[term.key], term) if term.key in self.written else term
            self.places.setdefault(term.left, term.place)
            self.places.setdefault(term.right, term.place)
        self.has_intercepts = INTERCEPT in self.places
        self.places.pop(INTERCEPT, None)

        self.loadings: dict[str, dict[str, Term]] = {}
        for term in terms:
            if term.operator == "=~":
                self.loadings.setdefault(term.left, {})[term.right] = self.written[term.key]
        self.latents = {*self.loadings, *latents}
        self.n_factors = Counter(indicator for loadings in self.loadings.values() for indicator in loadings)

        indicators = set(self.n_factors)
        outcomes = {term.left for term in terms if term.is_regression}
        predictors = {term.right for term in terms if term.is_regression}
        # A predictor whose variance, covariance or intercept is written is no longer exogenous to lavaan.
        moments = [term for term in terms if term.operator == "~~" or term.right == INTERCEPT]
        modelled = {name for term in moments for name in (term.left, term.right)}
        self.exogenous_latents = self.latents - indicators - outcomes
        self.final_outcomes = outcomes - indicators - predictors
        self.covariates = predictors - indicators - outcomes - modelled - self.latents

    def variance(self, name: str) -> Term:
        """As written, or else with no modifier."""
        return self._term(name, "~~", name)

    def intercept(self, name: str) -> Term:
        """As written, or else with no modifier."""
        return self._term(name, "~", INTERCEPT)

    def is_written(self, term: Term) -> bool:
        return term.key in self.written

    def _term(self, left: str, operator: str, right: str) -> Term:
        plain = Term(left, operator, right, self.places[left])
        return self.written.get(plain.key, plain)

    def complete(self, switches: Switches) -> dict[Key, Term]:
        """Every parameter of the model, under these defaults. Intercepts count only if it has a mean structure."""
        parameters = dict(self.written)
        for term in (*self._variances(switches), *self._covariances(switches), *self._intercepts(switches)):
            parameters.setdefault(term.key, term)
        for scale in self._scales(switches):
            if parameters[scale.key].added_by != "auto.fix.single":  # In lavaan, that overrides `std.lv`.
                parameters[scale.key] = scale
        return parameters

    def _variances(self, switches: Switches) -> Iterable[Term]:
        only_indicators = {
            indicator
            for latent, loadings in self.loadings.items()
            for indicator in loadings
            if len(loadings) == 1 and indicator != latent and self.n_factors[indicator] == 1
        }
        for name in self.places:
            variance = self.variance(name)
            if name in self.covariates and "fixed.x" in switches:
                yield replace(variance, added_by="fixed.x")
            elif "auto.var" not in switches:
                yield replace(variance, value=0.0, added_by="auto.var")
            elif name in only_indicators and "auto.fix.single" in switches:
                yield replace(variance, value=0.0, added_by="auto.fix.single")
            else:
                yield replace(variance, added_by="auto.var")

    def _covariances(self, switches: Switches) -> Iterable[Term]:
        groups = {
            "auto.cov.lv.x": self.exogenous_latents,
            "auto.cov.y": self.final_outcomes,
            "fixed.x": self.covariates,
        }
        uncorrelated: set[str] = set()
        if "orthogonal" in switches or "orthogonal.x" in switches:
            groups["auto.cov.lv.x"] = set()
        if "orthogonal" in switches or "orthogonal.y" in switches:
            uncorrelated = self.final_outcomes & self.latents
        count = len(self.written)
        for switch, group in groups.items():
            if group and (switch in switches or switch == "fixed.x"):  # Covariates covary, fixed or not.
                names = [name for name in self.places if name in group]
                count += comb(len(names), 2)
                check_count(count, self.places[names[-1]])
                for one, other in combinations(names, 2):
                    if not (one in uncorrelated and other in uncorrelated):
                        yield Term(one, "~~", other, self.places[other], added_by=switch)

    def _intercepts(self, switches: Switches) -> Iterable[Term]:
        if not (self.has_intercepts or "meanstructure" in switches):
            return
        for name in self.places:
            switch = "int.lv.free" if name in self.latents else "int.ov.free"
            if name in self.covariates and "fixed.x" in switches:
                switch = "fixed.x"
            yield replace(self.intercept(name), value=None if switch in switches else 0.0, added_by=switch)

    def _scales(self, switches: Switches) -> Iterable[Term]:
        """Each latent's variance or first loading, fixed at 1 or, as lavaan does, at its starting value."""
        for latent, loadings in self.loadings.items():
            if "std.lv" in switches:
                scale, switch = self.variance(latent), "std.lv"
            elif "auto.fix.first" in switches:
                scale, switch = next(iter(loadings.values())), "auto.fix.first"
            else:
                return
            if scale.value is None and not scale.free:
                yield replace(scale, value=1.0 if scale.start is None else scale.start, added_by=switch)
