"""The manual agrees with the product, as far as a program can tell."""

import ast
import re
import runpy
import shlex

import pytest
from support import TESTS

from dltui.analysis.findings.causes import all_causes
from dltui.cli.main import COMMANDS, command_parser, dashboard_parser

ROOT = TESTS.parent
PATHS = (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))
PAGES = {path: path.read_text(encoding="utf-8") for path in PATHS}
each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


def blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[path], re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", PAGES[path], flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_command_reference_is_what_the_parsers_give():
    page = runpy.run_path(str(ROOT / "docs/reference.py"))["page"]()
    assert page == PAGES[ROOT / "docs/commands.md"], "run python docs/reference.py"


def test_each_cause_has_its_section():
    assert {cause.name for cause in all_causes()} <= anchors(ROOT / "docs/causes.md")


def test_the_pages_that_the_code_names_exist():
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("dltui/**/*.py"))
    named = {page for source in sources for page in re.findall(r"docs/[\w-]+\.md", source)}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


@each_page
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[path]):
        target = (path.parent / file).resolve() if file else path
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


@each_page
def test_its_python_is_python_and_its_flags_exist(path):
    for code in blocks(path, "python"):
        ast.parse(code)
    for line in (line for block in blocks(path, "sh") for line in block.splitlines() if line.startswith("dltui ")):
        words = shlex.split(line.partition(" -- ")[0], comments=True)[1:]
        parser = command_parser(words[0]) if words and words[0] in COMMANDS else dashboard_parser()
        assert {word for word in words if word.startswith("--")} <= parser._option_string_actions.keys(), line
