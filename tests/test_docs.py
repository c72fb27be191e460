"""The manual's commands and code run, the output that it shows is theirs, and its links lead somewhere."""

import math
import re
from decimal import Decimal

import pytest

from tests.harness import Z_LIMIT
from tests.transcripts import BLOCK, DRAWN_DIAGRAM, NUMBER, PAGES, SHOWN_DIAGRAM, rerun, wording

REMEDY = "If the product is right, run `python -m tests.transcripts` and reread the text around what changes."
TAIL_ERROR = 5
"""A figure with no error of its own, such as an interval's end, has at most this many times that of its row's mean."""
LEAST_ERROR = 0.005
"""Such a figure is also allowed this error, which is a probability's in 10,000 draws; past 1, as a share."""
ROBUST_ERROR = 0.05
"""The Monte Carlo error of a robust sd, which tables leave out, as a share of it. Robust intervals have it too."""
DIAGNOSTIC_FACTOR = 3
"""By what factor a Monte Carlo error, an effective sample size or a run's length may differ between two runs."""


def tolerances(line, header):
    """How far each number of a line may be from another run's, or None for a diagnostic. `header` is its table's."""
    numbers = list(NUMBER.finditer(line))
    values = [abs(float(number[1].replace(",", ""))) for number in numbers]
    is_error = [
        header[: number.end()].endswith("MC error") or bool(re.search(r"(\+- |\d \()\d\S*$", line[: number.end()]))
        for number in numbers
    ]
    is_mean_first = bool(re.search(r"% +MC error$", header))  # otherwise an error follows its figure
    errors = {0 if is_mean_first else k - 1: value for k, value in enumerate(values) if is_error[k]}
    unstated = TAIL_ERROR * next(iter(errors.values()), 0)
    for number, value in zip(numbers, values, strict=True):
        if header[: number.end()].endswith("robust sd"):
            unstated = max(unstated, ROBUST_ERROR * value)
    for k, (number, value) in enumerate(zip(numbers, values, strict=True)):
        if is_error[k] or header[: number.end()].endswith("ESS") or line.startswith("Run "):
            yield None
        elif k in errors:
            yield Z_LIMIT * math.sqrt(2) * errors[k]
        elif "." in number[1]:
            yield Z_LIMIT * math.sqrt(2) * max(unstated, LEAST_ERROR * max(value, 1))
        else:
            yield 0


def agree(shown, real, header=""):
    if wording(shown) != wording(real):
        return False
    for *texts, tolerance in zip(NUMBER.findall(shown), NUMBER.findall(real), tolerances(real, header), strict=True):
        first, second = (Decimal(text.replace(",", "")) for text in texts)
        is_count = tolerance == 0 and "." not in texts[1]
        rounding = 0 if is_count else sum(10.0 ** number.as_tuple().exponent for number in (first, second)) / 2
        if tolerance is None:
            tolerance = (DIAGNOSTIC_FACTOR - 1) * float(min(first, second))
        if float(abs(first - second)) > tolerance + rounding:
            return False
    return True


def disagreements(shown, real):
    header = ""
    for shown_line, real_line in zip(shown.splitlines(), real.splitlines(), strict=False):
        if "MC error" in real_line or real_line.startswith("$ "):
            header = real_line
        if not agree(shown_line, real_line, header):
            yield shown_line, real_line


def labels(diagram):
    return "\n".join(re.findall(r">([^<]+)</text>", diagram.read_text("utf-8")))


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if BLOCK.search(page.read_text("utf-8"))])
def test_blocks_run_and_give_the_output_shown(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown, real = PAGES[name].read_text("utf-8"), rerun(PAGES[name])
    if name == "README.md":
        shown, real = shown + labels(SHOWN_DIAGRAM), real + labels(DRAWN_DIAGRAM)
    assert list(disagreements(shown, real)) == [], REMEDY
    assert shown.count("\n") == real.count("\n"), REMEDY


@pytest.mark.parametrize(
    ("shown", "is_noise"),
    [
        ("x -> y  0.552    0.0015  0.290  301   9000", True),
        ("x -> y  0.560     0.001  0.301  301  15520", False),
        ("x -> y  0.547     0.001  0.350  301  15520", False),
        ("x -> y  0.547     0.001  0.301  300  15520", False),
        ("x -> y  0.547      0.01  0.301  301  15520", False),
        ("x -> y  0.547     0.001  0.301  301   1000", False),
        ("x -> z  0.547     0.001  0.301  301  15520", False),
    ],
)
def test_only_monte_carlo_noise_is_let_through(shown, is_noise):
    header = "         mean  MC error   2.5%    n    ESS"
    assert agree(shown, "x -> y  0.547     0.001  0.301  301  15520", header) == is_noise


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")):
        text = (PAGES[name].parent / (path or name)).read_text("utf-8")
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M)
        ]
        assert not anchor or anchor in headings, (path, anchor)
