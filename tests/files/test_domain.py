from ntpath import relpath as windows_relpath
from pathlib import Path

import pytest

from dmgpy.errors import InputError
from dmgpy.files.domain import Domain
from dmgpy.files.options import Options
from dmgpy.files.output import file_hash
from dmgpy.syntax.statements import Degrees, Edge

TEXTS = {".graph": "a -> b", ".lav": "b ~ 2*a", ".priors": "df 3", ".cov": "a b\n2 1\n1 2\n"}


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*names):
        for path in map(Path, names):
            path.parent.mkdir(exist_ok=True)
            path.write_text(TEXTS.get(path.suffix, "a b\n1 2\n3 5\n4 4\n"))

    return write


def test_any_of_its_files_names_a_domain(make):
    names = [f"wave.2.{suffix}" for suffix in ("train", "graph", "priors", "test")]
    make(*names)
    domain = Domain.find("wave.2")
    assert [domain.paths[role] for role in ("data", "graph", "priors", "test")] == list(map(Path, names))
    assert all(Domain.find(name) == domain for name in [*names, "wave.2.mcmc", "wave.2.summary.json"])
    assert (domain.prefix, domain.read_statements()) == (Path("wave.2"), [Edge("a", "->", "b"), Degrees(3)])
    assert domain.read_data().shape == domain.read_test(domain.read_data()).shape == (3, 2)


def test_a_file_that_is_named_wins_over_its_siblings(make):
    make("d.train", "d.csv", "d.graph", "d.lav", "e.CSV")
    assert (Domain.find("d").paths["data"], Domain.find("d").paths["graph"]) == (Path("d.train"), Path("d.graph"))
    assert Domain.find("d.csv").paths["data"] == Path("d.csv")
    assert Domain.find("e.CSV").paths["data"] == Path("e.CSV")
    assert Edge("a", "->", "b", value=2) in Domain.find("d.lav").read_statements()


def test_a_statistics_packages_file_is_the_table_unless_it_has_been_exported(make):
    make("a.sav", "b.RData", "c.sav", "c.csv")
    assert [Domain.find(name).paths["data"].name for name in "abc"] == ["a.sav", "b.RData", "c.csv"]
    assert [Domain.find(name).stem.name for name in ("a.sav", "b.RData")] == ["a", "b"]


def test_an_input_on_another_drive_is_recorded_in_full(make, monkeypatch):
    make("d.train")
    with monkeypatch.context() as patch:
        patch.setattr("os.path.relpath", lambda *_: windows_relpath("C:/data", "D:/results"))
        inputs = Domain.find("d").provenance()["inputs"]
    assert inputs["data"]["file"] == Path("d.train").resolve().as_posix()


def test_a_table_of_any_name_is_a_domain(make):
    make("scores.dat", "scores.graph")
    domain = Domain.find("scores.dat")
    assert (domain.paths["data"], domain.paths["graph"]) == (Path("scores.dat"), Path("scores.graph"))


def test_tetrad_text_is_known_by_its_content(make):
    make("d.csv")
    Path("g.txt").write_text("Graph Nodes:\na;b\n\nGraph Edges:\n1. b --> a\n")
    assert Edge("b", "->", "a") in Domain.find("d", Options(graph="g.txt")).read_statements()


def test_outputs_follow_graph_and_out_and_inputs_are_relative_to_them(make):
    make("d.train", "models/alt.1.graph", "out/x")
    assert Domain.find("d", Options(graph="models/alt.1.graph")).prefix == Path("models/alt.1")
    domain = Domain.find("d", Options(graph="models/alt.1.graph"), out="out/run")
    assert domain.prefix == Path("out/run")
    assert domain.provenance()["inputs"] == {
        "data": {"file": "../d.train", "sha256": file_hash("d.train")},
        "graph": {"file": "../models/alt.1.graph", "sha256": file_hash("models/alt.1.graph")},
    }


def test_with_n_and_no_cov_file_the_table_is_the_matrix(make):
    Path("m.csv").write_text(TEXTS[".cov"])
    assert Domain.find("m", Options(n=50)).read_data().matrix.to_numpy().tolist() == [[2, 1], [1, 2]]
    make("rows.train")
    with pytest.raises(InputError, match="rows.train.*3 rows and 2 columns"):
        Domain.find("rows", Options(n=50)).read_data()


def test_a_covariance_matrix_goes_with_n(make):
    make("d.cov", "e.cov", "e.train")
    assert Domain.find("d", Options(n=50)).read_data().n == Domain.find("e", Options(n=50)).read_data().n == 50
    assert Domain.find("e").paths["data"] == Path("e.train")
    for path in ("d", "e.cov"):
        with pytest.raises(InputError, match="--n"):
            Domain.find(path).read_data()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Domain.find("stduy"), "no such domain. The nearest is study"),
        (lambda: Domain.find("."), "no such domain"),
        (lambda: Domain.find("x" * 300), "no such domain"),
        (lambda: Domain.find("absent/study"), "no such domain"),
        (lambda: Domain.find("study.lav"), "study.lav: there is no such file"),
        (lambda: Domain.find("study", Options(priors="p")), "p: there is no such file"),
        (lambda: Domain.find("study").read_statements(), "study.graph: there is no model file"),
        (lambda: Domain.find("model", Options(n=9)).read_data(), "model.cov: there is no data file"),
        (lambda: Domain.find("model").read_data(), "model.train: there is no data file"),
        (lambda: Domain.find("two").read_data(), "two.csv, two.tsv could each be the data"),
    ],
)
def test_absent_files(make, use, message):
    make("study.train", "model.graph", "two.csv", "two.tsv")
    with pytest.raises(InputError, match=message):
        use()
