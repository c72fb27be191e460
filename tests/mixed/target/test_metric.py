"""The metric's blocks, and its tiles against the dense matrices that they stand for."""

import numpy as np
import pandas as pd
import pytest

from dmgpy import Model
from dmgpy.mixed.kernels.hamiltonian import ACCEPTED, CENTRE, FORCE, POINT, POSITION, STEP_SIZE, WITH_MEAN
from dmgpy.mixed.mcmc.sampler import sampler_for
from dmgpy.mixed.mcmc.sign_flip import try_sign_flip
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target import modes, partition, start
from dmgpy.mixed.target.laplace import coupled_laplace, curvatures, laplace
from dmgpy.mixed.target.metric import Metric, PartitionedMetric
from tests.mixed import group_cases, twins

FACTORS = "F -> a\nF -> b\nF -> c\nG -> d\nG -> e\nG -> f\nF -> G\n"


def owners(graph):
    target = build_problem(Model(graph), twins.noise("abcdef", 40)).target()
    return {"".join(sorted({target.ties[k][0].target for k in block})) for block in target.parts}


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (FACTORS, {"Fabc", "Gdef"}),
        (FACTORS + "c <-> d", {"FGabcdef"}),
        ("a -> b\nb -> c\nc <-> d\nd -> e = k\na -> f = k", {"a", "b", "cd", "ef"}),
        ("cyclic\na -> c\nb -> d\nc -> d\nd -> c\nindependent a b", {"a", "b", "cd"}),
    ],
)
def test_blocks_follow_the_graph(graph, expected, monkeypatch):
    monkeypatch.setattr(partition, "SMALL_PART", 0)
    assert owners(graph) == expected


def test_a_small_model_has_one_block():
    assert owners(FACTORS) == {"FGabcdef"}


def test_independent_blocks_share_their_probes_of_the_curvature(monkeypatch):
    monkeypatch.setattr(partition, "SMALL_PART", 0)
    target = build_problem(
        Model("a -> b\nb -> c\na -> c\nc <-> d\nd -> e\ne <-> f"), twins.noise("abcdef", 400)
    ).target()
    work = target.new_work()
    mode, _ = modes.climb(target, work, start.rough_estimate(target))
    root = laplace(target, work, mode).points(np.eye(target.size)) - mode
    assert len(target.parts) == 4
    np.testing.assert_allclose(
        root @ curvatures(target, work, mode, [np.arange(target.size)])[0] @ root.T,
        np.eye(target.size),
        atol=0.01,
    )


def chain_with_scattered_blocks():
    sampler, rng = sampler_for(build_problem(Model(FACTORS), twins.noise("abcdef", 40))), np.random.default_rng(0)
    state, size = sampler.start(rng), sampler.target.size
    parts = [np.sort(part) for part in np.split(rng.permutation(size), [1, 6])]
    centre = state.metric.centre
    metrics = [Metric(centre[k], rng.normal(0, 0.05, (len(k), len(k)))) for k in parts]
    state.install(PartitionedMetric(parts, metrics, rng.normal(0, 0.2, (size, 9)), rng.normal(0, 0.05, (9, size))))
    return sampler, state, rng


def assert_in_step(sampler, state, centre, root):
    point, position, force = state.flow.state[[POINT, POSITION, FORCE], : sampler.target.size]
    _, (gradient,) = sampler.target.evaluate(state.work, point[None], bool(state.flow.numbers[WITH_MEAN]))
    np.testing.assert_allclose(point, centre + position @ root, atol=1e-12)
    np.testing.assert_allclose(force, position + root @ gradient, atol=1e-10)


def test_the_kernels_products_are_those_of_the_dense_root():
    sampler, state, rng = chain_with_scattered_blocks()
    before, centre = state.flow.state[POINT].copy(), state.metric.centre
    root = state.metric.points(np.eye(len(centre))) - centre
    state.flow.numbers[STEP_SIZE] = 1e-13
    sampler.advance(state, rng, 1, 1)
    np.testing.assert_allclose(state.flow.state[POINT], before, atol=1e-9)  # through the inverse, and back
    state.flow.numbers[STEP_SIZE] = 0.3
    sampler.advance(state, rng, 5, 1)
    assert_in_step(sampler, state, centre, root)


