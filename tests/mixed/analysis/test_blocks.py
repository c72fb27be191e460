"""Figures summed over two blocks equal those of one, in which each group has columns that the other's rows lack."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from dmgpy import assess, cross_validate, gibbs
from dmgpy.mixed.observation.gaussian.rows import IncompleteRows, Rows
from dmgpy.mixed.problem import Problem
from tests.mixed.analysis import cases

ITEMS = ["a1", "a2", "a3", "b1"]


@cache
def one_and_two():
    second = cases.table("missing", 200, seed=1)[ITEMS].add_suffix("_2")
    frame = pd.concat([cases.table("mediation", 300)[ITEMS], second], ignore_index=True)
    lines = [f"F{end} -> {item}{end}" + (" = tied" if item == "a2" else "") for end in ("", "_2") for item in ITEMS]
    one = gibbs(lines, frame, 1000, seed=1, jobs=1)
    (whole,), table = one.problem.observations, one.problem.specification.parameters
    parameters = [replace(p, block="two") if p.target.endswith("_2") else p for p in table]
    specification, observations = replace(one.problem.specification, parameters=parameters), []
    for kind, block, rows in zip(
        (Rows, IncompleteRows), specification.blocks, np.split(np.arange(500), [300]), strict=True
    ):
        coding = replace(whole.coding, columns=block.observed)
        observations.append(kind(block, coding, frame[block.observed].to_numpy()[rows], rows, frame[[]]))
    return one, replace(one, problem=Problem(specification, observations, one.problem.prior))


def test_cross_validation_joins_the_blocks_rows():
    one, two = map(cross_validate, one_and_two())
    assert two.loo.rows == pytest.approx(one.loo.rows, abs=1e-9)
    assert two.waic.mcse == pytest.approx(one.waic.mcse)


def test_fit_indices_and_modification_indices_sum_over_the_blocks():
    one, two = map(assess, one_and_two())
    assert two.df == one.df
    expected = one.indices["mean"][["rmsea", "cfi"]] * [2**0.5, 1]  # as lavaan pools two groups
    assert two.indices["mean"][["rmsea", "cfi"]].tolist() == pytest.approx(expected.tolist(), rel=1e-3)
    assert two.indices["mean"]["ppp"] == pytest.approx(one.indices["mean"]["ppp"], abs=0.05)
    found = two.absent_edges["statistic"].rename(lambda name: name.removesuffix(" @ two"))
    assert len(found) >= 12
    assert found.tolist() == pytest.approx(one.absent_edges["statistic"][found.index].tolist(), rel=1e-6)
