from dataclasses import replace
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest

from dmgpy.chain import Guess, Prior, bound, design, fit
from dmgpy.chain.experiments import misspecification
from dmgpy.chain.experiments.search import Box
from dmgpy.chain.laplace import CRITERIA
from dmgpy.chain.matrices import unvech
from dmgpy.chain.mgig.distribution import stein_loss
from dmgpy.errors import InputError
from tests.chain.cases import (
    FOUR,
    FOUR_FRAME,
    REFERENCE,
    XS,
    YS,
    assert_close,
    design_case,
    expected,
    four_prior,
    pilot_data,
)

GUESS, GIVEN = design_case("design")
WANTED = REFERENCE["design"]["expected"]
QUICK = {"repetitions": 0, "seed": 1, "jobs": 1}


@pytest.fixture(scope="module")
def pilot():
    return fit(pilot_data(), "fibre:protein", "bact:rum", seed=1)


def with_prior(**changes):
    return replace(GUESS, prior=replace(GUESS.prior, **changes))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("case", "existing"), [("fresh", None), ("augment", GIVEN["X_old"])])
def test_candidates_match_exhaustive_search(case, existing, criterion):
    result = design(GUESS, 4, candidates=GIVEN["candidates"], existing=existing, criterion=criterion, **QUICK)
    wanted = WANTED[case][criterion]
    assert sorted(result.sheet.values.tolist()) == sorted(GIVEN["candidates"].values[wanted["rows"]].tolist())
    assert_close(result.criteria[criterion]["design"], wanted["value"], 1e-8)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_box_is_as_good_as_its_best_corners(criterion):
    result = design(GUESS, 4, bounds=(-1, 1), criterion=criterion, **QUICK)
    sign, values = 1 if criterion in "DE" else -1, result.comparison["value"]
    assert sign * values["design"] >= sign * WANTED["box_vertices"][criterion] - 1e-8
    assert result.sheet.abs().max().max() <= 1
    assert sign * values["design"] <= sign * values["ceiling"] <= sign * result.criteria[criterion]["bound"]
    assert (result.comparison["lead"][["no experiment", "one at a time", "random", "random corners"]] > 0).all()
    if criterion != "D":
        assert result.gap == pytest.approx(abs(values["ceiling"] / values["design"] - 1))


def test_the_best_design_is_not_the_classical_one():
    guess, given = design_case("not_classical_D")
    wanted = REFERENCE["not_classical_D"]["expected"]
    result = design(guess, 4, candidates=given["candidates"], criterion="D", **QUICK)
    assert result.sheet.values.tolist() == [[1, 0]] * 4
    assert_close(result.criteria["D"]["design"], wanted["best"]["value"])
    assert_close(
        bound(guess, given["candidates"].iloc[[0, 0, 1, 1]]).criteria["D"]["design"], wanted["classical_value"]
    )
    assert "keeps 0% of its gain: give --intercept" in result.warnings[0]


@pytest.mark.parametrize("intercept", [False, True])
def test_known_zeros_match_exhaustive_search(intercept):
    guess = replace(with_prior(zeros=["a -> y3", "b -> y1"]), intercept=intercept)
    candidates = GIVEN["candidates"][2:]
    result = design(guess, 3, candidates=candidates, **QUICK)
    every = [bound(guess, candidates.iloc[list(rows)]) for rows in combinations_with_replacement(range(5), 3)]
    assert result.kind == "independent"
    assert_close(result.criteria["S"]["design"], min(other.criteria["S"]["design"] for other in every))


def test_no_corner_passes_the_boxs_best_score():
    rng = np.random.default_rng(0)
    for _ in range(30):
        low, root = rng.normal(size=4), rng.normal(size=(4, 2))
        high = low + rng.random(4) * [0, 1, 2, 3]
        corners, n = np.array(list(product(*zip(low, high, strict=True)))), root @ root.T
        assert Box(low, high).best_score(n, corners[-5:]) >= np.sum(corners @ n * corners, axis=1).max() - 1e-9


def test_an_intercept_centres_the_design():
    rows = GIVEN["candidates"] + 1e8
    centred = bound(with_prior(df=GIVEN["lambda"] - 0.5), GIVEN["candidates"] - GIVEN["candidates"].mean())
    assert_close(bound(replace(GUESS, intercept=True), rows).criteria, centred.criteria.to_numpy(), 1e-7)


