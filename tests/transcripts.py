"""Running the manual's pages. `python -m tests.transcripts` rewrites their output, and the README's diagram.

A page's `sh`, `python` and `console` blocks run in order, in an empty folder. A `console` block is a transcript:
each `$ dmgpy ...` or `$ cat FILE` is followed by its standard output, in which a line `...` stands for lines left out.
"""

import io
import re
import shlex
import shutil
import sys
from contextlib import chdir, redirect_stdout
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from dmgpy.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```(sh|python|console)\n(.*?)^```", re.S | re.M)
NUMBER = re.compile(r"(?<![^\s(])[<>]?(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e-\d+)?)(?![^\s),:;])")
OMITTED = "..."
SHOWN_DIAGRAM = ROOT / "examples/schools.svg"
DRAWN_DIAGRAM = Path("schools.report.diagram.svg")


def wording(line):
    """The line with `#` for each number, since the numbers and their alignment vary from run to run."""
    return " ".join(NUMBER.sub("#", line).split())


def output_of(command):
    program, *arguments = shlex.split(command, comments=True)
    if program == "cat":
        return Path(*arguments).read_text("utf-8").splitlines()
    with redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit) as stop:
        main(arguments)
    assert (program, stop.value.code or 0) == ("dmgpy", 0), command
    return output.getvalue().splitlines()


def excerpt(output, shown):
    """The output, cut as `shown` is. Each passage keeps its length, and starts at the line most like its first."""
    if OMITTED not in shown:
        return output
    lines, position = [], 0
    for is_omitted, group in groupby(shown, OMITTED.__eq__):
        passage = list(group)
        if not is_omitted:
            likeness = [SequenceMatcher(None, wording(passage[0]), wording(line)).ratio() for line in output]
            start = max(range(position, len(output)), key=likeness.__getitem__)
            position = start + len(passage)
            passage = output[start:position]
        lines += passage
    return lines


def rerun(page):
    """Run a page's blocks in the current folder. Returns its text with the output that they now give."""
    namespace = {}

    def rerun_block(match):
        language, block = match.groups()
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
            return match[0]
        if language == "sh":
            for command in block.replace("\\\n", " ").splitlines():
                output_of(command)
            return match[0]
        lines = []
        for entry in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, *shown = entry.splitlines()
            lines += [f"$ {command}", *excerpt(output_of(command), shown)]
        return "\n".join(["```console", *lines, "```"])

    return BLOCK.sub(rerun_block, page.read_text("utf-8"))


def rewrite(names):
    """Rewrite the pages with these file names or, with none, all that have a transcript."""
    for name in names or [name for name, page in PAGES.items() if "```console" in page.read_text("utf-8")]:
        with TemporaryDirectory() as folder, chdir(folder):
            PAGES[name].write_text(rerun(PAGES[name]), "utf-8", newline="\n")
            if name == "README.md":
                shutil.copyfile(DRAWN_DIAGRAM, SHOWN_DIAGRAM)


if __name__ == "__main__":
    rewrite(sys.argv[1:])
