import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmgpy.errors import InputError
from dmgpy.syntax.graph import parse_graph
from dmgpy.syntax.statements import Edge, Latents, Variables
from dmgpy.syntax.tetrad import format_tetrad, is_tetrad, parse_tetrad

TEXT = """Graph Nodes:
X1;X2;(L1);X3

Graph Edges:
1. L1 --> X1 dd nl
2. X2 <-- L1
3. X1 <-> X2 [X1 <-> X2]:0.9000;[no edge]:0.1000;

Graph Attributes:
BIC: -104.5

Ambiguous triples (i.e. list of triples for which there is ambiguous data about whether they are colliders or not):
<X1, X2, X3>
"""


def test_reading():
    expected = parse_graph("variables X1 X2 X3\nlatent L1\nL1 -> X1\nL1 -> X2\nX1 <-> X2")
    for text in (TEXT, "A log\n\n" + TEXT.replace("\n", "\r\n"), TEXT.replace("X1;X2;(L1);", "X1,X2,(L1),")):
        assert is_tetrad(text) and parse_tetrad(text) == expected
    assert parse_tetrad(TEXT + "cyclic\n") == expected + parse_graph("cyclic")
    assert not is_tetrad("# Graph Nodes:\na -> b")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<--", "---", "line 6: `X2 --- L1` is an undirected edge"),
        ("<--", "o->", "line 6: .*circle"),
        ("<--", "o-o", "line 6: .*circle"),
        ("<--", "->", "line 6: unexpected `->`"),
        ("X2 <--", "x2 <--", "line 6: x2 is not among the nodes. The nearest is X2"),
        ("(L1)", "[L1]", "line 2: selection nodes"),
        ("Graph Edges:", "", "no `Graph Edges:` line"),
        ("Graph Attributes:", "Graph Nodes:", "line 9: a second graph"),
    ],
)
def test_errors(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_tetrad(TEXT.replace(old, new))


def test_writing_keeps_the_graph_alone():
    statements = parse_graph("F -> a = 1\nlatent F\n_INT -> a\na <-> a\na <-> b\nb <-> a\nd := 1")
    assert format_tetrad(statements) == "Graph Nodes:\n(F);a;b\n\nGraph Edges:\n1. F --> a\n2. a <-> b\n"
    with pytest.raises(InputError, match="cannot hold the name 'my x'"):
        format_tetrad(parse_graph('"my x" -> y'))


@given(st.lists(st.text("a1.é-o>", min_size=1, max_size=3), min_size=3, max_size=6, unique=True), st.randoms())
def test_print_then_parse(names, random):
    edges = [Edge(source, random.choice(["->", "<->"]), names[0]) for source in names[1:]]
    statements = [Variables(tuple(names[:-1])), Latents((names[-1],)), *edges]
    assert parse_tetrad(format_tetrad(statements)) == statements


def test_a_bootstrap_graph_with_spaces_between_its_nodes():
    edges = "1. X1 --> X2 [X1 --> X2]:0.9;[no edge]:0.1;\n2. X2 ... X3 [no edge]:0.8;[X2 --> X3]:0.2;\n3. L --> X3"
    clean = "Graph Nodes:\nX1;X2;X3;(L)\nGraph Edges:\n1. X1 --> X2\n2. L --> X3"
    assert parse_tetrad(f"Graph Nodes:\nX1 X2\tX3  (L)\n\nGraph Edges:\n{edges}") == parse_tetrad(clean)