def test_the_design_follows_the_predictors_units():
    units, guess = pd.Series({"a": 1e-6, "b": 1.0, "c": 1e8}), replace(GUESS, intercept=True)
    prior = replace(
        GUESS.prior,
        direct_effects=GUESS.prior.direct_effects.div(units, axis=0),
        effect_scale=GUESS.prior.effect_scale.div(units, axis=0) / units,
    )
    ranges = {"a": (0, 1e-6), "b": (1e8, 1e8 + 1), "c": (-1e8, 0)}
    scaled = design(replace(guess, prior=prior), 8, ranges=ranges, **QUICK)
    assert_close(scaled.criteria["S"], design(guess, 8, bounds=(0, 1), **QUICK).criteria["S"].to_numpy(), 1e-6)
    assert all(scaled.sheet[name].between(*limits).all() for name, limits in ranges.items())


def test_symmetric_bounds_give_balanced_signs_in_an_order_set_by_the_seed():
    one = Guess(GUESS.precision, Prior(direct_effects=GUESS.prior.direct_effects[:1], effect_scale=0.01))
    first, again, other = (
        design(one, 20, bounds=(-1, 1), repetitions=2, seed=s, jobs=j) for s, j in [(1, 1), (1, 2), (2, 1)]
    )
    assert sorted(first.sheet["a"]) == [-1] * 10 + [1] * 10
    assert first.sheet.equals(again.sheet) and first.if_wrong.equals(again.if_wrong)
    assert not first.sheet.equals(other.sheet)


def test_bound_gives_the_reference_criteria():
    result, wanted = bound(Guess(pd.DataFrame(FOUR["Omega"], YS, YS), four_prior("mgig")), FOUR_FRAME), expected("mgig")
    for name in "DAE":
        assert_close(result.criteria[name], [wanted[f"{name}_null"], wanted[name], wanted[f"{name}_bound"]])
    assert_close(result.criteria["D_factor"]["design"], np.exp((wanted["D"] - wanted["D_null"]) / 6))


@pytest.mark.parametrize("kind", ["flat", "wishart"])
def test_no_design_helps_under_flat_and_wishart(kind):
    guess = Guess(pd.DataFrame(FOUR["Omega"], YS, YS), four_prior(kind))
    result = bound(guess, FOUR_FRAME[XS])
    assert_close(result.criteria["D"], [expected(kind)["D"]] * 3)
    assert "no design helps" in result.verdict and "no design helps" in bound(guess, runs=8).verdict
    with pytest.raises(InputError, match="no design helps"):
        design(guess, 8, bounds=(-1, 1))


def test_the_flat_prior_needs_enough_runs():
    with pytest.raises(InputError, match="5 runs are too few.*Give 6"):
        bound(with_prior(kind="flat", df=None), runs=5)


@pytest.mark.parametrize("zeros", [None, ["a -> y3"]])
def test_simulated_loss_agrees_with_s_and_a_confident_wrong_guess_harms(zeros):
    guess = with_prior(effect_scale=1e-4, zeros=zeros)
    result = design(guess, 200, bounds=(-1, 1), starts=1, repetitions=60, seed=1, jobs=1)
    stated = result.if_wrong.loc["off by the stated uncertainty"]
    assert abs(stated["design"] - result.criteria["S"]["design"]) < 4 * stated["design_mcse"]
    assert abs(stated["no_experiment"] - result.criteria["S"]["no experiment"]) < 4 * stated["no_experiment_mcse"]
    assert result.if_wrong["change"]["half as large"] > 1
    assert "worse than none" in result.warnings[-1]


@pytest.mark.parametrize("kind", ["mgig", "independent"])
def test_a_pilot_never_promises_more_than_its_own_rows_are_worth(pilot, kind):
    """Its knowledge of the direct effects comes from its knowledge of Omega, so 30 rows' worth is the most."""
    guess = pilot.guess(Prior(kind))
    more_rows = bound(guess, runs=60).criteria["S"]["no experiment"]
    assert more_rows < bound(guess, runs=30).criteria["S"]["bound"] < 0.9 * bound(guess, runs=30).criteria["S"].iloc[0]


def test_a_pilots_uncertainty_covers_the_spread_of_its_draws(pilot):
    guess = pilot.guess()
    stated = np.outer(np.diag(guess.prior.effect_scale), np.diag(guess.precision))
    found = [[pilot.draws[f"{x} -> {y}"].var() for y in guess.precision] for x in guess.prior.effect_scale]
    assert (found / stated).min() > 0.4 and (found / stated).max() < 1.1


