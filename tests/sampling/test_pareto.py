import numpy as np
import pytest
from arviz_stats.base import array_stats

from dmgpy.sampling.pareto import smooth_weights


@pytest.mark.parametrize("n_draws", [100, 226, 4000])
def test_weights_and_shapes_are_those_of_arviz(n_draws):
    rng = np.random.default_rng(0)
    logs = 1e3 - np.geomspace(0.03, 5, 12)[:, None] * rng.chisquare(1, (12, n_draws))
    for found, expected in zip(smooth_weights(logs), array_stats.psislw(logs), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8)
    for alone, together in zip(smooth_weights(logs[3]), smooth_weights(logs), strict=True):
        np.testing.assert_allclose(alone, together[3])


def test_a_tail_that_underflows_or_is_flat_has_no_shape():
    weights, k = smooth_weights(np.array([1e4 * np.arange(200), np.zeros(200)]))
    assert np.isnan(k).all()
    np.testing.assert_allclose(np.exp(weights), [np.eye(200)[0], np.full(200, 1 / 200)])
