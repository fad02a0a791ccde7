"""The pages that are handed to a colleague."""

import json
import pickle
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from simulation import Simulation
from support import TESTS, bench, cli, write
from warm import warm_processes  # noqa: F401

import dltui
from dltui.model.histogram import Histogram

pytestmark = pytest.mark.slow

NAME = "<img src=x onerror=alert(1)>|[a](b)*c*"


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


def sweep(*trials):
    """Each trial has its settings, and the samples of each of its eight seconds. An epoch has 3,200 samples."""
    simulation = Simulation(Path("sweep"), ranks=(), mode="bench")
    for knobs, seconds in trials:
        trial = simulation.recorder.begin_trial({"type": "trial", "source": "Rows", "kind": "custom", "knobs": knobs})
        simulation.record("described", trial.id, epoch_calls=400)
        simulation.record("measuring", trial.id)
        for samples in seconds:
            calls = samples // 8
            latency = Histogram.of([10**9 // calls] * calls)
            figures = {"ns": 1e9, "wait_ns": latency.total, "latency": latency.pack(), "parts": [[samples, 1e9]]}
            since, simulation.t = simulation.t, simulation.t + 1
            simulation.record("calls", trial.id, warmup=False, since=since, kept=0, **figures)
        simulation.record("end", trial.id, status="done")
    simulation.close()
    return "sweep"


def test_a_page_stands_alone_says_what_was_saved_and_keeps_names_as_text():
    html, markdown = pages(
        sweep(
            ({"workers": 1, "name": "plain"}, [320] * 8),
            ({"workers": 6, "name": NAME}, [1600] * 8),
            ({"workers": 6, "name": "plain"}, [800] * 8),
        )
    )
    assert "svg" in html.tags
    for page in (html, markdown):
        assert NAME in page.text and "table" in page.tags
        assert not (page.tags & {"img", "script", "link", "a"} or page.attributes & {"src", "href", "onerror"})
        assert float(re.search(r"([\d.]+) s saved per epoch", page.text)[1]) == 3200 / 320 - 3200 / 1600


def test_a_gain_within_the_noise_is_said_to_save_nothing():
    for page in pages(sweep(({"workers": 1}, [320] * 8), ({"workers": 6}, [8] * 6 + [2400] * 2))):
        assert "within the noise" in page.text and "per epoch" not in page.text


def test_a_real_sweeps_page_keeps_names_as_text():
    source = write("named.py", "def loader(name=''):\n    return range(99)")
    bench(f"{source}:loader", "--set", f"name=plain,{NAME}", "--calls", 20)
    for page in pages():
        assert NAME in page.text and not page.tags & {"img", "a"}


@pytest.mark.parametrize("session", ["format-1", "format-1-job", "format-1-pipeline"])
def test_stored_sessions_have_pages(session):
    assert all("samples/s" in page.text for page in pages(TESTS / "data" / session))


def test_in_a_notebook_a_profile_is_a_table_and_still_a_mapping():
    result = dltui.profile(range(10**6), calls=200)
    assert "table" in Page(result._repr_html_()).tags
    assert isinstance(result, dict) and json.loads(json.dumps(result)) == result == pickle.loads(pickle.dumps(result))
