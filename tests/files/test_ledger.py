"""No file is replaced unless dmgpy wrote it and it is unedited."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dmgpy.errors import InputError
from dmgpy.files import ledger
from dmgpy.files.drafts import draft_of
from dmgpy.files.ledger import replace_together, replacing
from dmgpy.files.mcmc import read_mcmc
from dmgpy.files.output import check_writable
from dmgpy.files.saved import GIBBS
from dmgpy.files.saving import save_run


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    with replacing(name) as file:
        file.write(text.encode())


def contents():
    return {path.name: path.read_text() for path in Path().iterdir() if not path.name.startswith(".dmgpy")}


def save(rows):
    save_run(Path("d"), GIBBS, ["x"], [np.ones((rows, 1))], {})


def test_only_an_unedited_output_is_replaced():
    Path("out").write_text("foreign")
    write("out", "first")
    write("out", "second")
    Path("out").write_text("edited")
    write("out", "third")
    assert contents() == {"out": "third", "out.bak": "foreign", "out.bak2": "edited"}


@pytest.mark.parametrize("damage", ["", "[1]", '{"out": 1}'])
def test_a_damaged_ledger_keeps_whatever_differs(damage):
    write("out", "first")
    write("same", "same")
    Path(ledger.LEDGER).write_text(damage)
    write("out", "second")
    write("same", "same")
    assert contents() == {"out": "second", "out.bak": "first", "same": "same"}


def test_files_that_belong_together_are_kept_together():
    sheet, prior = Path("sheet"), Path("prior")
    replace_together({sheet: b"runs", prior: b"first"})
    sheet.write_text("measured")
    replace_together({sheet: b"runs", prior: b"second"})
    replace_together({sheet: b"other runs"}, obsolete=[prior])
    assert contents() == {"sheet": "other runs", "sheet.bak": "measured", "prior.bak": "first"}


@pytest.mark.parametrize("name", ["d.summary.json", "d.mcmc"])
def test_a_file_that_another_program_holds_loses_neither_run(monkeypatch, name):
    def as_on_windows(move):
        def moving(source, target):
            if name in (source.name, Path(target).name) and Path(name).exists():
                raise PermissionError(13, "The process cannot access the file")
            return move(source, target)

        return moving

    save(2)
    write("d.effects.csv", "effects")
    before = contents()
    for method in ("rename", "replace"):
        monkeypatch.setattr(Path, method, as_on_windows(getattr(Path, method)))
    with pytest.raises(InputError, match=f"{name}: cannot write.*the new one is saved at d.new:"):
        save(5)
    assert {name: text for name, text in contents().items() if not name.startswith("d.new.")} == before
    assert (len(read_mcmc("d")), len(read_mcmc("d.new"))) == (2, 5)


def test_a_lock_that_cannot_be_opened_loses_no_run():
    Path(ledger.LOCK).mkdir()
    save(2)
    save(3)
    assert (len(read_mcmc("d")), sorted(contents())) == (3, ["d.mcmc", "d.summary.json"])


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_other_users_can_take_the_lock():
    with ledger.changing(Path()):
        assert Path(ledger.LOCK).stat().st_mode & 0o777 == 0o666


def test_a_killed_processs_draft_is_cleared_and_a_living_ones_is_not():
    code = "from dmgpy.files.drafts import *\nwith draft_of(Path('d')) as draft: draft.touch(); print(); input()"
    Path(".notes.tmp").touch()
    with subprocess.Popen([sys.executable, "-uc", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        held = set(Path().iterdir())
        check_writable("other")
        assert set(Path().iterdir()) == held > {Path(".notes.tmp")}
        process.kill()
        process.wait()
    check_writable("other")
    assert list(Path().iterdir()) == [Path(".notes.tmp")]


def test_the_probe_has_a_name_that_windows_allows(monkeypatch):
    names = []
    monkeypatch.setattr("dmgpy.files.output.draft_of", lambda path: names.append(path.name) or draft_of(path))
    check_writable("d")
    assert names and not set("".join(names)) & set('<>:"|?*')