def test_a_pilots_rows_are_not_counted_twice(pilot):
    with pytest.raises(InputError, match="nothing else is known"):
        design(pilot.guess(), 10, existing=pilot_data())
    guess = pilot.guess(Prior(zeros=["fibre -> bact"]))
    result = design(guess, 10, existing=pilot_data(), starts=1, **QUICK)
    conditioned = design(guess, 10, starts=1, **QUICK).prior.direct_effects
    vague = replace(
        guess, prior=Prior(direct_effects=conditioned, effect_sd=1e4, zeros=["fibre -> bact"]), from_pilot=False
    )
    assert result.n == 40 and result.prior.direct_effects is None and result.prior.zeros == ["fibre -> bact"]
    assert_close(result.criteria["S"], bound(vague, result.sheet, existing=pilot_data()).criteria["S"].to_numpy(), 1e-5)


def test_a_zero_that_the_pilot_contradicts_is_reported(pilot):
    assert "antibiotic -> bact" in bound(pilot.guess(Prior(zeros=["antibiotic -> bact"])), runs=9).warnings[-1]


def test_factors_give_runs_that_can_be_made():
    frame = pilot_data().assign(diet=["a", "b", "c"] * 10)
    guess = fit(frame, "fibre,diet", "bact:rum", seed=1).guess()
    sheet = design(guess, 12, ranges={"fibre": (0, 3)}, **QUICK).sheet
    assert list(sheet) == ["fibre", "diet"] and set(sheet["diet"]) <= set("abc") and set(sheet["fibre"]) == {0, 3}
    with pytest.raises(InputError, match="d is no level of diet"):
        design(guess, 12, candidates=frame.assign(diet="d"))


