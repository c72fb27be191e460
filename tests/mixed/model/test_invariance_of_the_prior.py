"""What a user chose only to write the model down reaches neither the implied moments nor the marginal likelihood."""

import math

import numpy as np
import pandas as pd
import pytest

from dmgpy import Model, fit, gibbs, marginal_likelihood
from tests.harness import Z_LIMIT, worst, z_between

N = 40


def table():
    rng = np.random.default_rng(3)
    x, z, f, g, slope = rng.standard_normal((5, N))
    f, g = f + 0.5 * x, g + 0.6 * f
    columns = {f"a{k}": unit * (0.8 * f + rng.standard_normal(N)) for k, unit in enumerate([1, 20, -0.1, 3], 1)}
    columns |= {f"b{k}": 0.7 * g + rng.standard_normal(N) + k for k in (1, 2, 3)}
    columns |= {f"t{k}": 5 + f + (0.3 + 0.4 * slope) * k + rng.standard_normal(N) for k in range(5)}
    return pd.DataFrame(columns | {"x": x, "z": z + 0.5 * x})


def growth(times, order="isq"):
    powers = {name: power for power, name in enumerate("isq") if name in order}
    lines = [f"{name} =~ " + " + ".join(f"{t ** powers[name]}*t{k}" for k, t in enumerate(times)) for name in order]
    return Model.from_lavaan("\n".join([*lines, f"{' + '.join(order)} ~ x"]), defaults="growth")


SEM = "f =~ {}\ng =~ {}\ng ~ f + x\nf ~ x"
FIRST = SEM.format("a1 + a2 + a3 + a4", "b1 + b2 + b3")
SECOND_ORDER = "f =~ a1 + a2 + a3\ne =~ t0 + t1 + t2\ng =~ b1 + b2 + b3\nh =~ {}"
PAIRS = {
    "markers": (FIRST, SEM.format("a3 + a1 + a2 + a4", "b2 + b3 + b1")),
    "std-lv": (FIRST, Model.from_lavaan(FIRST, std_lv=True)),
    "order of lines": ("f =~ a1 + a2 + a4\ng =~ b1 + b2 + b3", "g =~ b3 + b2 + b1\nf =~ a4 + a2 + a1"),
    "the marker of factors": (SECOND_ORDER.format("f + e + g"), SECOND_ORDER.format("g + e + f")),
    "tied markers": (
        "f =~ 1*t0 + k*t1 + l*t2\ng =~ 1*b1 + k*b2 + l*b3",
        "f =~ NA*t0 + j*t0 + 1*t1 + l*t2\ng =~ NA*b1 + j*b1 + 1*b2 + l*b3",
    ),
    "effects coding": (
        FIRST,
        SEM.format("NA*a1 + j*a1 + k*a2 + l*a3 + a4", "NA*b1 + m*b1 + n*b2 + o*b3")
        + "\nj + k + l == 3\no == 3 - m - n",
    ),
    "ages": (growth(range(5), "is"), growth(range(11, 16), "si")),
    "years, squared": (growth(range(5)), growth(range(2018, 2023), "qis")),
}


def run(model, frame, seed):
    return gibbs(Model.from_lavaan(model) if isinstance(model, str) else model, frame, 4000, chains=4, seed=seed)


def moments(posterior, names=None):
    equations, observed = posterior.problem.equations, posterior.problem.specification.observed
    at = np.array([observed.index(name) for name in names or observed])
    i, j = at[np.array(np.triu_indices(len(at)))]
    both = np.hstack([equations.mean(posterior.values)[:, at], equations.covariance(posterior.values)[:, i, j]])
    return both.reshape(4, -1, both.shape[1])


def distances(one, other, names=None):
    """In Monte Carlo errors: of the implied moments, and of the log marginal likelihoods."""
    first, second = marginal_likelihood(one), marginal_likelihood(other)
    error = math.hypot(first.standard_error, second.standard_error)
    assert error < 0.1
    return worst(z_between(moments(one, names), moments(other, names))), abs(first.value - second.value) / error


@pytest.mark.parametrize("name", PAIRS)
def test_two_ways_to_write_a_model_agree(name):
    assert max(distances(*(run(model, table(), seed) for seed, model in enumerate(PAIRS[name])))) < Z_LIMIT


def test_a_recoding_of_the_parents_changes_nothing():
    model, frame = "f =~ a1 + a2 + a4\nf + b1 ~ x + z", table()
    recoded = frame.assign(x=2000 + frame["x"], z=1000 * frame["x"] + frame["z"])  # of determinant 1
    one, other = run(model, frame, 1), run(model, recoded, 2)
    assert distances(one, other, ["a1", "a2", "a4", "b1"])[0] < Z_LIMIT
    conditional = [
        marginal_likelihood(posterior) - marginal_likelihood(run("x ~~ z\nb1 ~ x + z", rows, 3))
        for posterior, rows in ((one, frame), (other, recoded))
    ]
    gap = conditional[0] - conditional[1]
    assert abs(gap.value) < Z_LIMIT * gap.standard_error


def test_that_check_catches_a_prior_that_follows_the_marker():
    stated = "f -> a1 0 1000\nf -> a2 0 1000\nf -> a4 0 1000"
    one, other = (
        run(
            Model.from_lavaan(
                f"f =~ {items}", "\n".join(line for line in stated.splitlines() if items[:2] not in line)
            ),
            table(),
            1,
        )
        for items in ("a1 + a2 + a4", "a2 + a1 + a4")
    )
    assert min(distances(one, other)) > Z_LIMIT


@pytest.mark.parametrize("name", ["markers", "std-lv", "effects coding", "ages"])
def test_the_posterior_mode_does_not_depend_on_it_either(name):
    models = (Model.from_lavaan(model) if isinstance(model, str) else model for model in PAIRS[name])
    one, other = (fit(model, table(), "map").implied_covariance for model in models)
    pd.testing.assert_frame_equal(one, other, rtol=1e-4)
