import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmgpy.errors import InputError, Place
from dmgpy.syntax.expressions import FUNCTIONS_OF_ONE, MAX_NESTING
from dmgpy.syntax.graph import format_graph, parse_graph, quote
from dmgpy.syntax.lavaan import parse_lavaan
from dmgpy.syntax.parsing import MAX_LINE_LENGTH
from dmgpy.syntax.priors import parse_priors
from dmgpy.syntax.statements import Cyclic, Definition, Edge, Latents, Operation, Ordinals, Variables
from tests.syntax.strategies import names, noise, numbers, pairs, positives


@pytest.mark.parametrize(
    ("text", "statements"),
    [
        ("X->Y", [Edge("X", "->", "Y")]),
        ("X<->Y\t# why", [Edge("X", "<->", "Y")]),
        ("\ufeffX → Y\r\nY ↔ X\rX\xa0–>\tY", [Edge("X", "->", "Y"), Edge("Y", "<->", "X"), Edge("X", "->", "Y")]),
        ('“my x” -> "a ""b"" # c"', [Edge("my x", "->", 'a "b" # c')]),
        ("e\u0301 -> Q#1", [Edge("é", "->", "Q#1")]),
        ("=1+1 -> CD4-\n1st.a-b -> x=y", [Edge("=1+1", "->", "CD4-"), Edge("1st.a-b", "->", "x=y")]),
        ("X -> Y = −0.5\nX -> Y =a", [Edge("X", "->", "Y", value=-0.5), Edge("X", "->", "Y", label="a")]),
        ("X -> Y = a = free\nY <-> Y = 0", [Edge("X", "->", "Y", "a", free=True), Edge("Y", "<->", "Y", value=0)]),
        ("_INT -> F\n_INT -> Y = 0", [Edge("_INT", "->", "F", free=True), Edge("_INT", "->", "Y", value=0)]),
        ("correlated A B C", [Edge("A", "<->", "B"), Edge("A", "<->", "C"), Edge("B", "<->", "C")]),
        ("cyclic # yes\nlatent latent\nvariables df true", [Cyclic(), Latents(("latent",)), Variables(("df", "true"))]),
        ("latent -> cyclic\ncyclic<->df", [Edge("latent", "->", "cyclic"), Edge("cyclic", "<->", "df")]),
        ("latent1 -> x\nordinal := 1", [Edge("latent1", "->", "x"), Definition("ordinal", 1.0)]),
        ('ordinal Q1 Q2 = low<"so so" < 3+', [Ordinals(("Q1", "Q2"), ("low", "so so", "3+"))]),
        ("# nothing\n\n", []),
    ],
)
def test_the_language(text, statements):
    assert parse_graph(text) == statements


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("a-b-c", "(a-b)-c"),
        ("a+b*c/2", "a+((b*c)/2)"),
        ("-a^2", "-(a^2)"),
        ("a**b^-c", "a^(b^(-c))"),
        ("+a*1e-3 # why", "a*.001"),
    ],
)
def test_precedence(text, same):
    assert parse_graph(f"d:={text}") == parse_graph(f"d := {same}")


def test_an_expression_is_a_tree():
    tree = Operation("/", (Operation("neg", ("a.1",)), Operation("sqrt", (2.0,))))
    assert parse_graph("d := -a.1 / sqrt(2)") == [Definition("d", tree)]


def test_statements_know_their_lines():
    statements = parse_graph("# title\n\na -> b\r\ncorrelated a b", "m.graph")
    assert [statement.place for statement in statements] == [Place("m.graph", 3), Place("m.graph", 4)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("X => Y", "unexpected `=>`.*as `X -> Y`"),
        ("X-->Y", "as `X -> Y`"),
        ("X <--> Y", "as `X <-> Y`"),
        ("Y<-X", "Arrows point right"),
        ("X -- Y", "Undirected"),
        ("X o-> Y", "circle"),
        ("f =~ a + b", "lavaan"),
        ("y~x", "lavaan"),
        ("A -> B -> C", "one edge a line"),
        ("F -> a + b", "one edge a line"),
        ("my x -> y", "double quotes"),
        ('"my x -> y', "Close the double quote"),
        ("X ->", "incomplete"),
        ("X -> Y 0 10", ".priors"),
        ("X -> Y = 0,5", "with a point"),
        ("X -> Y = 2a", "= 0.5"),
        ("X -> Y = 1e999", "not a finite number"),
        ("X -> Y = 1 = 2", "conflict"),
        ("X -> X", "its own parent"),
        ("X -> _INT", "intercept"),
        ("correlated X _INT", "intercept"),
        ("Y <-> Y = -1", "below zero"),
        ("correlated A", "two or more"),
        ("correlated A B A", "A is listed twice"),
        ("Latent F", "lower case"),
        ("ordinal Q = low high", "low < mid"),
        ("ordinal Q low < high", "low < mid"),
        ("d := a b", "unexpected `b`"),
        ("d := eval(a)", "`eval` is not supported"),
        ("d := " + "(" * 5000 + "a" + ")" * 5000, "limit"),
        ("d := a" + "+a" * (MAX_NESTING + 1), "limit"),
        ("a" * (MAX_LINE_LENGTH + 1), "limit"),
        ("correlated " + " ".join(map(str, range(1500))), "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_give_the_line_the_cause_and_the_remedy(line, message):
    with pytest.raises(InputError, match=f"^m.graph, line 2: .*{message}"):
        parse_graph(f"a -> b\n{line}\n", "m.graph")


def test_the_deepest_expression_prints_and_compares():
    statements = parse_graph("d := a" + "+a" * MAX_NESTING)
    assert parse_graph(format_graph(statements)) == statements


def test_quotes_only_where_needed():
    assert [quote(name) for name in ("x.1", "数学", "a b", "a->b")] == ["x.1", "数学", '"a b"', '"a->b"']


expressions = st.recursive(
    names | positives,
    lambda inner: (
        st.builds(Operation, st.sampled_from("+-*/^"), st.tuples(inner, inner))
        | st.builds(Operation, st.sampled_from(["neg", *FUNCTIONS_OF_ONE]), st.tuples(inner))
    ),
    max_leaves=6,
)
arrows, labels = st.sampled_from(["->", "<->"]), st.none() | names
groups = st.lists(names, min_size=1, max_size=3).map(tuple)
statements = st.one_of(
    st.builds(lambda ends, arrow, *rest: Edge(ends[0], arrow, ends[1], *rest), pairs, arrows, labels, numbers),
    st.builds(lambda ends, label, free: Edge(ends[0], "->", ends[1], label, None, free), pairs, labels, st.booleans()),
    st.builds(Variables, groups) | st.builds(Latents, groups) | st.just(Cyclic()),
    st.builds(Ordinals, groups, st.just(()) | pairs.map(tuple)),
    st.builds(Definition, names, expressions),
)


@settings(max_examples=100)
@given(st.lists(statements, max_size=4))
def test_print_then_parse(statements):
    assert parse_graph(format_graph(statements)) == statements


@settings(max_examples=100)
@given(noise)
def test_any_text_gives_statements_or_a_message(text):
    for parse in (parse_graph, parse_priors, parse_lavaan):
        try:
            assert all(statement.place.source == "m" for statement in parse(text, "m"))
        except InputError as error:
            assert 1 <= error.place.line <= text.count("\n") + 1