@pytest.mark.parametrize(
    ("runs", "zeros", "existing"),
    [
        (6, None, None),
        (24, None, None),
        (96, None, None),
        (12, ["fibre -> bact"], None),
        (6, ["fibre -> bact"], pilot_data()),
    ],
)
def test_the_simulated_loss_is_that_of_fit_on_the_same_runs(pilot, monkeypatch, runs, zeros, existing):
    simulated, estimate = [], misspecification.estimate

    def recording(plan, x, y):
        simulated.append(np.hstack([x + plan.origin, y]))
        return estimate(plan, x, y)

    monkeypatch.setattr(misspecification, "estimate", recording)
    guess = pilot.guess(Prior(zeros=zeros))
    result = design(guess, runs, existing=existing, starts=1, repetitions=2, seed=1, jobs=1)
    losses = []
    for rows in simulated[:: len(simulated) // 2]:
        found = fit(pd.DataFrame(rows, columns=list(pilot_data())), **result.fit_arguments, chains=1, ess=500, seed=1)
        losses.append(stein_loss(guess.precision.to_numpy(), unvech(found.run.draws[0, :, :15].mean(axis=0), 5)))
    assert result.if_wrong["design"]["as guessed"] == pytest.approx(np.mean(losses), rel=0.05)


def test_more_runs_lose_less(pilot):
    plans = (design(pilot.guess(), runs, starts=1, repetitions=40, seed=1) for runs in (2, 6, 24))
    few, some, many = (plan.if_wrong["design"]["as guessed"] for plan in plans)
    assert few > 2 * some > 4 * many


PRICED = GIVEN["candidates"].assign(id=[f"00{k}" for k in range(7)], cost=[9, 1, 4, 2.5, 6, 3, 7])


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize(("runs", "budget"), [(3, 11), (3, 100), (None, 8)])
def test_a_budget_matches_exhaustive_search(runs, budget, repeats):
    guess, choose = with_prior(df=10), combinations_with_replacement if repeats else combinations
    result = design(guess, runs, candidates=PRICED, cost="cost", budget=budget, repeats=repeats, **QUICK)
    every = (list(rows) for size in ([runs] if runs else range(2, 9)) for rows in choose(range(7), size))
    affordable = [rows for rows in every if PRICED["cost"].to_numpy()[rows].sum() <= budget]
    best = min(bound(guess, PRICED.iloc[rows]).criteria["S"]["design"] for rows in affordable)
    assert_close(result.criteria["S"]["design"], best)
    assert (
        result.comparison["value"]["ceiling"] <= best * (1 + 1e-9) <= result.comparison["value"]["random"] * (1 + 1e-6)
    )
    assert result.limits["spent"] == result.worksheet["cost"].sum() <= budget
    assert (
        PRICED.set_index("id").loc[result.worksheet["id"], list("abc")].values.tolist() == result.sheet.values.tolist()
    )


def test_a_subject_gets_one_run_and_equal_candidates_all_count():
    twice = pd.concat([GIVEN["candidates"]] * 2, ignore_index=True)
    assert len(design(GUESS, 14, candidates=twice, repeats=False, **QUICK).sheet) == 14
    chosen = design(GUESS, 4, candidates=twice.assign(Subject=np.arange(14) % 4), **QUICK).worksheet
    assert sorted(chosen["Subject"]) == [0, 1, 2, 3]
    assert list(design(GUESS, 4, candidates=PRICED, ignore="cost", **QUICK).worksheet) == ["run", "id", *"abc", *YS]


def test_covariates_vary_as_in_the_pilot_and_are_not_set(pilot):
    result = design(pilot.guess(), 200, covariates="protein", starts=1, **QUICK)
    assert list(result.sheet) == ["fibre", "antibiotic"] and result.worksheet["protein"].isna().all()
    observed = result.sheet.assign(protein=np.resize(pilot_data()["protein"], 200))
    assert_close(result.criteria["S"]["design"], bound(pilot.guess(), observed).criteria["S"]["design"], 1e-3)
    assert_close(bound(pilot.guess(), result.worksheet, covariates="protein").criteria, result.criteria.to_numpy())


def test_subjects_bring_their_covariates_and_get_treatments(pilot):
    people = pd.DataFrame({"protein": [0.1, 1.9, 1.0, 0.2, 1.7]}, list("vwxyz"))
    options = {"candidates": people, "covariates": "protein", "bounds": (0, 1), "repeats": False}
    sheet = design(pilot.guess(), 4, **options, **QUICK).worksheet.set_index("candidate").sort_index()
    assert sheet["protein"].to_dict() == people["protein"].drop("x").to_dict()
    assert set(sheet["fibre"]) == set(sheet["antibiotic"]) == {0, 1}


BOX = {"runs": 4, "bounds": (-1, 1)}


@pytest.mark.parametrize(
    ("guess", "options", "message"),
    [
        (GUESS, BOX | {"bounds": (1, -1)}, "bounds of a are empty"),
        (GUESS, BOX | {"bounds": (1, 1)}, "bounds are empty"),
        (GUESS, BOX | {"bounds": (0, np.inf)}, "finite"),
        (GUESS, {"runs": 4, "ranges": {"a": (0, 1)}}, "no bounds for b, c"),
        (GUESS, BOX | {"ranges": {"d": (0, 1)}}, "d is no numeric predictor"),
        (GUESS, BOX | {"candidates": GIVEN["candidates"]}, "both bounds and candidates"),
        (GUESS, {"runs": 4, "candidates": GIVEN["candidates"][["a", "b"]]}, "no column c"),
        (GUESS, {"bounds": (0, 1)}, "size of the experiment"),
        (GUESS, {"runs": 4, "candidates": PRICED}, "--cost cost with --budget, or --ignore cost"),
        (GUESS, {"runs": 4, "candidates": PRICED, "cost": "cost"}, "both --cost and --budget"),
        (GUESS, {"runs": 4, "candidates": PRICED, "cost": "cost", "budget": 3}, "cost 4, and the budget buys 3"),
        (GUESS, {"candidates": PRICED.assign(cost=0), "cost": "cost", "budget": 3}, "row 0.*not positive"),
        (GUESS, {"runs": 8, "candidates": GIVEN["candidates"], "repeats": False}, "7 candidates for 8 runs"),
        (GUESS, {"runs": 4, "candidates": GIVEN["candidates"].assign(subject=1)}, "--ignore subject"),
        (GUESS, BOX | {"repeats": False}, "Give --candidates"),
        (GUESS, BOX | {"covariates": "a"}, "nothing shows how the covariates a vary"),
        (GUESS, BOX | {"runs": 0}, "number of runs is 0"),
        (GUESS, BOX | {"runs": 10**7}, "1 to 10,000"),
        (GUESS, BOX | {"criterion": "G"}, "no criterion called G"),
        (with_prior(effect_scale=None), BOX, "no default"),
        (with_prior(df=1), BOX, "leave no mode"),
        (with_prior(direct_effects=None), BOX, "no guess of the direct effects"),
        (with_prior(direct_effects=0 * GUESS.prior.direct_effects), BOX, "every guessed effect is 0"),
        (replace(GUESS, precision=GUESS.precision - 0.9 * np.eye(3)), BOX, "not positive definite"),
        (replace(GUESS, precision=GUESS.precision[:2]), BOX, "rows of the precision matrix lack y3"),
        (replace(GUESS, precision=GUESS.precision.iloc[:2, :2]), BOX, "columns of the guessed effects include y3"),
    ],
)
def test_bad_input_names_its_cause(guess, options, message):
    with pytest.raises(InputError, match=message):
        design(guess, **options)
