"""The designs of the calibration study, in lavaan's syntax. `0.6?x` is a free parameter whose true value is 0.6."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from dmgpy import Model
from dmgpy.mixed.power.population import Population, read_population


@dataclass(frozen=True)
class Design:
    """`covariates` are rows to draw from, in place of Gaussian ones. `options` go to `power`."""

    name: str
    n: int
    text: str
    defaults: str = "sem"
    std_lv: bool = False
    covariates: pd.DataFrame | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        ordinal = re.findall(r"(\w+) \|", self.text)
        text = re.sub(r".*# population only|\w+ \|.*|(\([^()]*\)|[\d.]+)\?", "", self.text)
        return Model.from_lavaan(text, defaults=self.defaults, std_lv=self.std_lv, ordinal=ordinal)

    @property
    def population(self) -> Population:
        truth = Model.from_lavaan(self.text.replace("?", "*"), defaults=self.defaults)
        population = read_population(truth.statements, self.name, self.model)
        return population if self.covariates is None else replace(population, covariates={"": self.covariates})


def lines(*parts: str | Iterable[str]) -> str:
    return "\n".join(part if isinstance(part, str) else "\n".join(part) for part in parts)


def items(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{k}" for k in range(1, count + 1)]


def variances(names: Iterable[str], value: float) -> str:
    return lines(f"{name} ~~ ({value})?{name}" for name in names)


def covariances(names: Iterable[str], value: float) -> str:
    return lines(f"{one} ~~ ({value})?{other}" for one, other in combinations(names, 2))


def loadings(name: str, children: Sequence[str], values: Sequence[float]) -> str:
    return f"{name} =~ " + " + ".join(f"({value})?{child}" for child, value in zip(children, values, strict=True))


def factor(name: str, values: Sequence[float], variance: float = 1.0) -> str:
    """Items with these loadings, which have variance 1 if the factor has."""
    names = items(name.lower(), len(values))
    errors = (variances([item], 1 - value**2) for item, value in zip(names, values, strict=True))
    return lines(loadings(name, names, values), errors, variances([name], variance))


def factors(names: str, values: Sequence[float], correlation: float) -> str:
    return lines((factor(name, values) for name in names), covariances(names, correlation))


def ordinal_factor(name: str, values: Sequence[float], cuts: Sequence[float]) -> str:
    """The loadings and the thresholds are standardised."""
    names, thresholds = items(name.lower(), len(values)), " + ".join(f"({c})*t{k}" for k, c in enumerate(cuts, 1))
    errors = (f"{item} ~~ ({1 - value**2})*{item}" for item, value in zip(names, values, strict=True))
    cut = (f"{item} | {thresholds}" for item in names)
    return lines(loadings(name, names, values), variances([name], 1), (f"{e} # population only" for e in errors), cut)


def growth(times: Sequence[float], slope_variance: float = 0.04, error: float = 0.5) -> str:
    """At the first time the level has the mean 5 and the variance 1. The slope has the mean 0.3."""
    names, first, covariance = items("y", len(times)), times[0], 0.25 * slope_variance**0.5
    return lines(
        "i =~ " + " + ".join(f"1*{name}" for name in names),
        "s =~ " + " + ".join(f"{time}*{name}" for name, time in zip(names, times, strict=True)),
        f"i ~ ({5 - 0.3 * first})?1; s ~ 0.3?1; i ~~ ({covariance - first * slope_variance})?s",
        variances("i", 1 - 2 * first * covariance + first**2 * slope_variance),
        variances("s", slope_variance),
        variances(names, error),
    )


def with_moments(text: str, rows: pd.DataFrame) -> str:
    """The text, with the moments of these covariates as their true values."""
    covariance = rows.cov(ddof=0)
    means = (f"{name} ~ ({rows[name].mean()})?1; {name} ~~ ({covariance[name][name]})?{name}" for name in rows)
    return lines(text, means, (covariances(pair, covariance[pair[0]][pair[1]]) for pair in combinations(rows, 2)))


def loop(path: float) -> str:
    text = f"y1 ~ {path}?y2 + 0.5?x1; y2 ~ {path}?y1 + 0.5?x2; y1 ~~ 0.2?y2; x1 ~~ 0?x2"
    return lines(text, variances(["y1", "y2", "x1", "x2"], 1))


def clique_with_tail(size: int, correlation: float, tail: float) -> str:
    chain = [f"c{size}", *items("t", 3)]
    edges = (covariances(pair, tail) for pair in pairwise(chain))
    return lines(covariances(items("c", size), correlation), edges, variances([*items("c", size), *chain[1:]], 1))


def over(count: int, line: Callable[[int], str], first: int = 1) -> str:
    return lines(map(line, range(first, count + 1)))


YEARS = pd.DataFrame({"year": np.arange(2000.0, 2021), "square": np.arange(2000.0, 2021) ** 2})
THREE = [0.8, 0.7, 0.6]

# The prior was tuned on these.
PILOTED = [
    Design("10 items of 0.6", 100, factor("F", [0.6] * 10)),
    Design("20 items of 0.6", 100, factor("F", [0.6] * 20)),
    Design("30 items of 0.6", 500, factor("F", [0.6] * 30)),
    Design("30 items of 0.5", 100, factor("F", [0.5] * 30)),
    Design("20 items of 0.6, --std-lv", 100, factor("F", [0.6] * 20), std_lv=True),
    Design("15 ordinal items", 150, ordinal_factor("F", [0.6] * 15, [-0.5, 0.6])),
    Design("growth in ages 11 to 14", 200, growth(range(11, 15)), "growth"),
    Design("growth in years 2018 to 2021", 200, growth(range(2018, 2022)), "growth"),
    Design(
        "regression on year and its square",
        100,
        with_moments("y ~ (-60.2)?year + 0.015?square + 60400?1; y ~~ 1?y", YEARS),
        covariates=YEARS,
    ),
    Design("loop of two paths of 0.95", 200, loop(0.95)),
    Design("loop of two paths of 0.7", 200, loop(0.7)),
    Design("tail of 3 on a clique of 15", 40, clique_with_tail(15, 0.4, 0.3)),
    Design("three factors, small sample", 50, factors("FGH", THREE, 0.4)),
    Design("two-item factors", 200, factors("FGH", [0.7, 0.7], 0.4)),
    Design("marker of 0.15", 150, factor("F", [0.15, 0.7, 0.7, 0.7, 0.7])),
    Design("factors that correlate 0.95", 200, factors("FG", [0.7] * 4, 0.95)),
    Design(
        "regression with R² of 0.95",
        50,
        lines("y ~ 0.8?x1 + 0.3?x2 + (-0.2)?x3; y ~~ 0.0405?y", variances(items("x", 3), 1)),
    ),
    Design("latent R² of 0.95", 200, lines(factor("F", THREE), factor("G", THREE, 0.05), "G ~ 0.9747?F")),
    Design(
        "bifactor",
        300,
        lines(
            loadings("G", [f"{name}{k}" for name in "abc" for k in range(1, 5)], [0.7, 0.6, 0.5, 0.6] * 3),
            (loadings(name.upper(), items(name, 4), [0.4, 0.5, 0.5, 0.3]) for name in "abc"),
            (variances(items(name, 4), 0.45) for name in "abc"),
            variances("GABC", 1),
            "orthogonal",
        ),
    ),
    Design(
        "second-order",
        200,
        lines(
            (factor(name, THREE, 1 - value**2) for name, value in zip("ABC", THREE, strict=True)),
            loadings("G", "ABC", THREE),
            variances("G", 1),
        ),
    ),
    Design(
        "dual latent change",
        200,
        lines(
            over(5, lambda t: f"L{t} =~ 1*y{t}; y{t} ~~ 0.3?e*y{t}"),
            over(5, lambda t: f"L{t} ~ 1*L{t - 1}; D{t} =~ 1*L{t}; D{t} ~ (-0.2)?b*L{t - 1}; S =~ 1*D{t}", 2),
            "L1 ~ 2?1; S ~ 1.2?1; L1 ~~ 1?L1; S ~~ 0.1?S; L1 ~~ 0.1?S",
        ),
        "lavaan",
    ),
    Design(
        "cross-lagged panel",
        150,
        lines(
            over(3, lambda t: f"x{t} ~ 0.7?x{t - 1} + 0.1?y{t - 1}; y{t} ~ 0.6?y{t - 1} + 0.2?x{t - 1}", 2),
            "x1 ~~ 0.4?y1; x2 ~~ 0.1?y2; x3 ~~ 0.1?y3",
            variances(["x1", "y1"], 1),
            variances(["x2", "y2", "x3", "y3"], 0.45),
        ),
    ),
    Design("one instrument", 200, lines("x ~ 0.35?z; y ~ 0.3?x; x ~~ 0.5?y", variances("zxy", 1))),
    Design("binary items, 8% ones", 200, ordinal_factor("F", [0.7] * 4, [1.405])),
    Design(
        "30% missing at random", 200, factors("FG", THREE, 0.4), options={"missing_rate": 0.3, "missing_given": "f1"}
    ),
    Design("binary items of 0.9", 200, ordinal_factor("F", [0.9, 0.9, 0.8, 0.6], [0.3])),
]

DOSES = pd.DataFrame({"dose": np.exp(np.linspace(0, 5, 40)), "treated": np.tile([1.0, 0, 0, 0, 0, 0, 0, 0], 5)})

# These were written once the prior was settled.
HELD_OUT = [
    Design("mediation, small sample", 40, lines("m ~ 0.4?a*x; y ~ 0.4?b*m + 0.1?x; ab := a*b", variances("xmy", 1))),
    Design(
        "ten predictors that correlate 0.8",
        60,
        lines(
            "y ~ " + " + ".join(f"({b})?x{k}" for k, b in enumerate([0.9, -0.7, 0.4, 0.2, *[0] * 6], 1)),
            variances([*items("x", 10), "y"], 1),
            covariances(items("x", 10), 0.8),
        ),
    ),
    Design(
        "skewed and rare covariates",
        80,
        with_moments("y ~ 0.02?dose + 1.5?treated + 100?1; y ~~ 1?y", DOSES),
        covariates=DOSES,
    ),
    Design(
        "suppression among latents",
        250,
        lines(factors("FG", THREE, 0.75), factor("H", THREE, 0.47), "H ~ 1.1?F + (-0.8)?G"),
    ),
    Design("weak items, some reversed", 150, factor("F", [0.4, -0.4, 0.35, -0.45, 0.3, 0.4])),
    Design("an item of 0.98", 100, factor("F", [0.6, 0.98, 0.7, 0.5])),
    Design("six factors", 120, factors("ABCDEF", THREE, 0.5)),
    Design(
        "MIMIC with a direct effect",
        150,
        lines(factor("F", [0.7] * 4, 0.7), "F ~ 0.4?x + (-0.3)?z; f4 ~ 0.3?z; x ~~ 0.3?z", variances("xz", 1)),
    ),
    Design(
        "tied loadings at two occasions",
        120,
        lines(
            (f"{name} =~ 1*{name.lower()}1 + 0.9?p*{name.lower()}2 + 1.2?q*{name.lower()}3" for name in "FG"),
            over(3, lambda k: f"f{k} ~~ 0.15?g{k}"),
            variances([*items("f", 3), *items("g", 3)], 0.5),
            "G ~ 0.8?F; F ~~ 0.6?F; G ~~ 0.25?G",
        ),
    ),
    Design("growth with little slope variance", 100, growth(range(5), slope_variance=0.01), "growth"),
    Design(
        "quadratic growth with dropout",
        150,
        lines(
            growth(range(5), slope_variance=0.2),
            "q =~ " + " + ".join(f"{time**2}*y{time + 1}" for time in range(5)),
            "q ~ (-0.05)?1; q ~~ 0.015?q; q ~~ (-0.03)?s; q ~~ 0?i",
        ),
        "growth",
        options={"missing_rate": {"y3": 0.1, "y4": 0.2, "y5": 0.35}, "missing_given": "y2"},
    ),
    Design(
        "random-intercept cross-lagged panel",
        300,
        lines(
            "X =~ 1*x1 + 1*x2 + 1*x3; Y =~ 1*y1 + 1*y2 + 1*y3; X ~~ 0.2?Y",
            over(3, lambda t: f"A{t} =~ 1*x{t}; B{t} =~ 1*y{t}; A{t} ~~ 0.1?B{t}; x{t} ~ 0?1; y{t} ~ 0?1"),
            over(3, lambda t: f"A{t} ~ 0.3?A{t - 1} + 0.1?B{t - 1}; B{t} ~ 0.3?B{t - 1} + 0.2?A{t - 1}", 2),
            variances(["X", "Y", *items("A", 3), *items("B", 3)], 0.5),
        ),
        "lavaan",
    ),
    Design(
        "seemingly unrelated regressions",
        50,
        lines(
            over(4, lambda k: f"y{k} ~ 0.5?x{k}"),
            variances([*items("x", 4), *items("y", 4)], 1),
            covariances(items("y", 4), 0.8),
        ),
    ),
    Design("probit regression", 100, lines("y ~ 1.2?x + (-0.5)?z; x ~~ 0.3?z", variances("xz", 1), "y | 0.8*t1")),
]


def grouped(equal: str, means: Sequence[float], shift: float = 0.0) -> str:
    """One factor of five items. The groups have these latent means, and the last one's first item is `shift` higher."""
    intercepts = [0.0] * (len(means) - 1) + [shift]
    return lines(
        factor("F", [0.7, 0.8, 0.6, 0.7, 0.5]),
        f"F ~ c{tuple(means)}*1 # population only\nf1 ~ c{tuple(intercepts)}*1 # population only",
        "group site",
        equal,
    )


GROUPED = [
    Design("metric invariance in 2 groups", 120, grouped("equal loadings", [0, 0.8], 0.5)),
    Design("scalar invariance in 5 groups", 250, grouped("equal loadings intercepts", [0, 0.5, -0.5, 1, 0.2])),
    Design("partial invariance", 200, grouped("equal loadings intercepts\nfree f1 ~ 1", [0, 1], 0.5)),
    Design("a wiggle of 0.1 in 3 groups", 180, grouped("equal loadings intercepts\nwiggle 0.1", [0, 0.5, -0.5])),
    Design(
        "equal thresholds in 2 groups",
        200,
        lines(ordinal_factor("F", [0.7] * 4, [-0.8, 0, 0.8]), "group site", "equal thresholds loadings"),
    ),
]
