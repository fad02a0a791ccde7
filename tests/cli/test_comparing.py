"""`dltui compare` on stored sessions: its parts of a session, its pages and its screen."""

import json
from pathlib import Path

import pytest
from driving import User, asynchronous
from simulation import Simulation
from support import TESTS

from dltui.cli.main import main
from dltui.report.comparing.pages import html_page, markdown_page
from dltui.report.comparing.words import Differing, PartRow, Told
from dltui.report.summary import summary
from dltui.session.reading import Session
from dltui.ui.comparison import Comparison
from dltui.ui.themes import choose_theme

HOSTILE = "<script>[b](http://x)|\x1b[2J"


class Job(Simulation):
    """Two ranks, whose loops the probe has timed."""

    def __init__(self, name):
        super().__init__(Path(name), ranks=(0, 1))

    def record(self, kind, trial, **fields):
        if kind == "calls":
            samples = fields["parts"][0][0] = round(fields["parts"][0][0] * self.speed)
            loop = {name: fields[name] for name in ("warmup", "since", "ns", "wait_ns")}
            super().record("loop", trial, calls=samples // 32, samples=samples, **loop)
        super().record(kind, trial, **fields)

    def at(self, speed, seconds):
        self.speed = speed
        return self.run(seconds)


@pytest.fixture
def sessions():
    """B is half as fast as A, but only in its first half."""
    Job("A").at(1, 40).close()
    Job("B").at(0.5, 20).at(1, 20).close()


def compared(*arguments):
    assert main(["compare", *arguments, "--json", "out.json"]) == 0
    return json.loads(Path("out.json").read_text())


@pytest.mark.usefixtures("sessions")
def test_a_part_of_both_sessions_is_compared_over_all_ranks(capsys):
    early, late = compared("A", "B", "--to", "18"), compared("A", "B", "--from", "0:00:22")
    assert early["a"]["samples_per_s"] == pytest.approx(6400, rel=0.01)
    assert (early["ratio"], early["changes"][0]["what"]) == (pytest.approx(0.5, rel=0.02), "steps")
    assert (late["verdict"], late["changes"]) == ("unclear", [])
    assert "steps 9.8 ms to 20 ms a step" in capsys.readouterr().out


@pytest.mark.usefixtures("sessions")
def test_a_file_compares_as_its_session_does(capsys):
    Path("b.json").write_text(json.dumps(summary(Session.load(Path("B")))))
    of_file, of_session = compared("A", "b.json"), compared("A", "B")
    assert of_file["changes"] == of_session["changes"] != [] and of_file["interval"] == of_session["interval"]
    assert main(["compare", "A", "b.json", "--from", "5"]) == 2 and "need its session" in capsys.readouterr().err


@pytest.mark.usefixtures("sessions")
@pytest.mark.parametrize("damage", [{"steps": 0}, {"parts": [{"name": 1}]}, {"error": -1}, {"samples": float("nan")}])
def test_a_file_with_wrong_costs_is_refused(damage, capsys):
    stored = summary(Session.load(Path("B")))
    stored["job"]["costs"] |= damage
    Path("b.json").write_text(json.dumps(stored))
    assert main(["compare", "A", "b.json"]) == 2 and "not a summary" in capsys.readouterr().err


@pytest.mark.usefixtures("sessions")
@pytest.mark.parametrize(("form", "name"), [("html", "comparison.html"), ("markdown", "comparison.md")])
def test_a_page_has_both_charts_and_replaces_no_file(form, name, capsys):
    command = ["compare", "A", "B", "--out", "out", "--format", form]
    assert main([*command, "--fail-under", "0.9"]) == 3
    page = Path("out", name).read_text()
    assert "B is slower" in page and "A: Samples a second" in page and "B: Samples a second" in page
    assert main(command) == 2 and "--force" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0


@pytest.mark.parametrize("stored", ["format-1", "format-1:1", "format-1/summary.json"])
def test_what_an_earlier_release_stored_has_no_change_against_itself(stored):
    side = str(TESTS / "data" / stored)
    assert compared(side, side, "--out", "out")["changes"] == []


@pytest.mark.parametrize(("option", "words"), [("--format=html", "--out DIR"), ("--screen", "needs a terminal")])
def test_options_that_cannot_work_are_refused(option, words, capsys):
    assert main(["compare", "A", "B", option]) == 2 and words in capsys.readouterr().err


def told(text, differing=1):
    parts = [PartRow(text, 10, 20, "10 s lost", "20 ms to 40 ms a step", [text]), PartRow("validation", 3, 3)]
    rows = [Differing(f"{text} {number}", text, "none") for number in range(differing)]
    return Told(
        (text, "new"), "slower", "B is slower", [text], "for the work of A's 500 steps", parts, rows, text, [text]
    )


def test_names_stay_text_on_the_pages():
    html, markdown = html_page(told(HOSTILE), {}), markdown_page(told(HOSTILE), {})
    assert "&lt;script&gt;" in html and "<script" not in html + markdown and "\x1b" not in html + markdown
    assert "[b](" not in markdown


@asynchronous
async def test_the_screen_has_the_answer_at_once_and_the_rest_on_a_key():
    app = Comparison(told("[b]steps", differing=30), {}, choose_theme("midnight"), False)
    async with app.run_test(size=(80, 24)) as pilot:
        user = User(pilot)
        await user.expect("B is slower", "[b]steps", "10 s lost", "20 ms to 40 ms a step", "validation", "more")
        await user.press("enter", "end")
        await user.expect("[b]steps 29")
