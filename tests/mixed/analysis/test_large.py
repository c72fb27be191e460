"""The sparse paths against their dense twins, and the limits of size."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from dmgpy import InputError, gibbs
from dmgpy.data import CovarianceData
from dmgpy.mixed.analysis import assess, assessment, effects, modification_indices, summaries, total_effects
from dmgpy.mixed.evidence import crossvalidation, simulation
from dmgpy.mixed.evidence.bidirected import MOST_BRIDGED, score_bidirected
from dmgpy.mixed.model import implied
from dmgpy.mixed.observation import row_densities
from dmgpy.mixed.observation.gaussian import deviance
from dmgpy.mixed.observation.prediction.conditionals import Conditionals
from dmgpy.mixed.target import partition
from tests.mixed import twins
from tests.mixed.analysis import cases
from tests.mixed.cases import log_densities

P = 45
GRAPH = "\n".join(
    [f"y{j} -> y{i}" for i in range(3, P) for j in {i // 2, i - 3}]
    + ["y0 <-> y1", "y9 <-> y20", "y20 <-> y4", "y30 <-> y31"]
)


@cache
def table():
    rng = np.random.default_rng(0)
    values = (rng.standard_normal((300, P)) + rng.standard_normal((300, 1)) / 2 + 50) * np.logspace(-6, 8, P)
    return pd.DataFrame(values, columns=[f"y{i}" for i in range(P)])


@cache
def posterior():
    return gibbs(GRAPH, table(), 400, seed=1, jobs=1)


def test_sparse_densities_equal_dense_ones(monkeypatch):
    monkeypatch.setattr(row_densities, "IN_CACHE", 2000)
    problem, draws = posterior().problem, posterior().values[::20]

    assert row_densities.is_sparse(problem.specification.blocks[0], problem.moments[0])
    sparse = log_densities(problem, draws)
    monkeypatch.setattr(row_densities, "is_sparse", lambda *_: False)
    assert sparse == pytest.approx(log_densities(problem, draws), abs=1e-8)


@pytest.mark.parametrize("has_rows", [True, False])
def test_sparse_logliks_equal_dense_ones(has_rows):
    run = posterior() if has_rows else gibbs(GRAPH, CovarianceData(table().cov(), 300), 20, seed=1, jobs=1)
    (observations,), draws = run.problem.observations, run.values[-10:]
    block, moments = observations.block, observations.moments
    dense = observations.likelihood.logliks(*next(deviance.standard_moments(block, moments, draws)))
    assert deviance.sparse_logliks(block, moments, draws) == pytest.approx(dense, abs=1e-6)


def test_effects_by_source_equal_those_by_inverse(monkeypatch):
    fast, problem = effects(posterior()).table, posterior().problem
    index = problem.specification.graph.index

    def by_inverse(_, values, pairs):
        b = np.array([twins.matrices(problem.specification, own)[0] for own in values])
        inverse = np.eye(len(index)) + b
        for _ in range(len(index).bit_length()):  # the series ends, and pivoting would lose digits on these scales
            b = b @ b
            inverse += inverse @ b
        return [inverse[:, index[target], index[source]] for source, target in pairs]

    monkeypatch.setattr("dmgpy.mixed.analysis.paths.Paths._totals", by_inverse)
    monkeypatch.setattr(total_effects, "_CELLS_AT_ONCE", 1)
    slow, robust = effects(posterior()).table, fast.filter(like="robust").columns
    pd.testing.assert_frame_equal(fast.drop(columns=robust), slow.drop(columns=robust), rtol=1e-9, atol=0)
    pd.testing.assert_frame_equal(fast[robust], slow[robust], rtol=1e-4, atol=0)  # the jackknife is in single precision


def test_summaries_do_not_depend_on_their_chunks(monkeypatch):
    whole = pd.DataFrame(summaries.describe(posterior().values, 0.9))
    monkeypatch.setattr(summaries, "_CELLS_AT_ONCE", 3000)
    pd.testing.assert_frame_equal(whole, pd.DataFrame(summaries.describe(posterior().values, 0.9)), rtol=1e-9, atol=0)


def test_prior_rows_and_moments_do_not_depend_on_their_batches(monkeypatch):
    whole = simulation.sample_prior(posterior().problem, 20, seed=1, jobs=1)
    rows, summary = whole.rows, whole.summary()
    monkeypatch.setattr(implied, "BATCH_CELLS", 1)
    singly = simulation.PriorPredictive(whole.problem, whole.values, whole.seed, [])
    pd.testing.assert_frame_equal(rows, singly.rows, rtol=1e-9, atol=0)
    pd.testing.assert_frame_equal(summary, singly.summary(), rtol=1e-9, atol=0)


def test_conditionals_made_in_batches_equal_those_made_at_once(monkeypatch):
    run = cases.posterior("mediation")
    at_once = Conditionals(run.problem.specification.blocks[0], run.values[:10])
    monkeypatch.setattr(implied, "BATCH_CELLS", 300)
    batched = Conditionals(run.problem.specification.blocks[0], run.values[:10])
    for name, whole in vars(at_once).items():
        assert getattr(batched, name) == pytest.approx(whole, rel=1e-12)


def test_past_their_limit_score_tests_give_a_reason_and_the_rest_stays(monkeypatch):
    whole = assess(posterior())
    monkeypatch.setattr(modification_indices, "MOST_WORK", 1e6)
    monkeypatch.setattr(assessment, "MOST_LISTED", 5)
    result = assess(posterior())
    assert whole.untested is None
    assert len(whole.absent_edges) > len(result.absent_edges) == 0
    assert "45 variables" in result.to_dict()["untested"]
    assert result.untested in repr(result)
    assert result.untested in result.tables()[-1].note
    assert result.to_dict()["residuals"] == whole.residuals.head(5).reset_index().to_dict("records")
    pd.testing.assert_frame_equal(result.indices, whole.indices)


def test_too_many_pairs_are_refused_unless_some_are_chosen(monkeypatch):
    monkeypatch.setattr(total_effects, "MOST_PAIRS", P)
    with pytest.raises(InputError, match="the limit is 45"):
        effects(posterior())
    assert len(effects(posterior(), "y0").table)


def test_too_much_factorising_is_refused(monkeypatch):
    monkeypatch.setattr(row_densities, "is_sparse", lambda *_: False)
    monkeypatch.setattr(crossvalidation, "MOST_CUBES", P**3 - 1)
    with pytest.raises(InputError, match="91,125, and the limit is 91,124"):
        crossvalidation.cross_validate(posterior())


def test_too_many_samples_of_a_large_district_are_refused():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((30, 200))).add_prefix("y")
    with pytest.raises(InputError, match="Give at most 1,002,506"):
        score_bidirected("\n".join(f"y{i} <-> y{i + 1}" for i in range(199)), frame, 2_000_000)


@pytest.mark.parametrize("extra", ["", "_INT -> y44 = 0"])
def test_score_tests_by_block_equal_those_made_whole(extra, monkeypatch):
    run = gibbs(f"{GRAPH}\n{extra}", table(), 50, seed=1, jobs=1)
    by_block = assess(run).absent_edges
    monkeypatch.setattr(modification_indices, "independent_parts", lambda _, __, groups: [np.arange(len(groups))])
    assert len(run.problem.specification.free_ties()) > partition.SMALL_PART
    pd.testing.assert_frame_equal(by_block.sort_index(), assess(run).absent_edges.sort_index(), atol=1e-8)


def test_too_large_a_district_is_refused():
    names = [f"y{i}" for i in range(MOST_BRIDGED // 2 + 1)]
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((30, len(names))), columns=names)
    with pytest.raises(InputError, match="needs bridge sampling"):
        score_bidirected("\n".join(f"y{i} <-> y{i + 1}" for i in range(len(names) - 1)), frame)
