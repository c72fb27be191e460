import sys
from pathlib import Path

import pytest


def test_findings(cli):
    cli("example", "democracy")
    found = cli("check", "democracy", "--json").json
    assert [found[key] for key in ("acyclic", "decomposable", "homogeneous")] == [True, False, False]
    assert ["y2", "y4", "y6", "y8"] in found["districts"] and sorted(found["chordless_cycle"]) == [
        "y2",
        "y4",
        "y6",
        "y8",
    ]
    assert (found["unidentified"], found["df"], found["warnings"]) == ([], 35, [])
    assert "uniform direction, with the other loadings of ind60" in cli("check", "democracy").out


@pytest.mark.parametrize("header", [None, "a,b,c\n", "a b c"])
def test_a_header_or_latent_lines_are_enough(cli, header):
    Path("m.graph").write_text("latent F\n" * (header is None) + "F -> a\nF -> b\n")
    if header:
        Path("m.train").write_text(header)
    assert cli("check", "m", "--json").json["unidentified"] == ["F -> b", "a <-> a", "b <-> b", "F <-> F"]


def test_a_covariance_matrix_needs_no_n(cli):
    cli("example", "yeast")
    assert (
        cli("check", "yeast", "--json").json["districts"]
        == cli("check", "yeast", "--n", 134, "--json").json["districts"]
    )


def test_a_cycle_is_no_error(cli):
    Path("m.graph").write_text("a -> b\nb -> a\n")
    done = cli("check", "m")
    assert done.status == 0 and "directed cycle a -> b -> a" in done.out and "`cyclic`" in done.err


@pytest.mark.parametrize("name", ["copy.graph", "tetrad.txt"])
def test_an_export_fits_as_its_source_does(cli, name):
    cli("example", "abilities-missing")
    assert [cli("check", "abilities-missing", "--export", name).status for _ in range(2)] == [0, 0]
    assert cli("fit", "abilities-missing", "--graph", name, "--json").json["chisq"] == pytest.approx(52.46104, abs=1e-5)


@pytest.mark.parametrize("name", ["democracy.graph", "link.txt", "democracy.train", "new.lav", "absent/new.graph"])
def test_an_export_replaces_nothing(cli, name):
    cli("example", "democracy")
    if sys.platform == "win32":  # where a symbolic link needs an administrator
        Path("link.txt").hardlink_to("democracy.train")
    else:
        Path("link.txt").symlink_to("democracy.train")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = cli("check", "democracy", "--export", name)
    assert done.status == 2 and str(Path(name)) in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
