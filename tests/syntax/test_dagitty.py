import pytest

from dmgpy import InputError
from dmgpy.syntax.dagitty import Coordinates, Question, format_dagitty, is_dagitty, parse_dagitty
from dmgpy.syntax.statements import Edge, Latents, Ordinals, Variables

SAVED = """dag {
bb="-3,-0.5,2,1.2"
"blood pressure" [outcome,pos="1.000,-0.250"]
U [latent,pos="0.500,1.000"]
dose [exposure,adjusted,pos="-2.200,1.597"]
U -> "blood pressure" [pos="0.1,0.2"]
U -> dose [beta=-.4]
dose -> "blood pressure"
}
"""


def edges(text):
    return [line.name for line in parse_dagitty(text) if isinstance(line, Edge)]


@pytest.mark.parametrize("text", [SAVED, "\ufeff# mine\r\n" + SAVED.replace("\n", "\r\n"), SAVED.replace("\n", ";")])
def test_a_saved_graph_is_read_and_written(text):
    statements = parse_dagitty(text)
    assert is_dagitty(text)
    assert edges(text) == ["U -> blood pressure", "U -> dose", "dose -> blood pressure"]
    question, position = Question(("dose",), ("blood pressure",)), Coordinates("blood pressure", 1, -0.25)
    assert {Latents(("U",)), Variables(("dose",)), question, position} <= set(statements)
    assert parse_dagitty(format_dagitty(statements)) == statements


def test_chains_and_groups():
    assert edges("dag{a->b<-c<->d e}") == ["a -> b", "c -> b", "c <-> d"]
    assert sorted(edges("dag G { {a b} -> {c -> d} }")) == ["a -> c", "a -> d", "b -> c", "b -> d", "c -> d"]
    assert Ordinals(("a",)) in parse_dagitty("dag { a -> b }\nordinal a")
    assert not any(map(is_dagitty, ["dag -> x", "dagger {", "# dag {\na -> b", "dag ~ x"]))


def test_names_stay_text_and_zeros_are_no_edges():
    names = ['a"b', "x -> y", "}", "#kids", "収入", "a\\b", "1.5", "dag"]
    written = [Edge(name, "->", "y") for name in names]
    text = format_dagitty([*written, Edge("y", "<->", "z", value=0), Edge("_INT", "->", "y"), Edge("y", "<->", "y")])
    assert edges(text) == [edge.name for edge in written] and Variables(("z",)) in parse_dagitty(text)
    with pytest.raises(InputError, match="cannot hold"):
        format_dagitty([Variables(("a\\",))])


@pytest.mark.parametrize(
    "text, message",
    [
        ("pdag {\n\na -- b }", "line 3: `--` is an undirected edge"),
        ("pag { a @-> b }", "circle"),
        ("dag { a -> b", "not closed"),
        ("dag {\na -> a }", "line 2: a is its own parent"),
        ("dag {\na -> b\nb -> }", "line 3: unexpected"),
        ("dag { a [selected] }", "selection"),
        ('dag { a [pos="1"] }', "two numbers"),
        ("dag { a }\ndag { b }", "line 2: a second graph"),
        ("dag " + "{" * 999 + "}" * 999, "nested"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_dagitty(text)
