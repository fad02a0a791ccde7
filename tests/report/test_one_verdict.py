"""One session gives one verdict, wherever it is read."""

import csv
import html
import io
import json
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from scripted_job import BATCH, TOKENS, ScriptedJob, checkpoint, stall, steady
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dltui.cli.steps import StepProgress
from dltui.report.exports import FORMATS, export
from dltui.report.jobs import print_job
from dltui.report.tables import Printer
from dltui.report.whole_run import incident_words, run_verdict
from dltui.session import history
from dltui.session.reading import Session

FORMS = [form for form in FORMATS if form != "lerobot"]
LOADER = "train (<b>=*Data*, train.py:9)"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A job that saves checkpoints, has slow reads for a while and a stall later, and is healthy at its end."""
    folder, lap = tmp_path_factory.mktemp("job"), steady(20) + checkpoint(5)
    script = lap * 2 + steady(60, wait_s=0.301) + lap * 2 + stall(20) + lap * 2 + steady(20)
    ScriptedJob(folder / "run", ranks=(0, 1), loader=LOADER).play(script).close()
    for form in FORMS:
        export(Session.load(folder / "run"), folder / form, form)
    return folder


@pytest.fixture(scope="module")
def verdict(exported):
    return run_verdict(Session.load(exported / "run").entries())


def plain(markup):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", markup, flags=re.DOTALL))


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def words_in(folder, form):
    if form == "html":
        return plain((folder / "html/report.html").read_text(encoding="utf-8"))
    if form == "markdown":
        return plain(MarkdownIt().render((folder / "markdown/report.md").read_text(encoding="utf-8")))
    if form == "tensorboard":
        [event] = EventAccumulator(str(folder / form)).Reload().Tensors("job/verdict/text_summary")
        return plain(MarkdownIt().render(event.tensor_proto.string_val[0].decode()))
    if form == "trace":
        return " ".join(json.loads((folder / "trace/trace.json").read_text())["otherData"]["verdict"])
    if form == "speedscope":
        return " ".join(json.loads((folder / "speedscope/stacks.speedscope.json").read_text())["verdict"])
    printed = io.StringIO()
    print_job(Printer(printed), Session.load(folder / "run"), folder / "run/events-000.log")
    return " ".join(printed.getvalue().split())


def test_the_verdict_is_that_of_the_whole_run(verdict):
    assert verdict.answer.state == "starved" and verdict.findings[0].cause != "healthy"
    assert [round(each.lost_s, -1) for each in verdict.incidents] == [pytest.approx(45, abs=5), 20]


@pytest.mark.parametrize("form", ["printed", "html", "markdown", "tensorboard", "trace", "speedscope"])
def test_words_lead_with_the_account_and_give_the_same_incidents_and_advice(exported, verdict, form):
    incidents = [incident_words(each, verdict.started) for each in verdict.incidents]
    advice = [each.advice for each in verdict.findings]
    words = words_in(exported, form)
    places = [words.index(each) for each in (str(verdict.answer), "save_checkpoint()", *incidents, advice[0])]
    assert places == sorted(places) and all(each in words for each in advice)
    assert form == "printed" or verdict.coverage in words
    assert f"All 2 ranks trained on {verdict.account.samples_per_s:.1f} samples/s" in words


def test_figures_are_the_same_in_the_json_the_csv_files_and_tensorboard(exported, verdict):
    job, [row] = json.loads((exported / "json/summary.json").read_text())["job"], rows(exported / "csv/job.csv")
    assert row["verdict"] == job["verdict"] == str(verdict.answer) and row["coverage"] == verdict.coverage
    assert row["advice"] == job["findings"][0]["advice"] and row["advice"].startswith(verdict.findings[0].advice)
    assert {each["advice"] for each in job["findings"]} <= {
        each["advice"] for each in rows(exported / "csv/findings.csv")
    }
    samples_per_s = 2 * BATCH * job["steps"] / job["seconds"]
    assert float(row["samples_per_s"]) == job["samples_per_s"] == pytest.approx(samples_per_s)
    assert float(row["tokens_per_s"]) == pytest.approx(TOKENS * samples_per_s)

    shares = {each["name"]: each["share"] for each in job["time_shares"]}
    assert shares["save_checkpoint()"] == pytest.approx(30 / 250, abs=0.01)
    assert {each["name"]: float(each["share"]) for each in rows(exported / "csv/time_shares.csv")} == shares
    board = EventAccumulator(str(exported / "tensorboard")).Reload()
    assert {name: board.Scalars(f"job_time_share/{name}")[0].value for name in shares} == pytest.approx(shares)
    assert {round(point.value) for point in board.Scalars("job/samples_per_s")} >= {0, 40, 160}

    lost = [each["lost_s"] for each in job["incidents"]]
    assert [float(each["lost_s"]) for each in rows(exported / "csv/incidents.csv")] == lost
    events = json.loads((exported / "trace/trace.json").read_text())["traceEvents"]
    assert [each["args"]["lost_s"] for each in events if each["ph"] == "b"] == lost
    whole, incidents, *_ = json.loads((exported / "speedscope/stacks.speedscope.json").read_text())["profiles"]
    assert whole["weights"] == [each["seconds"] for each in job["time_shares"]] and incidents["weights"] == lost


def test_charts_have_the_clock_and_the_step_and_mark_incidents(exported, verdict):
    page = (exported / "html/report.html").read_text(encoding="utf-8")
    first = re.search("<figure>.*?</figure>", page)[0]
    ticks = re.findall(r'left:([\d.]+)%"><span[^>]*>\d\d:\d\d<br>step ([\d,]+)', first)
    assert [(round(float(left)), int(step.replace(",", ""))) for left, step in ticks][1] == (
        24,
        pytest.approx(427, abs=3),
    )
    marks = [float(left) for left in re.findall(r'class="mark" style="left:([\d.]+)%', first)]
    assert marks == pytest.approx([100 * each.start_s / verdict.account.seconds for each in verdict.incidents], abs=0.5)
    assert LOADER in plain(page) and "<b>=" not in page
    assert re.search(
        r"1\^+ +2\^+ +incidents\n\|\d\d:\d\d", (exported / "markdown/report.md").read_text(encoding="utf-8")
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_format_tells_its_progress(exported, form, monkeypatch):
    monkeypatch.setattr(history, "_TELL_EVERY_BYTES", 10_000)
    told = []
    written = export(Session.load(exported / "run"), Path("out"), form, on_progress=lambda *step: told.append(step))
    assert told[0] == ("Checking the logs", 0) and told[-1][0] == f"Writing file {len(written)} of {len(written)}"
    assert any(0.4 < share < 0.6 for _, share in told) and all(0 <= share <= 1 for _, share in told)


def test_a_log_gets_few_lines_of_progress_and_a_terminal_one_that_is_redrawn(capsys, monkeypatch):
    now = 0
    progress = StepProgress(lambda: now)
    for now in range(100):
        progress.show("Writing", now / 100)
    assert capsys.readouterr().err.splitlines() == [f"dltui: Writing, {2**power}%" for power in range(1, 7)]
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    progress = StepProgress(lambda: now)
    progress.show("Writing", 0.5)
    progress.clear()
    assert capsys.readouterr().err == "\r\x1b[KWriting, 50%\r\x1b[K"
