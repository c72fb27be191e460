"""The table of estimates in every format, and the report's descriptives and methods."""

import io
from functools import cache
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

import dmgpy
from dmgpy import CovarianceData, Model
from dmgpy.files.cells import clean
from dmgpy.report.latex import latex
from dmgpy.report.markdown import markdown
from dmgpy.report.methods import descriptives, methods
from dmgpy.report.word import word
from dmgpy.tables import Table

TEXT = "F =~ a + k*b + c\nF ~ g*arm + x\ny ~ h*F\na ~~ y\nindirect := g * h"
ODD = ["a|b", "*x* _y_ `z`", "<b>&amp;", "[a](http://b.c)", "$1 ~2 ^3 #4 %5 {6} \\7", "=1+1", "a--b", "bell\a", "身長"]


@cache
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.choice([10.0, 20.0], 200, p=[0.8, 0.2]), "x": rng.normal(size=200)})
    latent = table.arm / 10 + 0.1 * table.x + rng.normal(size=200)
    return table.assign(**{name: latent + rng.normal(size=200) for name in "abcy"}, site=["north", "south"] * 100)


@cache
def posterior():
    return dmgpy.gibbs(Model.from_lavaan(TEXT), frame(), 300, chains=2, seed=1)


@pytest.fixture(params=["gibbs", "ml", "map"])
def result(request):
    return posterior() if request.param == "gibbs" else dmgpy.fit(Model.from_lavaan(TEXT), frame(), request.param)


def test_sections_and_names_are_lavaans(result):
    rows = dmgpy.table(result).frame.set_index("parameter")[["section", "lhs", "op", "rhs", "label"]]
    assert {
        name: list(rows.loc[name]) for name in ["F -> b", "F -> y", "a <-> y", "F <-> F", "_INT -> a", "indirect"]
    } == {
        "F -> b": ["Loadings", "F", "=~", "b", "k"],
        "F -> y": ["Regressions", "y", "~", "F", "h"],
        "a <-> y": ["Covariances", "a", "~~", "y", ""],
        "F <-> F": ["Variances", "F", "~~", "F", ""],
        "_INT -> a": ["Intercepts and means", "a", "~1", "", ""],
        "indirect": ["Definitions", "indirect", ":=", "g * h", ""],
    }
    assert result.summary().loc["F -> y", "op"] == "~"
    assert all(f"\n{heading}\n" in result.to_text() for heading in rows.section)


def test_the_probability_of_a_sign_is_the_share_of_draws():
    summary = posterior().summary()
    assert 0.5 < summary.p_positive["x -> F"] == pytest.approx((posterior().draws["x -> F"] > 0).mean())
    assert summary.p_positive[["F -> a", "a <-> a"]].isna().all()


def test_a_regression_has_its_classical_figures():
    """A dummy's slope is standardised by the outcome alone, and any other becomes a correlation."""
    data, n = frame(), len(frame())
    row = dmgpy.fit("arm -> y", data).summary().loc["arm -> y"]
    assert row.standardized == pytest.approx(np.diff(data.groupby("arm").y.mean())[0] / data.y.std(ddof=0), rel=1e-5)
    row, r = dmgpy.fit("x -> y", data).summary().loc["x -> y"], data.x.corr(data.y)
    assert row.pvalue == pytest.approx(2 * stats.norm.sf(abs(r) * (n / (1 - r**2)) ** 0.5), rel=1e-4)
    bounds = stats.norm.interval(0.95, r, (1 - r**2) / n**0.5)
    assert [row.standardized_lower, row.standardized_upper] == pytest.approx(bounds, abs=1e-4)


def test_effects_and_definitions_standardise_a_dummy_alike(result):
    effect = dmgpy.effects(result, "arm", "y").table.loc["arm", "y", "total"]
    assert effect.standardized == pytest.approx(result.summary().standardized["indirect"])


