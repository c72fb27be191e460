import errno
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dmgpy.errors import InputError
from dmgpy.files import mcmc, saving
from dmgpy.files.delimited import EXACT_FLOATS
from dmgpy.files.mcmc import read_mcmc, streaming_mcmc, write_mcmc
from dmgpy.files.options import Options
from dmgpy.files.saved import GIBBS, find_run

COLUMNS = ["1.D.2", ".D.2", "it's #1 é"]
SUMMARY = {"parameters": {"X -> Y": {"column": "1.D.2"}, "_INT -> Y": {"column": ".D.2"}}}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draws(rows, seed=1):
    return np.random.default_rng(seed).normal([1e8, 0, 0], [1, 1e-9, 1e20], (rows, 3))


def load(path):
    return pd.read_csv(path, sep=r"\s+", **EXACT_FLOATS)


def visible():
    return sorted(path.name for path in Path().iterdir() if not path.name.startswith("."))


def save_run(prefix, *arguments):
    return saving.save_run(Path(prefix), GIBBS, *arguments)


def read_summary(prefix):
    return find_run(prefix, Options()).summary


def test_chains_of_any_length_come_back_exactly(monkeypatch):
    monkeypatch.setattr("dmgpy.files.output._BLOCK_CELLS", 7)
    chains = [draws(5), draws(0), np.asfortranarray(draws(2, seed=2))]
    chains[0][1, 1] = np.nan
    write_mcmc("several", COLUMNS, chains)
    assert load("several")["chain"].tolist() == [1] * 5 + [3] * 2
    np.testing.assert_array_equal(load("several")[COLUMNS], np.vstack(chains))
    write_mcmc("one", COLUMNS, chains[:1])
    assert list(load("one")) == COLUMNS


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_a_log_loads_in_r():
    chains = [draws(3), draws(2)]
    write_mcmc("log", COLUMNS, chains)
    script = 'cat(sprintf("%.17g", colSums(read.table("log", header=TRUE))))'
    sums = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True).stdout.split()
    np.testing.assert_allclose(np.array(sums, float), [7, *np.vstack(chains).sum(axis=0)], rtol=1e-13)


def test_streaming_replaces_its_own_log_at_the_end_and_keeps_a_foreign_one():
    Path("log").write_text("F1 F2\n1 2\n")
    for _ in range(2):
        earlier = Path("log").read_text()
        with streaming_mcmc("log", COLUMNS) as write:
            write(draws(4)[:3])
            write(draws(4)[3:])
            assert Path("log").read_text() == earlier
    np.testing.assert_array_equal(load("log"), draws(4))
    assert (visible(), Path("log.bak").read_text()) == (["log", "log.bak"], "F1 F2\n1 2\n")


def test_a_run_is_saved_and_read_by_name():
    saving.save_partial("a.b", COLUMNS, [draws(1)])
    assert visible() == ["a.b.mcmc.partial"]
    summary = save_run("a.b", COLUMNS, [draws(3), draws(3)], SUMMARY)
    assert visible() == ["a.b.mcmc", "a.b.summary.json"]
    assert read_summary("a.b") == summary and summary["format_version"] == 2
    for path in ("a.b", "a.b.mcmc", "a.b.summary.json"):
        assert list(read_mcmc(path)) == ["chain", "X -> Y", "_INT -> Y", COLUMNS[2]]
    save_run("a.b", COLUMNS, [draws(2)], SUMMARY)
    assert visible() == ["a.b.mcmc", "a.b.summary.json"]


@pytest.mark.parametrize("block", [1, 7, 10**6])
@pytest.mark.parametrize("rows", [[1], [9], [1, 1], [20, 20, 20]])
def test_a_saved_run_comes_back_exactly_in_parts_of_any_size(monkeypatch, block, rows):
    monkeypatch.setattr(mcmc, "_BLOCK_BYTES", 25 * block)
    chains = [draws(n, seed) for seed, n in enumerate(rows)]
    chains[-1][-1, -1] = np.nan
    save_run("d", COLUMNS, chains, {})
    np.testing.assert_array_equal(mcmc.read_draws(Path("d.mcmc"), 3), np.vstack(chains))
    pd.testing.assert_frame_equal(read_mcmc("d"), load("d.mcmc"), check_exact=True)


def test_every_foreign_log_is_kept():
    for text in ("first", "second"):
        Path("d.mcmc").write_text(text)
        with pytest.raises(InputError):
            read_summary("d")
        save_run("d", COLUMNS, [draws(2)], SUMMARY)
    assert [Path(name).read_text() for name in ("d.mcmc.bak", "d.mcmc.bak2")] == ["first", "second"]


def test_a_disk_that_fills_at_the_summary_loses_nothing(monkeypatch):
    earlier = save_run("d", COLUMNS, [draws(2)], SUMMARY)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(saving, "json_bytes", full)
    with pytest.raises(InputError, match="No space left"):
        save_run("d", COLUMNS, [draws(9)], SUMMARY)
    assert (read_summary("d"), len(read_mcmc("d")), visible()) == (earlier, 2, ["d.mcmc", "d.summary.json"])


def test_runs_at_once_leave_a_matching_pair():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: save_run("d", COLUMNS, [draws(rows)], {"rows": rows}), range(1, 25)))
    assert visible() == ["d.mcmc", "d.summary.json"]  # A run that met a mixed pair would have made a backup.
    assert read_summary("d")["rows"] == len(read_mcmc("d"))


def test_a_dmgbayes_log_is_named_from_the_domain():
    Path("d.mcmc").write_text("3.D.1 3.D.2 .D.1 1.B.1 1.B.2 2.B.2 3.B.3\n1 2 3 4 5 6 7\n")
    with pytest.raises(InputError, match="no data and graph beside it"):
        read_mcmc("d")
    Path("d.train").write_text("b a\n1 2\n3 5\n")
    Path("d.graph").write_text("F -> a\nF -> b\na <-> b\n")
    assert list(read_mcmc("d")) == ["F -> b", "F -> a", "_INT -> b", "b <-> b", "b <-> a", "a <-> a", "F <-> F"]
    for graph, stranger in (("F -> a\nF -> b\n", "1.B.2"), ("F -> a\nF -> b\na <-> b\na -> b", "a -> b")):
        Path("d.graph").write_text(graph)
        with pytest.raises(InputError, match=f"differs from d.graph in {stranger}"):
            read_mcmc("d")


@pytest.mark.parametrize(("text", "message"), [("{", "damaged"), ("[]", "damaged"), ('{"format_version": 9}', "t 9")])
def test_a_bad_summary(text, message):
    Path("d.summary.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_summary("d")
