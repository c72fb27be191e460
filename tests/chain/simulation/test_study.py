import multiprocessing
from dataclasses import replace

import numpy as np
import pytest

from dmgpy.chain import Settings, simulate
from dmgpy.chain.simulation.networks import MODELS, network
from dmgpy.errors import InputError
from tests.chain.cases import REFERENCE, assert_close

SMALL = Settings(["ar1", "star"], responses=6, sizes=[24, 60], repetitions=3)


@pytest.mark.parametrize("model", [*MODELS, "block1"])
def test_networks(model):
    wanted = REFERENCE["models"][model]
    assert_close(network(model, 6), wanted["Omega_k6"])
    assert_close(np.linalg.slogdet(network(model, 50))[1], wanted["logdet_k50"])
    assert_close(np.linalg.eigvalsh(network(model, 50))[0], wanted["min_eig_k50"])


def test_the_study_matches_the_reference():
    case, repetitions = REFERENCE["simulation"], 4
    table = simulate(Settings([*MODELS, "block1"], sizes=case["n"], repetitions=repetitions), seed=1, jobs=1).table
    assert len(table) == 7 * 2 * 4 * 3 * 2
    for row in table.itertuples():
        cell = case["expected"][row.model][row.design][row.prior.replace("wishart", "nw").replace("-", "_")]
        mean, sd = (cell[f"{row.measure}_{name}"][case["n"].index(row.n)] for name in ("mean", "sd"))
        assert abs(row.mean - mean) <= 4 * sd * np.sqrt(1 / repetitions + 1 / 100) + 0.001, row


def test_a_cell_depends_on_the_seed_alone():
    whole = simulate(SMALL, seed=3, jobs=2).table
    part = simulate(replace(SMALL, models=["star"], designs=["specific"], priors=["mgig-vague"]), seed=3, jobs=1).table
    assert part.equals(
        whole.query("model == 'star' and design == 'specific' and prior == 'mgig-vague'").reset_index(drop=True)
    )


def test_the_optimal_design_gains_and_a_wrong_guess_harms():
    settings = Settings(["ar2"], ["specific", "optimal"], ["mgig-certain"], 20, [80], 30)
    right, wrong = (
        simulate(replace(settings, effect_error=error), seed=1, jobs=1).table.query("measure == 'stein'")
        for error in (0, 0.5)
    )
    assert right["mean"].iloc[1] + 4 * np.hypot(*right["mcse"]) < right["mean"].iloc[0] < 0
    assert (wrong["mean"] > 4 * wrong["mcse"]).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models": ["ring"]}, "no model called ring"),
        ({"designs": []}, "no design called"),
        ({"responses": 101, "sizes": ()}, "star model is not positive definite"),
        ({"responses": 10**6}, "number of responses"),
        ({"sizes": [3]}, "number of rows is 3"),
        ({"sizes": range(10, 10**9)}, "number of sizes"),
        ({"repetitions": 1}, "number of repetitions"),
        ({"effect_error": np.nan}, "error in the effects"),
    ],
)
def test_bad_settings(changes, message):
    with pytest.raises(InputError, match=message):
        simulate(replace(SMALL, **changes))


def test_ctrl_c_leaves_no_process_behind(monkeypatch):
    def interrupt(*_):
        started.update(set(multiprocessing.active_children()) - earlier)
        raise KeyboardInterrupt

    earlier, started = set(multiprocessing.active_children()), set()
    monkeypatch.setattr("dmgpy.chain.simulation.study._worth_processes", lambda _: True)
    with pytest.raises(KeyboardInterrupt):
        simulate(Settings(["ar1"], responses=4, repetitions=200), jobs=2, progress=interrupt)
    assert started and not any(process.is_alive() for process in started)
