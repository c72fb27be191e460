import pytest

from dmgpy.errors import InputError
from dmgpy.syntax.knowledge import Rule, Tier, parse_knowledge

LINES = [
    Rule(True, "a", "->", "b c"),
    Rule(False, "tier", "<->", "2"),
    Rule(False, "x-1", "--", "y"),
    Tier(2, ("a", "7")),
]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(str, LINES)),
        '\ufeff# what we know\r\nRequired a→“b c”\r\n\r\nFORBID tier<->2 # why\r\n\tforbidden x-1 – y\r\nTier 2: a "7"',
    ],
)
def test_lines_as_people_type_them(text):
    assert parse_knowledge(text) == LINES


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a -> b", "Start the line with"),
        ("require a--b", "spaces around"),
        ("require a <- b", "Arrows point right"),
        ("forbid a -> b -> c", "one edge a line"),
        ("tier a b", "the tier's number"),
        ("tier 1", "incomplete"),
        ("forbid a -- a", "itself"),
    ],
)
def test_faults_name_their_line(line, message):
    with pytest.raises(InputError, match=f"own.knowledge, line 2: .*{message}"):
        parse_knowledge(f"tier 1 z\n{line}", "own.knowledge")
