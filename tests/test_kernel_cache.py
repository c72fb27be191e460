"""A cached kernel is used only when it is whole and up to date, and a cache that fails is a miss."""

import errno
import os
import subprocess
import sys
import time
from importlib import import_module

import pytest
from numba.core import caching, codegen

from dmgpy import kernel_cache

CALLEE = """
from typing import NamedTuple
from dmgpy.compiled import bare_kernel

SCALE = 2
OFFSET = 100

class Pair(NamedTuple):
    first: int
    second: int

@bare_kernel
def scaled(x):
    return SCALE * x

def unrelated():
    return "a"
"""
CALLER = """
from dmgpy.compiled import bare_kernel
from toy import callee
from toy.callee import scaled

@bare_kernel
def total(pair):
    return scaled(pair.first) + pair.second + callee.OFFSET
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DMGPY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def run(cache, tmp_path, monkeypatch):
    """Import a package of two kernels afresh, after an edit. Give its result, and whether it came from the cache."""
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/caller.py").write_text(CALLER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(old="", new=""):
        (tmp_path / "toy/callee.py").write_text(CALLEE.replace(old, new))
        try:
            caller = import_module("toy.caller")
            return caller.total(caller.callee.Pair(first=3, second=10)), bool(caller.total.stats.cache_hits)
        finally:
            for name in ["toy", "toy.caller", "toy.callee"]:
                del sys.modules[name]

    return run


def test_only_an_edit_that_a_kernel_reaches_compiles_it_again(run):
    assert run() == (116, False)
    assert run() == (116, True)
    assert run('return "a"', 'return "b"') == (116, True)
    assert run("SCALE = 2", "# a comment\nSCALE = 2") == (116, True)
    assert run("SCALE = 2", "SCALE = 3") == (119, False)
    assert run("OFFSET = 100", "OFFSET = 200") == (216, False)
    assert run("SCALE * x", "SCALE + x") == (115, False)
    assert run("first: int\n    second: int", "second: int\n    first: int") == (116, False)


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [("nbi", lambda _: b""), ("nbi", lambda content: content[:-9]), ("nbc", lambda _: b""), ("nbc", flip_a_bit)],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(run, cache, suffix, damage):
    run()
    for file in cache.rglob(f"*.{suffix}"):
        file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(116, False), (116, True)]


def test_a_full_disk_is_a_miss(run, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching, "open", full, raising=False)
    assert [run(), run()] == [(116, False), (116, False)]


def test_a_cache_that_cannot_be_made_gives_way_to_the_next_or_to_none(run, cache, tmp_path, monkeypatch):
    cache.write_text("a file in its place")
    monkeypatch.setattr(kernel_cache, "_roots", lambda: [cache])
    assert run() == (116, False)
    monkeypatch.setattr(kernel_cache, "_roots", lambda: [cache, tmp_path / "next"])
    assert [run(), run()] == [(116, False), (116, True)]


def test_two_kinds_of_processor_share_a_cache_but_no_kernel(run, monkeypatch):
    run()
    with monkeypatch.context() as other:
        other.setattr(codegen.JITCPUCodegen, "magic_tuple", lambda _: ("x86_64", "another processor", ""))
        assert [run(), run()] == [(116, False), (116, True)]
    assert run() == (116, True)


def test_only_long_unused_folders_of_kernels_are_pruned(run, cache):
    run()
    stale, recent, foreign, mixed = "0" * 16, "1" * 16, "thesis", "2" * 16
    for file in [f"{stale}/kernels/a.py311.nbi", f"{recent}/a.nbi", f"{foreign}/a.nbi", f"{mixed}/notes.txt"]:
        (cache / file).parent.mkdir(parents=True)
        (cache / file).touch()
    for folder in cache.iterdir():
        last_used = time.time() - 24 * 3600 * (kernel_cache.UNUSED_DAYS + (-1 if folder.name == recent else 1))
        os.utime(folder, (last_used, last_used))
    assert run() == (116, True)
    kernel_cache._prune.cache_clear()
    run("OFFSET = 100", "OFFSET = 200")
    assert not (cache / stale).exists()
    assert (cache / recent).exists() and (cache / foreign).exists() and (cache / mixed).exists()
    assert run() == (116, True)


def test_every_kernel_has_the_same_key_in_every_process(pytestconfig):
    script = """
import importlib, pathlib, numba.extending
from dmgpy.kernel_cache import fingerprint
for path in sorted(pathlib.Path("dmgpy").rglob("*.py")):
    if b"from dmgpy.compiled import" in path.read_bytes():
        module = importlib.import_module(".".join(path.with_suffix("").parts))
        print(*(fingerprint(value) for value in vars(module).values() if numba.extending.is_jitted(value)), sep="\\n")
"""

    def keys(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath, env=environment)

    first = keys("1")
    assert len(first.splitlines()) > 50 and first == keys("2")
