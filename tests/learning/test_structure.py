"""Input that `learn` refuses."""

import numpy as np
import pandas as pd
import pytest

from dmgpy.errors import InputError
from dmgpy.learning import learn

DATA = pd.DataFrame(np.random.default_rng(0).standard_normal((30, 4)), columns=["a", "b", "c", "income"])


@pytest.mark.parametrize(
    ("kind", "text", "cause", "lines"),
    [
        ("bidirected", "require a <-> b\nrequire a <-> c\nforbid b <-> a", "contradicts itself", [1, 3]),
        ("mixed", "require a -> b\nrequire a <-> b", "contradicts itself", [1, 2]),
        ("mixed", "require a -> b\nrequire b -> a", "contradicts itself", [1, 2]),
        ("mixed", "require a -- b\nforbid a -> b\nforbid b -> a\nforbid a <-> b", "contradicts itself", [1, 2, 3, 4]),
        ("mixed", "tier 1 a\ntier 2 b\ntier 3 c\nrequire b -> a", "contradicts itself", [1, 2, 4]),
        ("mixed", "require a -> b\nforbid a -- income\nrequire b -> c\nrequire c -> a", "cycle", [1, 3, 4]),
        ("mixed", "tier 1 a\ntier 2 c\nrequire c -> b\nrequire b -> a", "cycle", [1, 2, 3, 4]),
        ("mixed", "tier 1 a b\n\ntier 2 b", "b is in two tiers", [1, 3]),
        ("bidirected", "require a -> b", "only a directed edge", [1]),
        (
            "homogeneous",
            "require a -- b\nrequire b -- c\nrequire c -- income\nforbid a -- c\nforbid b -- income",
            "no homogeneous graph",
            [1, 2, 3, 4, 5],
        ),
    ],
)
def test_contradictions_are_refused_with_the_lines_at_fault(kind, text, cause, lines):
    with pytest.raises(InputError, match=cause) as error:
        learn(DATA, kind, knowledge=text)
    assert [number for number in range(1, 9) if f"line {number} `" in error.value.cause] == lines
    assert error.value.place.line == lines[-1]


def changed(**columns):
    return DATA.assign(**columns)


WIDE = pd.DataFrame(np.random.default_rng(1).standard_normal((12, 20)))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"knowledge": "forbid a -- incme"}, "line 1: incme is not a column.*Write income"),
        (DATA, {"knowledge": "require a -- b", "ignore": "b"}, "required at b, which is ignored"),
        (DATA, {"kind": "dag"}, "bidirected, homogeneous, mixed"),
        (DATA, {"kind": "mixed", "fdr": 0.1}, "--fdr does not apply"),
        (DATA, {"fdr": 5}, "--fdr is 5"),
        (DATA, {"factors": "many"}, "--factors is many"),
        (DATA, {"factors": 2}, "can identify 1"),
        (DATA, {"kind": "mixed", "factors": 1}, "--factors does not apply"),
        (DATA, {"error": float("nan")}, "--error is nan"),
        (DATA[["a"]], {}, "from 2 to 1,000"),
        (DATA[:3], {}, "3 rows"),
        (pd.DataFrame(np.eye(101)), {"kind": "mixed"}, "from 2 to 100"),
        (changed(total=DATA.a + DATA.b), {}, "a, b, total are collinear"),
        (changed(total=(DATA.a + DATA.b).where(DATA.c > -1)), {}, "a, b, total are collinear"),
        (changed(copy=DATA.a + 1e-5 * DATA.b**2), {}, "a, copy are collinear"),
        (WIDE.assign(copy=2 * WIDE[19]), {}, "19, copy are collinear"),
        (WIDE, {"kind": "mixed"}, "more rows than variables"),
        (changed(c=DATA.c.where(DATA.a > 0)), {"kind": "homogeneous"}, "missing in c"),
        (changed(c=1.0), {}, "constant"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(InputError, match=message):
        learn(data, **options, seed=1, jobs=1)


def test_tiers_in_a_graph_with_no_directions_get_a_warning():
    assert "only on --kind mixed" in learn(DATA, knowledge="tier 1 a\ntier 2 b", seed=1, jobs=1).warnings[0]
