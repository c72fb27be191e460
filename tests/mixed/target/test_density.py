"""The compiled density against its dense twin, and its gradient against differences."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmgpy import Model
from dmgpy.mixed.kernels.log_density import COVARIANCE
from dmgpy.mixed.mcmc.reparameterize import reparameterized, to_reparameterized
from dmgpy.mixed.mcmc.sampler import sampler_for
from dmgpy.mixed.posterior import sample_posterior
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target import start
from dmgpy.sampling.chains import RunLength
from tests.mixed import twins

FACTORS = "F -> a\nF -> b\nF -> c\nG -> d\nG -> e\nG -> f\n"
SQUARE = "a <-> b\nb <-> d\nd <-> e\ne <-> a\n"
MODELS = {
    "regression": ("a -> c\nb -> c\nc -> d\na <-> b", ""),
    "latents and a 4-cycle": (FACTORS + SQUARE + "F -> G", ""),
    "a latent joined to a column": (FACTORS + "F <-> G\nG <-> a", "_INT -> F 1 2\nc <-> c 3"),
    "stated": (FACTORS + SQUARE + "F -> G", "df 3\na <-> d 0.3\na <-> a 2\nF -> a 2 1 true\n_INT -> b 1 1 true"),
    "per district": (FACTORS + "F <-> G", "df 0.5 per-district\nF -> b 1 3\nF <-> F 2 true"),
    "a 6-cycle": ("a <-> b\nb <-> c\nc <-> d\nd <-> e\ne <-> f\nf <-> a", ""),
    "bows in a wide district": ("correlated a b c d\na -> b\ne -> a\nf -> c\ne -> f", "df 2"),
    "known means": ("a -> b\nb <-> c", "_INT -> a 1 1 true\n_INT -> b 0 1 true\n_INT -> c -2 1 true"),
    "feedback": ("cyclic\na -> c\nb -> d\nc -> d\nd -> e\ne -> c\nc <-> d", ""),
    "two loops": ("cyclic\na -> b\nb -> a\nb -> c\nc -> d\nd -> e\ne -> c\nf -> a\nf -> d", ""),
    "labels": (FACTORS + "F -> b = l\nG -> e = l\na <-> a = v\nd <-> d = v\n_INT -> b = m\n_INT -> e = m\na <-> c", ""),
    "tied covariances": (SQUARE + "a <-> b = s\nd <-> e = s\nb <-> d = 0.2\nb <-> b = 3", ""),
    "fixed variances": (FACTORS + "F <-> G\nF <-> F = 1\nG <-> G = 2", ""),
    "distributions": (
        FACTORS + SQUARE + "F <-> G\nc <-> c = v\nf <-> f = v",
        "residuals half_t(3, 2)[sd]\nF <-> F gamma(2, 3)\ncorrelations lkj(2)\n"
        "a <-> b beta(4, 2)\nF <-> G normal(0.2, 0.3)\nF -> b normal(1, 0.5)",
    ),
    "a tail on a clique": ("correlated a b c d\nd <-> e\ne <-> f", ""),
    "a second-order factor": (FACTORS + "H -> F\nH -> G\nH -> a\nH <-> H = 1\nF -> b = 0.5", ""),
    "latents in a loop, with causes": (
        "cyclic\nF -> a\nF -> b\nG -> c\nG -> d\nF -> G\nG -> F\ne -> F\nf -> F\nf -> G",
        "",
    ),
    "growth": (
        "\n".join(f"I -> {y} = 1\nS -> {y} = {t}\n_INT -> {y} = 0" for t, y in enumerate("abcd"))
        + "\n_INT -> I\n_INT -> S\nI <-> S",
        "",
    ),
}


def natural(target, work, point):
    """The parameters at a point, in the data's units."""
    target.evaluate(work, point[None])
    slots = np.concatenate([work.slots[: target.layout.first_entry], work.entries[COVARIANCE]])
    return np.array([slots[target.layout.slot[p]] * target.unit[p] for p in target.specification.parameters])


def differences(function, point):
    steps = 1e-6 * np.eye(len(point))
    return np.array([(function(point + step) - function(point - step)) / 2e-6 for step in steps])


def points(target, work, count):
    rng = np.random.default_rng(1)
    return [start.scatter(target, work, start.rough_estimate(target), 1.0, rng) for _ in range(count)]


