import numpy as np
import pytest

from dmgpy.mixed.problem import build_problem
from tests.mixed import twins


def scattered(n_variables, cyclic):
    """Several strips of variables, numbered against their arrows, with errors joined across strips and parts apart."""
    rng = np.random.default_rng(n_variables)
    names = [f"y{k}" for k in rng.permutation(n_variables)]
    lines = {f"{names[j]} -> {names[i]}" for i in range(1, n_variables) if i % 7 for j in rng.integers(i, size=2)}
    lines |= {f"{names[i]} <-> {names[-1 - i]}" for i in range(0, n_variables // 2, 3)}
    lines |= {f"variables {' '.join(names)}", *(f"F -> {name}" for name in names[-3:])}
    lines |= {"cyclic", f"{names[1]} -> {names[0]}"} if cyclic else set()
    return build_problem("\n".join(sorted(lines)), twins.noise(sorted(names), 200))


@pytest.mark.parametrize(("n_variables", "cyclic"), [(4, False), (63, False), (150, False), (150, True)])
def test_covariances_and_their_sums_equal_dense_algebra(n_variables, cyclic):
    problem = scattered(n_variables, cyclic)
    values = np.random.default_rng(0).uniform(-0.7, 0.7, (50, len(problem.columns)))
    means, covariances = map(np.array, zip(*(twins.moments(problem.specification, v) for v in values), strict=True))
    total, variances = problem.equations.summed_covariance(values)
    np.testing.assert_allclose(problem.equations.mean(values), means, atol=1e-12)
    np.testing.assert_allclose(problem.equations.covariance(values), covariances, atol=1e-12)
    np.testing.assert_allclose(total, covariances.sum(axis=0), atol=1e-11)
    np.testing.assert_allclose(variances, covariances.diagonal(0, 1, 2), atol=1e-12)


def test_loops_that_feed_each_other_equal_dense_algebra(monkeypatch):
    monkeypatch.setattr("dmgpy.mixed.model.implied.BATCH_CELLS", 100)
    loops = "cyclic\nd -> b\nb -> d\nb -> c\nc -> F\nF -> e\ne -> c\ne -> F\nF -> a\nf -> d\nf -> e\n"
    problem = build_problem(loops + "b <-> d\nd <-> e\nf <-> c", twins.noise("abcdef", 30))
    values, equations = np.random.default_rng(0).uniform(-0.6, 0.6, (20, len(problem.columns))), problem.equations
    means, covariances = map(np.array, zip(*(twins.moments(problem.specification, v) for v in values), strict=True))
    effects = np.linalg.inv([np.eye(7) - twins.matrices(problem.specification, v)[0] for v in values])
    np.testing.assert_allclose(equations.total_effects(values), effects, atol=1e-12)
    for source, totals in enumerate(equations.effects_of(values, range(7))):
        column = np.column_stack([totals.get(target, np.zeros(20)) for target in range(7)])
        np.testing.assert_allclose(column, effects[:, :, source], atol=1e-12)
    np.testing.assert_allclose(equations.mean(values), means, atol=1e-12)
    np.testing.assert_allclose(equations.covariance(values), covariances, atol=1e-12)
    np.testing.assert_allclose(equations.summed_covariance(values)[0], covariances.sum(axis=0), atol=1e-11)
