"""The manual's commands and code run, in order, in an empty folder; and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCKS = {
    name: re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    for name, page in PAGES.items()
}


@pytest.mark.parametrize("name", [name for name in PAGES if BLOCKS[name]])
def test_blocks_run(name, cli):
    namespace = {}
    for language, block in BLOCKS[name]:
        if language == "python":
            exec(compile(block, name, "exec"), namespace)
            continue
        for line in block.replace("\\\n", " ").strip().splitlines():
            program, *arguments = shlex.split(line, comments=True)
            outcome = cli(*arguments)
            assert (program, outcome.status) == ("dmgpy", 0), (line, outcome.err)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")):
        text = (PAGES[name].parent / (path or name)).read_text("utf-8")
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M)
        ]
        assert not anchor or anchor in headings, (path, anchor)
