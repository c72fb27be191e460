import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from dmgpy.chain import Prior, discoveries, fit
from tests.chain.cases import PILOT_RESPONSES, pilot_data
from tests.harness import Z_LIMIT

PARTS = [f"t{k}" for k in range(10)]
LINKS = [("t0", "t1"), ("t1", "t2"), ("t4", "t7")]


def composition(n=400, seed=1):
    """Shares of amounts that have three links, and a dose that acts on the first alone."""
    rng, precision = np.random.default_rng(seed), pd.DataFrame(np.eye(10), PARTS, PARTS)
    for (a, b), entry in zip(LINKS, [-0.4, -0.4, 0.4], strict=True):
        precision.loc[a, b] = precision.loc[b, a] = entry
    sigma, dose = np.linalg.inv(precision), rng.standard_normal(n)
    amounts = np.exp(np.outer(2 * dose, sigma[0]) + rng.multivariate_normal(np.zeros(10), sigma, n))
    return pd.DataFrame(amounts / amounts.sum(axis=1, keepdims=True), columns=PARTS).assign(dose=dose)


def test_the_tests_are_those_of_regressions_where_there_is_no_skew():
    half = pilot_data() - pilot_data().mean()
    frame = pd.concat([half, -half])
    tests = fit(frame, "fibre:protein", "bact:rum", draws=False).discoveries
    x = frame.drop(columns="rum")
    slopes, (squares,), *_ = np.linalg.lstsq(x, frame["rum"])
    t = slopes / np.sqrt(squares / 52 * np.linalg.inv(x.T @ x).diagonal())
    found = pd.concat([tests.effect_tests, tests.link_tests]).query("b == 'rum'")
    assert_allclose(found["p"], 2 * stats.t(52).sf(np.abs(t)), rtol=1e-6)
    assert_allclose(found["partial"], t / np.sqrt(52 + t**2))
    assert_allclose(tests.link_tests["q"], stats.false_discovery_control(tests.link_tests["p"]))


def test_planted_links_and_effects_are_found_and_closure_makes_none():
    result = fit(composition(), "dose", PARTS, log_ratio="t9", fdr=0.01, draws=False)
    assert (sorted(result.links), result.effects) == (LINKS, [("dose", "t0")])
    assert_allclose(result.discoveries.link_tests["partial"][["t0 -- t1", "t4 -- t7"]], [0.4, -0.4], atol=0.15)
    assert result.to_dict()["links"] == [list(pair) for pair in result.links]


def test_the_reference_does_not_matter():
    first, last = (fit(composition(), "dose", PARTS, log_ratio=name, draws=False) for name in ("t0", "t9"))
    assert_allclose(*(np.sort(result.discoveries.link_tests["p"]) for result in (first, last)), atol=1e-5)
    assert ("t0", "t1") not in first.links and "t1 -- t0" in first.to_text()


@pytest.mark.parametrize(("parts", "n"), [(6, 100), (12, 30)])
def test_false_links_and_effects_keep_their_rate_under_closure(parts, n):
    rng, names, counts = np.random.default_rng(1), PARTS + ["t10", "t11"], []
    for _ in range(150):
        x, logs = rng.standard_normal((n, 2)), rng.standard_normal((n, parts)) * rng.uniform(0.2, 2, parts)
        x, y = np.column_stack([np.ones(n), x]), logs[:, :-1] - logs[:, -1:]
        found, _ = discoveries.discover(
            x, y, ["a", "b"], names[: parts - 1], "ref", np.zeros((2, parts - 1), bool), 0.05
        )
        counts.append(
            [[(t["q"] <= 0.05).any(), (t["p"] < 0.05).mean()] for t in (found.link_tests, found.effect_tests)]
        )
    any_found, small_p = np.mean(counts, axis=0).T
    assert any_found.max() < 0.05 + Z_LIMIT * np.sqrt(0.05 * 0.95 / 150)
    assert_allclose(small_p, 0.05, atol=0.02)


def test_a_rare_treatment_makes_no_effects_on_skewed_responses():
    rng, x = np.random.default_rng(1), np.column_stack([np.ones(150), np.arange(150) < 3])
    tests = (
        discoveries.discover(x, rng.exponential(size=(150, 10)), ["x"], PARTS, None, np.zeros((1, 10), bool), 0.05)[0]
        for _ in range(300)
    )
    assert np.mean([(test.effect_tests["p"] < 0.002).mean() for test in tests]) < 0.002 + Z_LIMIT * np.sqrt(
        0.002 / 3000
    )


def test_what_cannot_be_tested_is_not_reported():
    few = fit(pilot_data()[:8], "fibre:protein", "bact:rum", draws=False)
    assert few.links == [] and "needs 9 rows, and there are 8" in " ".join(few.warnings)
    assert "told from closure" in fit(composition(), "dose", PARTS[:4], log_ratio="t0", draws=False).warnings[0]
    frame = pilot_data().eval("twice = 2 * fibre")
    result = fit(frame, "fibre:protein,twice", "bact:rum", Prior(zeros=["antibiotic -> bact"]), draws=False)
    tested = {f"{x} -> {y}" for x in ("antibiotic", "protein") for y in PILOT_RESPONSES} - {"antibiotic -> bact"}
    assert set(result.discoveries.effect_tests.index) == tested
