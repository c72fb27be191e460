from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

QUICK = ("--repetitions", 3, "--seed", 1, "--jobs", 1)
TRUTH = "F -> a = 1\nF -> b = 0.5\nF -> c = 2\nF <-> F = 1\na <-> a = 1\nb <-> b = 1\nc <-> c = 1"


@pytest.fixture
def plan(cli):
    Path("plan.graph").write_text("F -> a\nF -> b\nF -> c")
    Path("truth.graph").write_text(TRUTH)
    return lambda *arguments: cli("power", "plan", *arguments, *QUICK)


def test_latents_come_from_a_line_or_from_the_data(plan):
    assert "add the line `latent F`" in plan("--truth", "truth.graph", "--n", 50).err
    pd.DataFrame({"a": [1, 2], "b": [2, 1], "c": [0, 1]}).to_csv("plan.csv", index=False)
    summary = plan("--truth", "truth.graph", "--n", "200,100", "--json", "--table").json
    assert summary["latent"] == ["F"] and [result["n"] for result in summary["results"]] == [100, 200]
    assert {"bias", "coverage", "power"} <= set(summary["results"][0]["parameters"]["F -> b"])
    assert pd.read_csv("plan.simulated.csv").shape == (100, 3)
    assert "F -> b" in "".join(ElementTree.parse("plan.power.svg").getroot().itertext())


def test_a_finished_run_is_a_population(cli):
    cli("example", "stress")
    fitted = cli("gibbs", "stress", "--n", 72, "--seed", 1, "--json").json["parameters"]
    (result,) = cli("power", "stress", "--from-fit", "--n", 100, "--json", *QUICK).json["results"]
    assert all(row["truth"] == pytest.approx(fitted[name]["median"]) for name, row in result["parameters"].items())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--n", 50], "no population"),
        (["--truth", "truth.graph", "--from-fit"], "two populations"),
        (["--truth", "absent.graph", "--n", 50], "absent.graph"),
        (["--truth", "plan.graph", "--n", 50], "plan.graph: the population has no value"),
        (["--truth", "truth.graph", "--n", "1,000"], "cannot be read"),
        (["--truth", "truth.graph", "--n", 50, "--missing-rate", "10%"], "cannot be read"),
        (["--truth", "truth.graph", "--n", 50, "--method", "map"], "Choose one of gibbs, ml"),
        (["--from-fit", "--n", 50], "dmgpy gibbs"),
    ],
)
def test_bad_input_is_refused(plan, arguments, message):
    outcome = plan(*arguments)
    assert outcome.status == 2 and message in outcome.err