def distance_from_twin(problem, coordinates):
    """How much the difference of the two log densities varies from point to point."""
    target = coordinates(problem.target())
    work, free = target.new_work(), [target.specification.position[tie[0]] for tie in target.ties]
    gaps = []
    for plain in points(problem.target(), work, 3):
        point = to_reparameterized(target, plain)
        jacobian = differences(lambda x: natural(target, work, x)[free], point)
        twin = twins.log_posterior(problem, natural(target, work, point)) + np.linalg.slogdet(jacobian)[1]
        gaps.append(target.evaluate(work, point[None])[0][0] - twin)
    return np.ptp(gaps)


@pytest.mark.parametrize(("n", "coordinates"), [(4, lambda target: target), (15, reparameterized)])
@pytest.mark.parametrize("name", MODELS)
def test_density_equals_its_twin_but_for_a_constant(name, n, coordinates):
    assert distance_from_twin(build_problem(Model(*MODELS[name]), twins.noise("abcdef", n)), coordinates) < 1e-6


@pytest.mark.parametrize("name", MODELS)
def test_bands_of_one_district_give_the_whole_blocks_density(name, monkeypatch):
    problem = build_problem(Model(*MODELS[name]), twins.noise("abcdef", 15))
    target = problem.target()
    whole = target.new_work()
    monkeypatch.setattr("dmgpy.mixed.target.scatter.BAND_CELLS", 1)
    banded, at = target.new_work(), np.array(points(target, whole, 2))
    assert len(banded.scatter.bands) + len(banded.indicators.rows) == len(target.layout.districts)
    assert len(whole.scatter.bands) == 1 or len(whole.indicators.rows)
    for found, expected in zip(target.evaluate(banded, at), target.evaluate(whole, at), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("log_variance", [-1, -9, -20])
def test_products_of_rows_give_the_indicators_errors_however_small(log_variance, monkeypatch):
    """Wide enough for the triangle's rows to be short, and for the latents' band to skip the data's columns."""
    names = [f"y{k}" for k in range(20)]
    lines = [f"{'FG'[k // 10]} -> {name}" for k, name in enumerate(names)] + ["F -> y12", "G -> y3", "F <-> G"]
    problem = build_problem(Model(lines), twins.noise(names, 50))
    quick = problem.target()
    monkeypatch.setattr("dmgpy.mixed.target.scatter.MOST_LOADINGS", 0)
    plain = problem.target()
    assert [len(target.new_work().indicators.rows) for target in (quick, plain)] == [20, 0]
    at = np.array(points(plain, plain.new_work(), 2))
    at[:, plain.leaders[problem.specification.variance("y3")]] = log_variance
    for found, expected in zip(*(target.evaluate(target.new_work(), at) for target in (quick, plain)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6 if log_variance > -20 else 1e-3)


@pytest.mark.parametrize("priors", ["", "regressions normal(0.2, 0.5)"])
def test_a_regression_with_more_parents_than_rows_keeps_its_density_and_mixes(priors):
    names = [f"x{k}" for k in range(12)]
    problem = build_problem(Model([f"{name} -> y" for name in names], priors), twins.noise([*names, "y"], 10))
    target = sampler_for(problem).target
    assert (target.coordinates.times < target.size).any()
    assert distance_from_twin(problem, lambda _: target) < 1e-6
    work = target.new_work()
    (point,) = points(target, work, 1)
    slopes = differences(lambda x: target.evaluate(work, x[None])[0][0], point)
    np.testing.assert_allclose(target.evaluate(work, point[None])[1][0], slopes, rtol=1e-5, atol=1e-5)
    run = sample_posterior(problem, RunLength(1000, chains=2), seed=1, jobs=1).run
    assert np.nanmin(run.diagnostics.ess_bulk) > 300


def test_the_samplers_coordinates_keep_a_variance_of_any_size():
    plain = build_problem(Model(FACTORS + "F -> G"), twins.noise("abcdef", 100)).target()
    target, point = reparameterized(plain), start.rough_estimate(plain)
    point[plain.coordinates.first_positive :] = np.linspace(-30, 8, 8)
    moved = to_reparameterized(target, point)
    np.testing.assert_allclose(natural(target, target.new_work(), moved), natural(plain, plain.new_work(), point), 1e-9)


@st.composite
def random_lines(draw):
    """An acyclic mixed graph on six columns and maybe a latent, whose marker is held."""
    names = draw(st.sampled_from(["abcdef", "aGbcdef"]))
    edges = st.sets(st.sampled_from(list(combinations(names, 2))), max_size=10)
    lines = [f"{x} -> {y}" for x, y in sorted(draw(edges))] + [f"{x} <-> {y}" for x, y in sorted(draw(edges))]
    return [*lines, "variables a b c d e f", *["G -> f = 1"] * ("G" in names)]


@given(random_lines())
def test_density_equals_its_twin_on_random_graphs(lines):
    assert distance_from_twin(build_problem("\n".join(lines), twins.noise("abcdef", 9)), reparameterized) < 1e-6


@given(random_lines(), st.randoms())
def test_the_order_of_rows_columns_and_lines_does_not_matter(lines, random):
    frame = twins.noise("abcdef", 9)
    shuffled = frame.loc[random.sample(range(9), 9), random.sample("abcdef", 6)]
    one, other = (
        build_problem("\n".join(lines), frame),
        build_problem("\n".join(random.sample(lines, len(lines))), shuffled),
    )
    target, first = one.target(), one.specification
    work = target.new_work()
    values = np.array([natural(target, work, point) for point in points(target, work, 2)])
    moved = values[:, [first.position[first.find(p.source, p.arrow, p.target)] for p in other.specification.parameters]]
    assert [twins.log_posterior(other, row) for row in moved] == pytest.approx(
        [twins.log_posterior(one, row) for row in values]
    )


@pytest.mark.parametrize("maximize", [None, "posterior", "likelihood"])
@pytest.mark.parametrize("name", MODELS)
def test_gradient_equals_differences(name, maximize):
    target = build_problem(Model(*MODELS[name]), twins.noise("abcdef", 15)).target(maximize)
    target = target if maximize else reparameterized(target)
    work = target.new_work()
    (point,) = points(target, work, 1)
    expected = differences(lambda x: target.evaluate(work, x[None])[0][0], point)
    np.testing.assert_allclose(target.evaluate(work, point[None])[1][0], expected, rtol=1e-5, atol=1e-5)


def test_gradient_in_ordinal_locations_and_scales():
    frame = twins.noise("abcdef", 30)
    frame[["b", "c"]] = (frame[["b", "c"]] > frame[["b", "c"]].mean()) * 1 + (frame[["b", "c"]] > 1.5)
    sampler = sampler_for(build_problem(Model(FACTORS + "ordinal b c\nb -> c\nc -> f\nb <-> d"), frame))
    target, state = sampler.target, sampler.state_at(start.rough_estimate(sampler.target))
    point = state.metric.centre + 0.1
    expected = differences(lambda x: target.evaluate(state.work, x[None])[0][0], point)
    np.testing.assert_allclose(target.evaluate(state.work, point[None])[1][0], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("lines", ["", "ordinal b"])
def test_the_scatter_from_the_changed_cells_is_that_of_the_whole_table(lines):
    frame, rng = twins.noise("abcdefghij", 200), np.random.default_rng(0)
    frame = frame.assign(b=frame["b"].rank() % 3).mask(rng.random(frame.shape) < [0.3, 0.1, *[0.01] * 8])
    sampler = sampler_for(build_problem(Model(FACTORS + "correlated g h i j\n" + lines), frame))
    state = sampler.start(rng)
    sampler.advance(state, rng, 3, 1)
    table = state.table
    values, root = table.values[:, :11], np.triu(table.scatter[:11, :11])
    np.testing.assert_allclose(root.T @ root, table.complete_scatter[0, :, :11] + values.T @ values, atol=1e-9)


def test_a_point_out_of_range_leaves_no_trace():
    target = build_problem(Model(*MODELS["latents and a 4-cycle"]), twins.noise("abcdef", 15)).target()
    work = target.new_work()
    (point,) = points(target, work, 1)
    values, gradients = target.evaluate(work, np.array([point, point * 1e3, point * np.nan, -point * 1e200, point]))
    assert values[0] == values[-1] > values[1:-1].max()
    assert (gradients[0] == gradients[-1]).all()
