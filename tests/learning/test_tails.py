import numpy as np
import pytest

from dmgpy.learning import learn
from dmgpy.learning.inputs import standardize
from dmgpy.learning.tails import cross_kurtosis, variance_ridge, with_even_rows, with_normal_scores
from tests.learning import plain

PAIRS = np.kron(np.eye(8), [[1, 0.5], [0.5, 1]])


def sample_of(rows):
    return standardize(plain.frame(rows), None, 100)


@pytest.mark.parametrize(("kind", "n"), [("t5", 60), ("t5", 400), ("lognormal", 100)])
def test_sure_edges_are_true_and_false_ones_as_few_as_expected(kind, n):
    found = wrong = expected = 0
    for rng in np.random.default_rng(n).spawn(12):
        result = learn(plain.frame(plain.heavy_rows(rng, PAIRS, n, kind)), sweeps=60, chains=1, seed=1, jobs=1)
        ends = [result.chosen[end].map(result.graph.index) for end in ("source", "target")]
        is_false = PAIRS[ends[0], ends[1]] == 0
        assert not (result.chosen["probability"][is_false] > 0.99).any()
        found, wrong = found + (~is_false).sum(), wrong + is_false.sum()
        expected += result.details["expected_false_edges"]
    assert found > 48 and wrong <= expected + 3 * np.sqrt(expected)


def test_gaussian_rows_are_left_as_they_are():
    for rng in np.random.default_rng(0).spawn(20):
        sample = sample_of(plain.draw_rows(rng, PAIRS + rng.random(), 100))
        assert with_even_rows(with_normal_scores(sample)).scatter.tolist() == sample.scatter.tolist()
        assert variance_ridge(sample) == 0


@pytest.mark.parametrize("share_missing", [0, 0.3])
def test_kappa_is_that_of_the_rows_scales(share_missing):
    rng = np.random.default_rng(1)
    rows = plain.draw_rows(rng, PAIRS, 20_000) * np.sqrt(rng.choice([0.3, 1.7], (20_000, 1)))
    rows[rng.random(rows.shape) < share_missing] = np.nan
    assert cross_kurtosis(rows) == pytest.approx(0.49, abs=0.03)


def test_the_ridge_is_what_leaving_each_value_out_gives():
    rows = plain.heavy_rows(np.random.default_rng(2), PAIRS, 80, "t5")
    others = [np.delete(rows, k, axis=0) for k in range(80)]
    ratios = [(row - rest.mean(axis=0)) ** 2 / rest.var(axis=0, ddof=1) for row, rest in zip(rows, others, strict=True)]
    assert variance_ridge(sample_of(rows)) == pytest.approx(np.mean(ratios) - 1)


def test_the_estimate_is_of_the_values_and_keeps_a_near_dependence():
    rng = np.random.default_rng(3)
    parts = rng.lognormal(size=(500, 3))
    data = plain.frame(np.column_stack([parts, parts[:, 0] + 0.03 * rng.standard_normal(500)]))
    result = learn(data, seed=1, jobs=1)
    assert result.details["tails"]["normal_scores"] and "normal scores" in result.to_text()
    difference = np.array([1, 0, 0, -1])
    assert 1 < (difference @ result.covariance @ difference) / (data["x0"] - data["x3"]).var() < 1.5


def test_a_column_beside_its_logarithm_is_not_taken_for_a_copy():
    rows = np.random.default_rng(4).lognormal(size=(100, 4))
    result = learn(plain.frame(np.column_stack([rows, np.log(rows[:, 0])])), seed=1, jobs=1)
    assert list(result.chosen.index) == ["x0 <-> x4"]
