"""A fit by districts against the same fit made whole."""

import numpy as np
import pandas as pd
import pytest

from dmgpy import CovarianceData, InputError
from dmgpy.mixed.fitting import fit, limits, uncertainty
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target import partition

P = 16
PATHS = [f"y{j} -> y{i}" for i in range(3, P) for j in {i // 2, i - 3}] + ["y0 <-> y1", "y9 <-> y11", "y11 <-> y4"]
EXTRAS = {
    "plain": [],
    "a cycle": ["cyclic", "y12 -> y9"],
    "labels": ["y0 -> y14 = a", "y1 -> y8 = a", "y2 -> y5 = b", "y1 -> y4 = c", "both := b * c", "_INT -> y7 = 2"],
    "unidentified": ["y16 -> y17", "y16 <-> y17"],
    "a tied covariance": ["y16 <-> y16 = 1", "y17 <-> y17 = 1", "y16 <-> y17 = r", "y2 <-> y3 = r"],
}


def table():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((400, P + 2)) + rng.standard_normal((400, 1)) + 3
    return pd.DataFrame(values).add_prefix("y")


@pytest.mark.parametrize(("method", "has_rows"), [("ml", True), ("map", True), ("ml", False)])
@pytest.mark.parametrize("name", EXTRAS)
def test_a_fit_by_blocks_equals_the_whole(name, method, has_rows, monkeypatch):
    graph = "\n".join(line for line in PATHS + EXTRAS[name] if has_rows or "_INT" not in line)
    data = table() if has_rows else CovarianceData(table().cov(), 400)
    whole = fit(graph, data, method)
    for module in (partition, uncertainty):
        monkeypatch.setattr(module, "SMALL_PART", 1)
    split, specification = fit(graph, data, method), whole.problem.specification
    assert len(limits.independent_parts(specification, whole.problem.moments, specification.free_ties())) > 8
    assert whole.converged and split.converged
    pd.testing.assert_frame_equal(split.summary(), whole.summary(), rtol=1e-4, atol=1e-5)
    assert (split.df, split.warnings, split.loglik) == (whole.df, whole.warnings, pytest.approx(whole.loglik))


def test_the_limits_count_a_block_and_the_whole(monkeypatch):
    monkeypatch.setattr(partition, "SMALL_PART", 1)
    monkeypatch.setattr(limits, "MOST_PARAMETERS", 20)
    graph = "\n".join(PATHS)
    limits.check_size(build_problem(graph, table()), "ml")
    for data, method in ((table(), "variational"), (table().mask(np.eye(400, P + 2) > 0), "ml")):
        with pytest.raises(InputError, match="must be estimated together, and `fit` takes 20"):
            fit(graph, data, method)
    monkeypatch.setattr(limits, "MOST_IN_ALL", 30)
    with pytest.raises(InputError, match="takes 30"):
        fit(graph, table())
