import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from scipy.special import gammaln

from dmgpy.covariance import log_normalizer, normalizer
from dmgpy.errors import InputError
from tests.covariance.cases import NESTED, REFERENCE, distribution_of, random_scale
from tests.harness import Z_LIMIT


def assert_meets(found, value, error=0.0):
    assert abs(found.value - value) < Z_LIMIT * np.hypot(found.standard_error, error) < 0.1


def over_correlations(graph, a, n_points=200_000):
    """log I_G(a, I) and its error: the variances integrated exactly, and the correlations over uniform points."""
    (rows, columns), size = np.transpose(graph.edges), len(graph)
    matrices = np.tile(np.eye(size), (n_points, 1, 1))
    matrices[:, rows, columns] = matrices[:, columns, rows] = np.random.default_rng(0).uniform(
        -1, 1, (n_points, len(rows))
    )
    matrices = matrices[np.linalg.eigvalsh(matrices)[:, 0] > 0]
    shapes = (a - 2 - np.array([degree for _, degree in graph.degree])) / 2
    rates = np.diagonal(np.linalg.inv(matrices), axis1=1, axis2=2) / 2
    terms = np.linalg.det(matrices) ** (-a / 2) * np.exp((gammaln(shapes) - shapes * np.log(rates)).sum(axis=1))
    terms = np.pad(terms, (0, n_points - len(terms)))
    return np.log(2 ** len(rows) * terms.mean()), terms.std() / terms.mean() / np.sqrt(n_points)


@pytest.mark.parametrize(("graph", "a"), [(nx.cycle_graph(4), 8), (nx.house_graph(), 13)])
def test_graphs_that_are_not_decomposable(graph, a):
    found = log_normalizer(graph, a, target_error=0.003, seed=1)
    assert_meets(found, *over_correlations(graph, a))
    assert found.method == "sequential Monte Carlo" and found.standard_error <= 0.003
    assert 0.3 * found.n_samples < found.effective_size < found.n_samples


@pytest.mark.parametrize("case", REFERENCE["decomposable"]["cases"], ids=lambda case: case["name"])
def test_an_exponent_for_each_vertex(case):
    assert_meets(distribution_of(case).log_normalizer(target_error=0.002, seed=1), case["log_z"])


def test_monte_carlo_meets_the_closed_form():
    """In a Hasse order every weight is the closed form. In any other they vary, and are resampled."""
    spread = np.logspace(-6, 8, 9)
    scale = (np.eye(9) + random_scale(9, 1) / 4) * np.outer(spread, spread)
    exact = log_normalizer(NESTED, 16, scale)
    assert (exact.method, exact.standard_error) == ("closed form", 0)
    forced = log_normalizer(NESTED, 16, scale, monte_carlo=True, n_samples=100, seed=1)
    assert forced.method != exact.method and forced.value == pytest.approx(exact.value, abs=1e-9)
    assert_meets(log_normalizer(NESTED, 16, scale, order=range(9), seed=1), exact.value)


@pytest.mark.parametrize(
    ("graph", "a", "order"),
    [(nx.gnp_random_graph(20, 0.3, 1), 24, None), (nx.cycle_graph(50), 8, None), (nx.star_graph(8), 20, range(9))],
    ids=["random", "cycle", "star with its hub first"],
)
def test_the_standard_error_matches_the_spread_over_seeds(graph, a, order):
    found = [log_normalizer(graph, a, n_samples=600, order=order, seed=seed) for seed in range(20)]
    values, errors = np.transpose([(one.value, one.standard_error) for one in found])
    assert 0.55 < values.std(ddof=1) / np.sqrt(np.mean(errors**2)) < 1.5  # the 99.8% range of a chi on 19
    other = log_normalizer(graph, a, order=None if order else list(graph)[::-1], target_error=0.02, seed=99)
    assert_meets(other, values.mean(), errors.mean() / np.sqrt(20))


def test_a_hopeless_constant_is_refused(monkeypatch):
    """The posterior of a wrong graph, where importance sampling is off by hundreds of nats."""
    monkeypatch.setattr(normalizer, "MOST_WORK", 3e8)
    with pytest.raises(InputError, match="do not agree"):
        log_normalizer(nx.cycle_graph(20), 5000, 2500 * (np.eye(20) + 1), seed=1)


def test_a_missed_target_is_reported(monkeypatch):
    monkeypatch.setattr(normalizer, "MOST_WORK", 2e7)
    found = log_normalizer(nx.cycle_graph(4), 8, target_error=1e-6, seed=1)
    assert found.standard_error > 1e-6 and "stopped at a standard error" in found.warnings[0]


def test_the_seed_fixes_the_result():
    first, again, other = (log_normalizer(nx.cycle_graph(5), 8, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"a": 5}, "not known to be proper"),
        ({"a": np.nan}, "exponent"),
        ({"scale": np.ones((4, 4))}, "not positive definite"),
        ({"n_samples": 0}, "number of samples"),
        ({"target_error": 0}, "target standard error"),
        ({"order": [0, 1, 2]}, "leaves out 3"),
        ({"graph": nx.gnp_random_graph(300, 0.9, 1), "a": 700}, "too large"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(InputError, match=cause):
        log_normalizer(**{"graph": nx.cycle_graph(4), "a": 8} | arguments)


def test_a_closed_form_loads_neither_numba_nor_pandas():
    code = (
        "import sys, networkx, dmgpy.covariance as c; c.log_normalizer(networkx.star_graph(3), 9); print(*sys.modules)"
    )
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "numpy" in loaded and not {"numba", "pandas"} & loaded
