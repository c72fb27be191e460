import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dmgpy.mixed.target import maximum


def test_maximum_likelihood(cli):
    cli("example", "democracy")
    found = cli("fit", "democracy", "--method", "ml", "--json").json
    assert [found["loglik"], found["chisq"], found["df"]] == pytest.approx([-1547.79094, 38.12522, 35], abs=1e-5)
    own = found["parameters"]["ind60 -> x2"]
    assert [own["estimate"], own["se"]] == pytest.approx([2.180368, 0.138509], abs=1e-5)
    assert found["warnings"] == [] and json.loads(Path("democracy.fit.json").read_text()) == found
    assert "chi-square 38.125 on 35" in cli("fit", "democracy").out


def test_lavaan_syntax_on_a_covariance_matrix(cli):
    cli("example", "aspirations")
    found = cli("fit", "aspirations", "--n", 329, "--json", "--out", "other").json
    assert found["chisq"] == pytest.approx(26.77861, abs=1e-5) and Path("other.fit.json").exists()
    assert "Intercepts" not in cli("fit", "aspirations", "--n", 329, "--method", "map", "-v").out


def test_ordinal_items(cli):
    cli("example", "abilities-ordinal")
    refused = cli("fit", "abilities-ordinal")
    assert refused.status == 2 and "--method variational" in refused.err and not list(Path().glob("*.json"))
    done = cli("fit", "abilities-ordinal", "--method", "variational", "--seed", 1)
    assert done.status == 0 and "Pareto k-hat" in done.out and "x1 | t1" in done.out and "MC error" in done.out
    assert json.loads(Path("abilities-ordinal.fit.json").read_text())["trust"]["verdict"] == "rough"


def test_the_table_marks_what_has_no_estimate(cli):
    cli("example", "abilities")
    Path("two.graph").write_text("F -> x1\nF -> x2 = k\nG -> x4 = 1\nG -> x7\nG -> x5 = q\nbad := log(-q)")
    done = cli("fit", "abilities", "--graph", "two.graph")
    lines = {line[:12].strip(): line[12:].split() for line in done.out.splitlines()}
    assert [lines["F -> x2"], lines["bad"], lines["x4 <-> x4"][:2]] == [
        ["k", "unidentified"],
        ["undefined"],
        ["0", "boundary"],
    ]
    assert "nan" not in done.out and "boundary at x4 <-> x4" in done.err


def test_a_search_that_fails_exits_with_3(cli, monkeypatch):
    cli("example", "abilities")
    monkeypatch.setattr(maximum, "MOST_STEPS", 1)
    done = cli("fit", "abilities")
    assert done.status == 3 and "NOT CONVERGED" in done.out and "did not converge" in done.err


def test_a_fit_is_assessed_and_tested_against_another(cli, tmp_path):
    cli("example", "abilities")
    assert "dmgpy gibbs" in cli("assess", "abilities").err
    fitted, assessed = cli("fit", "abilities", "--json").json, cli("assess", "abilities", "--json").json
    assert (assessed["method"], assessed["cfi"]["mean"]) == ("ml", pytest.approx(fitted["cfi"]))
    omega = assessed["reliability"]["textual"]["omega"]
    assert omega["lower"] < omega["mean"] == pytest.approx(0.8852, abs=1e-4)
    assert "visual on x2" in cli("effects", "abilities").out

    cli("gibbs", "abilities", 200, "--seed", 1)
    assert cli("assess", "abilities", "--json").json["method"] == "gibbs"
    assert cli("assess", "abilities", "--from-fit", "--json").json["method"] == "ml"

    (tmp_path / "one.lav").write_text("g =~ " + " + ".join(f"x{j}" for j in range(1, 10)))
    free, one = cli("anova", "abilities", "--graph", "one.lav", "--graph", "abilities.graph", "--json").json["models"]
    assert (one["name"], one["df_difference"]) == ("one.lav", 3)
    assert one["chisq_difference"] == pytest.approx(one["chisq"] - free["chisq"])
    assert "two or more" in cli("anova", "abilities").err


def test_a_table_goes_out_of_date_with_its_fit(cli):
    cli("example", "democracy")
    assert [cli(command, "democracy").status for command in ("fit", "table")] == [0, 0]
    cli("fit", "democracy", "--std-lv")
    assert [path.name for path in Path().glob("*.table.*")] == ["democracy.table.csv.old"]


def test_nearly_collinear_parents_need_no_restart(cli, monkeypatch):
    rng, climbs, climb = np.random.default_rng(0), [], maximum._climb
    year = rng.integers(1990, 2020, 300)
    y = (year - 2005) ** 2 / 100 + rng.standard_normal(300)
    pd.DataFrame({"year": year, "year2": year**2, "y": y}).to_csv("trend.csv", index=False)
    Path("trend.lav").write_text("y ~ year + year2")
    monkeypatch.setattr(maximum, "_climb", lambda *arguments: climbs.append(1) or climb(*arguments))
    found = cli("fit", "trend", "--json").json["parameters"]["year2 -> y"]["estimate"]
    assert found == pytest.approx(np.polyfit(year, y, 2)[0], rel=1e-5) and len(climbs) == 1
