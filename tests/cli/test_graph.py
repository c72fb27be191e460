from pathlib import Path

import pytest

INSTRUMENTED = "W -> Z\nW -> Y\nZ -> X\nX -> Y\nU -> X\nU -> Y\nlatent U\n"


def test_a_graph_needs_no_data(cli):
    Path("iv.graph").write_text(INSTRUMENTED)
    answer = cli("graph", "iv", "--from", "X", "--to", "Y", "--given", "W,Z", "--json").json
    assert answer["independences"] == [{"a": "W", "b": "X", "given": ["Z"]}]
    assert (answer["identified"], answer["adjustment_sets"], answer["separated"]) == (True, [], False)
    assert answer["instruments"] == [{"name": "Z", "given": ["W"]}]
    assert "Separated   yes, given Z" in cli("graph", "iv", "--from", "W", "--to", "X", "--given", "Z").out
    assert "identified" not in cli("graph", "iv", "--json").json
    assert cli("graph", "iv", "--from", "X").status == 2


def test_a_matrix_is_tested_once_it_has_its_n(cli):
    cli("example", "stress")
    assert "p" not in cli("graph", "stress", "--json").json["independences"][0]
    assert [row["n"] for row in cli("graph", "stress", "--n", 72, "--json").json["independences"]] == [72, 72]


@pytest.mark.parametrize("name", ["d.dagitty", "d.graph"])
def test_dagitty_marks_ask_the_question(cli, name):
    Path(name).write_text("dag { X [exposure] Y [outcome] L [latent] X <- C -> Y X -> Y -> L }")
    assert cli("graph", "d", "--json").json["adjustment_sets"] == [["C"]]
    assert cli("graph", "d", "--from", "C", "--json").json["adjustment_sets"] == [[]]


def test_an_export_for_dagitty_is_the_same_model(cli):
    cli("example", "democracy")
    original = cli("check", "democracy", "--export", "out.dagitty", "--json").json
    assert "ind60 [latent]\n" in Path("out.dagitty").read_text()
    assert cli("check", "democracy", "--graph", "out.dagitty", "--json").json == original
