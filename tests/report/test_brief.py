"""`dltui export --format brief`."""

import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from scripted_job import ScriptedJob, stall, steady
from support import TESTS

from dltui.report.exports import export
from dltui.report.whole_run import run_verdict
from dltui.session.reading import Session

DATA = TESTS / "data"
HOSTILE = "a `b` ```\n# <img src=x> [c](http://d) \x1b[31m"
MOST_LINES = 75


def brief_of(folder, part=None):
    [path] = export(Session.load(Path(folder), part=part), Path("out"), "brief", force=True)
    return path.read_text(encoding="utf-8")


def test_it_has_what_an_edit_needs():
    folder = DATA / "recordings/slowed"
    brief, verdict = brief_of(folder), run_verdict(Session.load(folder).entries())
    assert str(verdict.answer) in brief and verdict.findings[0].evidence in brief
    assert verdict.findings[0].advice in brief
    assert "\n/opt/job/train.py:10: time.sleep(0.075 if 22 < time.time() - began < 40 else 0.005)\n" in brief
    assert "`num_workers=2, prefetch_factor=2, persistent_workers=False` in your code, at train.py:26" in brief
    assert "\ndltui verify -- python train.py\n" in brief and "--against SESSION -- python train.py\n" in brief


def test_a_tuned_job_says_what_was_tried_and_what_it_began_with():
    brief = brief_of(DATA / "recordings/tuned")
    assert "`workers=1`: samples/s 338" in brief and "`workers=2`: samples/s 463" in brief
    assert "Settings at first: `num_workers=1," in brief and "The findings are for `workers=2`" in brief
    assert "No finding has a cure to verify" in brief


@pytest.mark.parametrize("name", ["format-1", "format-1-job", "format-1-pipeline"])
def test_a_session_of_the_first_release_says_what_it_lacks(name):
    brief = brief_of(DATA / name)
    assert "**failing_samples**" in brief and "versions were not recorded" in brief
    assert ("has no training command" in brief) == (name != "format-1-job")


def test_a_part_and_a_damaged_log_are_named():
    assert "only the part of the session from 0:25 to 0:45" in brief_of(DATA / "recordings/slowed", (25, 45))
    log = Path(shutil.copytree(DATA / "recordings/slowed", "damaged")) / "events-000.log"
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[1:-40]))
    unknown = brief_of("damaged").partition("## What was not measured")[2].partition("##")[0]
    assert str(Session.load(log.parent).gaps()[0]) in unknown


def test_eight_ranks_with_many_faults_fill_one_page_and_their_text_stays_text():
    job = ScriptedJob(Path("run"), ranks=range(8), loader=f"train ({HOSTILE}, train.py:9)")
    packages = [{"name": f"spdl-{n}", "version": HOSTILE, "is_early": True} for n in range(300)]
    job.recorder.record({"type": "surroundings", "parts": {"python": "3.12", "packages": packages}})
    code = {"train.py:8": HOSTILE, "train.py:9": "load(token='hunter2hunter2')"}
    for trial in range(1, 9):
        job.record("setup", trial, traits={}, sites={"made": "train.py:9"}, code=code, paths={"train.py:8": HOSTILE})
        for cause in ("duplicate_samples", "repeated_randomness", "bad_values"):
            job.record("hazard", trial, cause=cause, facts={"workers": [0, 1], "name": HOSTILE, "generator": HOSTILE})
        failure = {"stage": "fetch", "error": HOSTILE * 500, "index": 1, "path": None}
        job.record("failures", trial, counted={"fetch": 1}, named=[failure])
    job.play((steady(4, wait_s=0.101) + stall(20)) * 5 + steady(4, wait_s=0.101)).close()
    brief = brief_of("run")
    assert "Also found" in brief and len(brief.splitlines()) <= MOST_LINES and len(brief) < 12_000
    page = MarkdownIt().render(brief)
    assert page.count("<h1>") == 1 and page.count("<h2>") == 7
    assert not any(each in page for each in ("<img", "<a ", "\x1b", "hunter2"))