def test_groups_stand_side_by_side():
    model = Model.from_lavaan("F =~ a + c(k, l)*b + c\nd := k - l", group="site", equal="loadings")
    fit = dmgpy.fit(model, frame())
    raw, standardized, defined = dmgpy.table(fit).tables()
    assert raw.spans == [("", 2), ("north", 5), ("south", 5)] and standardized.spans[1] == ("north", 3)
    rows, estimates = {row[0].strip(): row for row in raw.rows}, fit.summary().estimate
    assert rows["F → c"][1] == "equal" and rows["F → b"][1] == "k, l" and defined.rows[0][0].strip() == "d"
    assert rows["F → b"][2::5] == [f"{estimates[f'F -> b @ {site}']:.3f}" for site in ("north", "south")]
    grid = docx.Document(io.BytesIO(dmgpy.table(fit).to_docx())).tables[0]
    assert [cell.text for cell in grid.rows[0].cells] == [""] * 2 + ["north"] * 5 + ["south"] * 5


def test_small_units_are_not_rounded_away():
    fit = dmgpy.fit("x -> y", frame().assign(x=frame().x * 1e6))
    cell = dmgpy.table(fit, digits=2).tables()[0].rows[1][1]
    assert float(cell.replace("−", "-")) == pytest.approx(fit.summary().estimate["x -> y"], rel=0.01)


def odd_table():
    return Table("T", ["", "n"], [[name, "1"] for name in ODD])


def test_names_stay_text_in_markdown_and_word():
    shown = [name.replace("\a", "\\x07") for name in ODD]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown([odd_table()]))
    cells = [token.children for token in tokens if token.type == "inline"][3::2]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [[("text", name)] for name in shown]
    grid = docx.Document(io.BytesIO(word([odd_table()]))).tables[0]
    assert [row.cells[0].text for row in grid.rows[1:]] == shown


def test_names_stay_text_in_latex():
    text = latex([odd_table()])
    assert r"\$1 {\textasciitilde}2 {\textasciicircum}3 \#4 \%5 \{6\} {\textbackslash}7 & 1" in text
    assert "a-{}-b" in text and "\a" not in text and r"\DeclareUnicodeCharacter{8EAB}" in text


def test_the_command_writes_each_format_and_keeps_an_edited_file(cli):
    frame().rename(columns={"x": "=1+1"}).to_csv("d.csv", index=False)
    Path("d.graph").write_text('"=1+1" -> y')
    assert "no finished run" in cli("table", "d").err and "Choose one of" in cli("table", "d", "--format", "pdf").err
    estimate = cli("fit", "d", "--json", "--level", 0.9).json["parameters"]["=1+1 -> y"]["estimate"]
    written = cli("table", "d", "--format", "csv,md,tex,docx", "--json").json
    assert written["files"] == [f"d.table.{end}" for end in ("csv", "md", "tex", "docx")] and written["level"] == 0.9
    row = pd.read_csv("d.table.csv").iloc[0]
    assert (row.rhs, clean(row.parameter), row.estimate) == ("'=1+1", "=1+1 -> y", pytest.approx(estimate))
    Path("d.table.md").write_text("mine")
    assert cli("table", "d", "--format", "md").status == 0
    assert Path("d.table.md.bak").read_text() == "mine" and "Regressions" in Path("d.table.md").read_text("utf-8")


def test_descriptives_are_those_of_the_observed_values():
    data = frame()[["x", "y"]].assign(u=np.digitize(frame().a, [1, 2]), y=frame().y.where(frame().index >= 20))
    columns, levels, correlations = descriptives(
        dmgpy.gibbs(Model("x -> y\ny -> u", ordinal="u"), data, 20, seed=1).problem
    )
    y = data.y.dropna()
    expected = [180, 20, y.mean(), y.std(), y.min(), y.max(), stats.skew(y), stats.kurtosis(y)]
    assert list(map(float, columns.rows[1][1:])) == pytest.approx(expected, abs=0.006)
    assert levels.rows[0][3].startswith(f"0: {(data.u == 0).mean():.0%}, 1:")
    assert correlations.rows[1] == ["2. y", f"{data.x.corr(data.y):.2f}"]
    columns, _ = descriptives(dmgpy.fit("x -> y", CovarianceData(frame()[["x", "y"]].cov(), 200)).problem)
    assert columns.rows[0] == ["x", "200", "0", "", f"{data.x.std():.2f}"]


def test_the_methods_state_the_model_prior_run_and_versions():
    summary = posterior().to_dict()
    text = methods(posterior(), summary)
    facts = ["6 observed variables and 1 latent variable", "2 loadings", "3 regression coefficients", "marker a"]
    facts += [summary["prior"], "2 chains of 300 draws", "seed 1", f"dmgpy {summary['version']}", np.__version__]
    assert [fact for fact in facts if fact not in text] == []
