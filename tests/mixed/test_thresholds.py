"""Fixed and tied thresholds: their prior, the move that carries values with them, and ordinal growth curves."""

import math

import numpy as np
import pandas as pd
import pytest

from dmgpy import InputError, Model, check, fit, gibbs
from dmgpy.mixed.observation.density import observed_density
from dmgpy.mixed.problem import build_problem
from tests.harness import Z_LIMIT, worst

WAVES, CUTS = ["u0", "u1", "u2", "u3"], np.array([-0.8, 0.4, 1.6])
CURVE = "i =~ 1*u0 + 1*u1 + 1*u2 + 1*u3\ns =~ 0*u0 + 1*u1 + 2*u2 + 3*u3\n"
TIED = "".join(f"{name} | a*t1 + b*t2 + c*t3\n" for name in WAVES)
FIXED = "".join(f"{name} | -0.8*t1 + 0.4*t2 + c*t3\n" for name in WAVES)
FREE_SCALES = "".join(f"{name} ~~ NA*{name}\n" for name in WAVES[1:])
PARTLY = "u0 | a*t1 + c*t3\nu1 | a*t1 + c*t3\nu2 | a*t1 + 1*t3\n"


def table(n=60, age=0.0):
    rng = np.random.default_rng(5)
    i, s, x = rng.standard_normal((3, n))
    responses = {name: 0.5 * x + i + (0.4 + 0.3 * s) * t + rng.standard_normal(n) for t, name in enumerate(WAVES)}
    return pd.DataFrame({name: np.searchsorted(CUTS, values) for name, values in responses.items()} | {"x": x + age})


def growth(lines):
    return Model.from_lavaan(CURVE + lines, defaults="growth", ordinal=WAVES)


@pytest.mark.parametrize("lines", ["", TIED, FIXED, PARTLY, "u0 | a*t1 + b*t2\nu1 | b*t1 + 3*t3"])
def test_the_prior_of_the_order_is_that_of_rejection(lines):
    order, rng = build_problem(growth(lines), table()).specification.threshold_order, np.random.default_rng(0)
    fixed = np.array([math.nan if p.value is None else p.value for p in order.distinct])
    proposed = np.where(np.isnan(fixed), 2 * rng.standard_normal((200_000, len(fixed))), fixed)
    drawn, log_chance, variance = order.draw(2.0, 2000, rng), 0.0, 0.0
    for names in order.scales:
        rising = np.all([(np.diff(proposed[:, order.numbers(name)]) > 0).all(axis=1) for name in names], axis=0)
        at = [k for name in names for k in order.numbers(name) if np.isnan(fixed[k])]
        kept, ours = proposed[rising][:, at], drawn[:, at]
        errors = np.sqrt(kept.var(axis=0) / len(kept) + ours.var(axis=0) / len(ours))
        assert worst((kept.mean(axis=0) - ours.mean(axis=0)) / errors) < Z_LIMIT
        log_chance, variance = log_chance + math.log(rising.mean()), variance + (1 - rising.mean()) / rising.sum()
    found, error = order.log_normalizer(2.0, rng)
    expected = log_chance + np.isnan(fixed).sum() * math.log(2 * math.sqrt(2 * math.pi))
    assert abs(found - expected) < Z_LIMIT * math.sqrt(variance + error**2)


@pytest.mark.parametrize("lines", [TIED, FIXED, PARTLY])
def test_the_marginal_densitys_gradient_in_the_thresholds(lines):
    problem = build_problem(growth(lines), table())
    density = observed_density(problem.prior, problem.observations)
    point, steps = density.start(), 1e-4 * np.eye(density.size)[density.target.size :]
    for _ in range(4):
        (gradient,) = density.evaluate(point[None])[1]
        density.settle()
    differences = (density.evaluate(point + steps)[0] - density.evaluate(point - steps)[0]) / 2e-4
    assert gradient[density.target.size :] == pytest.approx(differences, rel=0.01, abs=0.01)


@pytest.mark.parametrize(
    ("lines", "df", "is_identified"),
    [
        ("", 3, False),
        (TIED, 11, False),
        (TIED + "i ~ 0*1", 11, True),
        (TIED + "i ~ 0*1\n" + FREE_SCALES, 8, True),
        (FIXED + "u0 ~~ NA*u0\n" + FREE_SCALES, 8, True),
    ],
)
def test_thresholds_that_are_held_give_the_waves_one_scale(lines, df, is_identified):
    found = build_problem(growth(lines), table()).identification
    assert (found.moments, found.df, not found.names) == (6 + 12, df, is_identified)


@pytest.mark.parametrize(
    ("lines", "age"), [(TIED + "i ~ 0*1\n" + FREE_SCALES, 0), (FIXED, 40), (TIED + "i ~ 0*1", 2000)]
)
def test_an_ordinal_growth_curve_finds_its_truth(lines, age):
    posterior = gibbs(growth(lines + "\ni ~ x"), table(600, age), 600, chains=2, seed=1)
    truth = {"x -> i": 0.5, "_INT -> s": 0.4, "i <-> i": 1.0}
    truth |= {"u2 | t3": 1.6, "_INT -> i": -0.5 * age} if lines == FIXED else {"u2 | t3": 1.6 + 0.5 * age}
    summary = posterior.summary().loc[list(truth)]
    assert worst((summary["mean"] - pd.Series(truth)) / summary["sd"]) < 3
    assert summary["rhat"].max() < 1.03
    assert posterior.draws["u0 | t3"].equals(posterior.draws["u3 | t3"])


def test_the_variational_fit_takes_them_too():
    estimates = fit(growth(FIXED), table(300), "variational", seed=1).summary()
    assert abs(estimates.at["u0 | t3", "estimate"] - 1.6) < 3 * estimates.at["u0 | t3", "se"]
    assert estimates.at["u1 | t2", "estimate"] == 0.4


def test_a_level_that_one_wave_lacks_keeps_its_threshold():
    frame = table().assign(u3=lambda rows: rows["u3"].clip(1))
    posterior = gibbs(growth(TIED + "i ~ 0*1"), frame, 100, seed=1)
    assert posterior.problem.specification.ordinal["u3"] == ("0", "1", "2", "3")
    assert not any("No row has" in warning for warning in posterior.warnings)


def test_a_checked_model_is_written_with_its_thresholds():
    again = build_problem(check(growth(FIXED), table()).to_graph(), table()).specification
    assert [(p.value, p.label) for p in again.threshold_order.by_variable["u3"]] == [
        (-0.8, None),
        (0.4, None),
        (None, "c"),
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("u0 | t1 = 1\nu0 | t3 = 0", r"u0 \| t1 is fixed at 1, and a higher threshold at 0"),
        ("u0 | t1 = a\nu0 | t2 = b\nu1 | t1 = b\nu1 | t2 = a", "make a threshold equal to a higher one"),
        ("u0 | t1 = a\nu0 | t2 = a", "make a threshold equal to a higher one"),
        ("u0 | t4 = 2", "has 4 levels, so its last is t3"),
        ("x | t1 = 0", "x has a threshold, but is not an ordinal column"),
        ("u0 | t1 = a\nF -> u1 = a", "ties the coefficient"),
        ("u0 | t1 = a\nu3 | t1 = a", "unclear which thresholds are tied"),
    ],
)
def test_thresholds_that_cannot_be_are_refused(lines, message):
    graph = "".join(f"F -> {name}\n" for name in [*WAVES, "x"]) + "ordinal u0 u1 u2 u3\n"
    with pytest.raises(InputError, match=message):
        build_problem(graph + lines, table().assign(u3=lambda rows: rows["u3"] + 1))