def test_a_reversal_mirrors_the_metric():
    sampler, state, rng = chain_with_scattered_blocks()
    centre = state.metric.centre
    root = state.metric.points(np.eye(len(centre))) - centre
    signs = np.array([-1.0 if first.name in ("G -> e", "G -> f") else 1.0 for first, *_ in sampler.target.ties])
    state.flow.state[POINT, : len(signs)] *= signs  # so that going back gains
    while (state.flow.state[CENTRE, : len(signs)] == centre).all():
        try_sign_flip(sampler.target, state.work, state.flow, [signs], rng)
    sampler.advance(state, rng, 5, 1)
    assert_in_step(sampler, state, centre * signs, root * signs)


def test_a_path_that_overflows_leaves_no_trace():
    sampler, rng = sampler_for(build_problem(Model(FACTORS), twins.noise("abcdef", 40))), np.random.default_rng(0)
    state = sampler.start(rng)
    tuned = state.metric
    for sd in np.geomspace(1, 1000, 10):
        state.install(PartitionedMetric.isotropic(tuned.parts, tuned.centre, sd))
        sampler.advance(state, rng, 10, 1)
    state.install(tuned)
    state.flow.numbers[[ACCEPTED, STEP_SIZE]] = 0.0, 0.1
    sampler.advance(state, rng, 50, 1)
    assert state.flow.numbers[ACCEPTED] > 25


def test_a_border_of_shared_coordinates_loses_nothing_of_the_curvature(monkeypatch):
    monkeypatch.setattr(partition, "MOST_UNBORDERED", 0)
    monkeypatch.setattr(partition, "SMALL_PART", 20)
    model = group_cases.FACTORS + "group site\nequal loadings intercepts means"
    problem = build_problem(model, group_cases.rows(5))
    target, work = problem.target(), problem.target().new_work()
    mode, _ = modes.climb(target, work, start.rough_estimate(target), 1e-8)
    metric = laplace(target, work, mode)
    root = metric.points(np.eye(target.size)) - mode
    (curvature,) = curvatures(target, work, mode, [np.arange(target.size)])
    assert target.has_border and len(target.parts) > 3
    np.testing.assert_allclose(root @ curvature @ root.T, np.eye(target.size), atol=0.03)
    np.testing.assert_allclose(metric.whiten_gradient(np.eye(target.size)), root.T, atol=1e-12)
    assert metric.log_volume == pytest.approx(np.linalg.slogdet(root)[1])


def test_a_few_directions_mend_parts_that_depend_on_each_other(monkeypatch):
    monkeypatch.setattr(partition, "MOST_JOINED", 20)
    monkeypatch.setattr(partition, "SMALL_PART", 10)
    rng, names = np.random.default_rng(0), [f"y{k}" for k in range(60)]
    factors = rng.standard_normal((500, 3)) + rng.standard_normal((500, 1))
    rows = pd.DataFrame(np.repeat(factors, 20, axis=1) + rng.standard_normal((500, 60)), columns=names)
    lines = [f"F{k // 20} -> {name}" for k, name in enumerate(names)] + ["correlated F0 F1 F2"]
    target = build_problem(Model(lines), rows).target()
    work = target.new_work()
    mode, _ = modes.climb(target, work, start.rough_estimate(target))
    (curvature,) = curvatures(target, work, mode, [np.arange(target.size)])

    def condition(metric):
        root = metric.moves(np.eye(target.size))
        return np.linalg.cond(root @ curvature @ root.T)

    mended = coupled_laplace(target, work, mode, rng)
    assert condition(laplace(target, work, mode)) > 30
    assert condition(mended) < 3 and len(mended.right) < target.size / 4
