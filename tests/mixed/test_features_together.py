"""Cases where two features meet, or where a design's column is not as clean as a simulation's."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

import dmgpy
from dmgpy import InputError, Model
from dmgpy.files.domain import Domain
from dmgpy.files.models import read_problem
from dmgpy.mixed.problem import build_problem

RNG = np.random.default_rng(1)
SCHOOL = pd.Series(np.repeat(np.arange(1, 21), 6))
PUPILS = pd.DataFrame({"x": RNG.normal(size=120), "y": RNG.normal(size=120), "school": SCHOOL})
CLUSTERED = ["cluster school\ny ~ x", "cluster school\nlevel: 1\ny ~ x\nlevel: 2\ny ~~ y"]


@pytest.mark.parametrize("text", CLUSTERED)
@pytest.mark.parametrize("code", [-99, -9, 999])
def test_a_missing_code_is_no_cluster(text, code):
    table = PUPILS.assign(school=SCHOOL.mask(SCHOOL.index % 13 == 0, code))
    with pytest.raises(InputError, match=f"column 'school': {code} looks like a code"):
        build_problem(text, table)
    assert build_problem(text, table, missing="none").to_dict()["clusters"] == 21


@pytest.mark.parametrize("text", CLUSTERED)
@pytest.mark.parametrize("slip", ["school 1", "School 1 ", "School1"])
def test_a_cluster_is_not_split_by_its_spelling(text, slip):
    names = ("School " + SCHOOL.astype(str)).mask(SCHOOL.index == 3, slip)
    with pytest.raises(InputError, match=f"'School 1' and '{slip}' differ only in capitals or spaces"):
        build_problem(text, PUPILS.assign(school=names))


def test_ids_with_gaps_are_no_codes():
    ids = np.array([*range(60, 80), 82, 83, 84, 85, 86, 87, 88, 89, 90, 99])
    table = pd.concat([PUPILS, PUPILS], ignore_index=True).assign(school=np.repeat(ids, 8))
    assert build_problem(CLUSTERED[0], table).to_dict()["clusters"] == 30


@pytest.mark.parametrize("text", CLUSTERED)
def test_long_ids_stay_apart(text):
    assert build_problem(text, PUPILS.assign(school=SCHOOL + 2e15)).to_dict()["clusters"] == 20


@pytest.mark.parametrize("text", [*CLUSTERED, "group school\ny ~ x"])
def test_labels_are_not_merged_by_reading_them_as_numbers(text, tmp_path):
    def read(labels):
        PUPILS.assign(school=labels).to_csv(tmp_path / "pupils.csv", index=False)
        summary = read_problem(Domain.find(tmp_path / "pupils"))[0].to_dict()
        return summary.get("clusters") or len(summary["groups"])

    (tmp_path / "pupils.lav").write_text(text)
    with pytest.raises(InputError, match="line 56, column 'school': 1.1 and 1.10 are written differently"):
        read("1." + SCHOOL.astype(str))
    assert read("s1." + SCHOOL.astype(str)) == read(SCHOOL + 0.5) == 20


def test_every_command_says_that_weights_take_no_missing_categories():
    table = PUPILS.assign(sex=np.resize(["f", "m", "m", None, "f"], 120), w=1 + SCHOOL % 2)
    model, cause = Model("y ~ x + sex", weights="w"), "cannot be imputed as categories"
    assert cause in dmgpy.check(model, table).warnings[-1]
    for command in (dmgpy.fit, dmgpy.gibbs):
        with pytest.raises(InputError, match=cause):
            command(model, table)
    assert build_problem(model, table.assign(w=table.w * table.sex.notna())).n == 96


def test_the_pairs_of_ordinal_items_allow_for_the_design():
    """A 3 x 3 table has 4 degrees of freedom at a given correlation, and here each row is repeated four times."""
    rng = np.random.default_rng(2)
    answers = np.digitize(rng.normal(size=(150, 1)) + rng.normal(size=(150, 4)), [-0.6, 0.6])
    table = pd.DataFrame(answers, columns=list("abcd")).assign(family=range(150)).loc[np.repeat(range(150), 4)]
    model = Model("f =~ a + b + c + d", ordinal="all", cluster="family")
    pairs = dmgpy.assess(dmgpy.gibbs(model, table, n_samples=300, burn_in=150, seed=1, jobs=1)).pairs
    assert pairs["replicated"].mean() == pytest.approx(16, rel=0.2)
    assert pairs["ppp"].min() > 0.02


@pytest.mark.parametrize("options", [{}, {"method": "variational"}])
def test_the_probability_of_an_inequality_allows_for_the_design(options):
    """Nine copies of each row say no more than one, whose slope is one standard error over the bound."""
    slope = linregress(PUPILS.x, PUPILS.y)
    bound = slope.slope - slope.stderr
    model = Model(f"y ~ b*x\ngap := b - {bound:.4f}\nover := gap > 0\nunder := 1 - over", cluster="pupil")
    copies = PUPILS.assign(pupil=range(120)).loc[np.repeat(range(120), 9)]
    result = dmgpy.fit(model, copies, seed=1, **options) if options else dmgpy.gibbs(model, copies, seed=1, jobs=1)
    summary = result.summary()
    means = summary["estimate" if options else "mean"]
    assert means["over"] == pytest.approx(summary.loc["gap", "p_positive"]) == pytest.approx(0.84, abs=0.05)
    assert means["under"] == pytest.approx(1 - means["over"])
    assert summary.loc["over", ["lower", "upper"]].tolist() == [0, 1]


@pytest.mark.parametrize("line", ["ranks y", "ordinal y"])
def test_a_saturated_model_is_not_called_misfit(line):
    table = PUPILS.assign(y=PUPILS.y.round().clip(-2, 2))
    result = dmgpy.assess(dmgpy.gibbs(f"y ~ x\n{line}", table, n_samples=100, burn_in=50, seed=1, jobs=1))
    assert result.undefined["ppp"] == "the model has no degrees of freedom"
    assert result.to_dict()["ppp"] is None and result.absent_edges.empty


def test_ranks_give_no_p_value_with_more_columns_than_rows():
    table = pd.DataFrame(np.random.default_rng(3).normal(size=(8, 9)), columns=list("abcdefghi"))
    model = Model(f"trait =~ {' + '.join(table)}", ranks=["a"])
    result = dmgpy.assess(dmgpy.gibbs(model, table, n_samples=100, burn_in=50, seed=1, jobs=1))
    assert result.undefined["ppp"] == "there are no more rows than columns"


def test_a_design_shows_no_p_value_beside_the_plain_difference():
    fits = [dmgpy.fit(Model(text, cluster="school"), PUPILS) for text in ("y ~ x", "y ~ 0*x")]
    assert dmgpy.anova(fits).tables()[0].header[-4:] == ["difference", "in df", "scaled", "p"]
