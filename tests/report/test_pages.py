"""The pages that are handed to a colleague."""

import json
import pickle
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support import TESTS, bench, cli, write
from warm import warm_processes  # noqa: F401

import dltui

pytestmark = pytest.mark.slow

NAME = "<img src=x onerror=alert(1)>|[a](b)*c*"
SLOW = """
    import time, torch
    class Rows(torch.utils.data.Dataset):
        def __init__(self, name=""):
            pass
        def __len__(self):
            return 3200
        def __getitem__(self, index):
            time.sleep(0.003)
            return index
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def pages(*session):
    for form in ("html", "markdown"):
        cli("export", *session, "--out", form, "--format", form)
    markdown = MarkdownIt("commonmark").enable("table").render(Path("markdown/report.md").read_text(encoding="utf-8"))
    return Page(Path("html/report.html").read_text(encoding="utf-8")), Page(markdown)


def test_a_page_stands_alone_says_what_was_saved_and_keeps_names_as_text():
    sweep = ["--workers", 1, 6, "--set", f"name=plain,{NAME}", "--batch-sizes", 8]
    trials = bench(f"{write('slow.py', SLOW)}:Rows", *sweep, "--seconds", 1.5)
    saved = 3200 / trials[0]["samples_per_s"] - 3200 / max(each["samples_per_s"] for each in trials)
    html, markdown = pages()
    assert "svg" in html.tags
    for page in (html, markdown):
        assert NAME in page.text and "table" in page.tags
        assert not (page.tags & {"img", "script", "link", "a"} or page.attributes & {"src", "href", "onerror"})
        assert float(re.search(r"([\d.]+) s saved per epoch", page.text)[1]) == pytest.approx(saved, rel=0.05)


@pytest.mark.parametrize("session", ["format-1", "format-1-job", "format-1-pipeline"])
def test_stored_sessions_have_pages(session):
    assert all("samples/s" in page.text for page in pages(TESTS / "data" / session))


def test_in_a_notebook_a_profile_is_a_table_and_still_a_mapping():
    result = dltui.profile(range(10**6), calls=200)
    assert "table" in Page(result._repr_html_()).tags
    assert isinstance(result, dict) and json.loads(json.dumps(result)) == result == pickle.loads(pickle.dumps(result))
