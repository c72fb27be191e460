import math

import numpy as np
import pytest

from dmgpy.sampling.bridge import StudentT, Unavailable, log_integral, log_integral_near


def gaussian(points):
    return -0.5 * (points**2).sum(axis=1), -points


def log_gammas(points):
    """Logs of Gamma(2) variables, which are skewed. The integral is 1."""
    points = points.clip(max=50)
    return (2 * points - np.exp(points)).sum(axis=1), 2 - np.exp(points)


def test_the_error_is_calibrated_on_skewed_and_autocorrelated_draws():
    rng = np.random.default_rng(0)
    found = [
        log_integral(log_gammas, np.repeat(np.log(rng.gamma(2, size=(600, 6))), 5, axis=0), rng) for _ in range(150)
    ]
    z = np.array([own.value / own.standard_error for own in found])
    assert abs(z.mean()) < 0.35
    assert 0.8 < z.std() < 1.25


def test_gradients_make_few_draws_enough_in_many_dimensions():
    rng = np.random.default_rng(1)
    found = log_integral(gaussian, rng.standard_normal((2400, 300)), rng)
    assert found.standard_error < 0.03
    assert abs(found.value - 150 * math.log(2 * math.pi)) < 4 * found.standard_error


def test_draws_of_another_density_give_another_answer():
    rng = np.random.default_rng(2)
    found = log_integral(log_gammas, np.log(rng.gamma(3, size=(4000, 6))), rng)
    assert abs(found.value) > 6 * found.standard_error


@pytest.mark.parametrize(
    ("draws", "reason"),
    [
        (np.random.default_rng(3).standard_normal((50, 2)), "too few"),
        (np.ones((500, 2)), "stuck"),
        (np.zeros((10, 4000)), "up to 3,000"),
    ],
)
def test_what_cannot_be_trusted_is_refused(draws, reason):
    with pytest.raises(Unavailable, match=reason):
        log_integral(gaussian, draws, np.random.default_rng(0))


def test_samples_that_do_not_overlap_are_refused():
    rng = np.random.default_rng(4)
    with pytest.raises(Unavailable, match="too far from normal"):
        log_integral(log_gammas, np.log(rng.gamma(2, size=(900, 250))), rng)


def test_importance_sampling_finds_its_way_and_is_calibrated():
    rng, far = np.random.default_rng(5), StudentT(np.full(4, -3.0), 3 * np.eye(4), 5.0)
    found = [log_integral_near(lambda x: log_gammas(x)[0], far, None, 0.02, rng) for _ in range(60)]
    z = np.array([own.value / own.standard_error for own in found])
    assert abs(z.mean()) < 0.5
    assert 0.7 < z.std() < 1.3
