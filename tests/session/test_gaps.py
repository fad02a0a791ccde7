"""Whatever a session lacks is named in every output, and no verdict rests on it."""

import json
import shutil
from pathlib import Path

import pytest
from simulation import Simulation
from support import TESTS

from dltui.analysis.job import Job
from dltui.analysis.starvation import state_of_job
from dltui.cli.main import main
from dltui.report.exports import export
from dltui.report.summary import summary
from dltui.session import checkpoints
from dltui.session.log import unframe
from dltui.session.reading import Session

LOG = Path("run/events-000.log")


def simulated(seconds=30, name="run", **options):
    Simulation(Path(name), **options).run(seconds).close()
    return summary_of(name)


def summary_of(name="run"):
    return summary(Session.load(Path(name)))


def flipped(line):
    return line[:20] + bytes([line[20] ^ 1]) + line[21:]


HARMS = {
    "flipped": flipped,
    "newline": lambda line: line[:-1] + b"J",
    "zeroed": lambda line: bytes(len(line)),
    "halved": lambda line: line[: len(line) // 2],
    "deleted": lambda line: b"",
}


def harm(is_hit, how=flipped, log=LOG):
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(how(line) if is_hit(unframe(line)) else line for line in lines))


def calls_at(t):
    return lambda line: line["type"] == "calls" and line["t"] == t


@pytest.mark.parametrize("how", HARMS)
def test_one_bad_line_costs_only_its_own_figures(how):
    [whole] = simulated()["trials"]
    harm(calls_at(10), HARMS[how])
    after = summary_of()
    [trial], [gap] = after["trials"], after["gaps"]
    assert (gap["cause"], gap["records"], gap["start_s"], gap["end_s"], gap["trials"]) == ("damage", 1, 9.5, 10, [1])
    assert (trial["calls"], trial["missing_s"]) == (whole["calls"] - 50, 0.5)
    assert (trial["samples_per_s"], trial["state"]) == (whole["samples_per_s"], whole["state"])


def test_a_long_hole_dilutes_no_rate_and_leaves_no_verdict(capsys):
    [whole] = simulated()["trials"]
    harm(lambda line: 10 < line["t"] <= 20, HARMS["zeroed"])
    [trial] = summary_of()["trials"]
    assert whole["findings"] and whole["state"] == "keeping_up"
    assert (trial["samples_per_s"], trial["missing_s"]) == (whole["samples_per_s"], 10)
    assert (trial["findings"], trial["state"]) == ([], "unclear")
    assert main(["whatif", "run", "workers=4", "--json", "whatif.json"]) == 0
    answer = json.loads(Path("whatif.json").read_text())
    assert "missing" in answer["withheld"] and answer["gaps"] and "damaged" in capsys.readouterr().out


def test_the_live_verdict_comes_back_once_a_gap_is_minutes_ago_and_the_final_one_does_not():
    simulated(400)
    harm(lambda line: 10 < line["t"] <= 60, HARMS["deleted"])
    [trial] = summary_of()["trials"]
    assert (trial["state"], trial["missing_s"]) == ("unclear", 50)
    [entry] = Session.load(Path("run")).entries()
    assert state_of_job(Job([entry]), entry) == "keeping_up"


def test_a_small_hole_leaves_no_verdict_if_a_stall_in_it_would_turn_that():
    [whole] = simulated(slow_rank=0, calls_per_s=16)["trials"]
    harm(lambda line: line["type"] == "calls" and line["t"] in (10, 10.5))
    assert 0.08 < whole["wait_share"] < 0.1 and summary_of()["trials"][0]["state"] == "unclear"


@pytest.mark.parametrize("how", ["flipped", "deleted"])
@pytest.mark.parametrize("kind", ["session", "trial", "measuring", "end", "closed"])
def test_the_lines_that_others_lean_on_can_be_lost_too(kind, how):
    whole = simulated(5, ranks=(0, 1))
    first = next(line["n"] for line in map(unframe, LOG.read_bytes().splitlines(True)) if line["type"] == kind)
    harm(lambda line: line["n"] == first, HARMS[how])
    after = summary_of()
    assert len(after["gaps"]) == 1 and [each["calls"] for each in after["trials"]] == [500, 500]
    assert [each["rank"] for each in after["trials"]] == [None if kind == "trial" else 0, 1]
    assert after["machine"]["cores"] == (None if kind == "session" else whole["machine"]["cores"])
    if kind in ("session", "trial"):
        assert {each["state"] for each in after["trials"]} == {"unclear"}
    for form in ("csv", "html", "tensorboard"):
        assert export(Session.load(Path("run")), Path(form), form)


@pytest.mark.parametrize("node", [0, 1])
def test_a_machine_whose_log_is_gone_is_named(node):
    simulated(5, ranks=(0,))
    simulated(5, ranks=(1,))
    Path(f"run/events-00{node}.log").unlink()
    after = summary_of()
    assert [gap["text"] for gap in after["gaps"]] == [f"Measurements are missing: events-00{node}.log is gone."]
    assert after["trials"][0]["state"] == "unclear"


@pytest.mark.parametrize("form", ["csv", "json", "markdown", "html", "brief", "tensorboard", "trace", "speedscope"])
@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_every_format_names_a_gap(form, has_checkpoint, monkeypatch):
    monkeypatch.setattr(checkpoints, "EVERY_BYTES", 1000 if has_checkpoint else 1 << 30)
    simulation = Simulation(Path("run")).run(2)
    simulation.record("work", 1, stages=[], stacks={"fetch|fetch|load|train.py:3|user": 5})
    simulation.run(2).close()
    summary_of()
    harm(calls_at(1))
    written = export(Session.load(Path("run")), Path("out"), form)
    assert any(b"events-000.log is damaged" in path.read_bytes() for path in written)
    assert summary_of()["trials"][0]["calls"] == (400 if has_checkpoint else 350)


def test_formats_share_their_notes_in_one_folder():
    simulated(2)
    harm(calls_at(1))
    for form in ("csv", "trace", "tensorboard"):
        export(Session.load(Path("run")), Path("out"), form)
    notes = Path("out/notes.txt").read_text()
    assert "damaged" in notes and "thinned" in notes


def test_what_a_probe_dropped_is_a_gap_also_as_earlier_releases_told_it():
    simulation = Simulation(Path("run")).run(20)
    simulation.recorder.gap("measurements", "dropped", 15, 10)
    simulation.recorder.gap("measurements", "dropped", 16, 30)
    simulation.run(5).recorder.notice("1,200 records were lost while the disk was full.")
    simulation.close()
    after = summary_of()
    assert [(gap["cause"], gap["records"]) for gap in after["gaps"]] == [("dropped", 40), ("disk_full", 1200)]
    assert (after["trials"][0]["missing_s"], after["trials"][0]["state"]) == (5, "unclear")


def test_compare_gives_a_verdict_only_where_the_missing_part_cannot_turn_it(capsys):
    simulated(name="slow", calls_per_s=80)
    simulated()
    harm(calls_at(10))
    assert main(["compare", "slow", "run", "--fail-under", "1.1", "--json", "small.json"]) == 0
    result = json.loads(Path("small.json").read_text())
    assert (result["verdict"], result["gaps"][0]["side"]) == ("faster", "b") and "damaged" in capsys.readouterr().out
    assert main(["compare", "slow", "run", "--fail-under", "1.24"]) == 4

    harm(lambda line: line and 12 < line["t"] <= 22, HARMS["deleted"])
    Path("stored.json").write_text(json.dumps(summary_of()))
    for name in ("run", "stored.json"):
        assert main(["compare", "slow", name]) == 2 and "damaged" in capsys.readouterr().err
        assert main(["compare", "slow", name, "--fail-under", "0.9", "--json", "small.json"]) == 4
        assert json.loads(Path("small.json").read_text())["ratio"] is None


@pytest.mark.parametrize("loss", ["its first line", "its last line", "all of it", "the rest of the log"])
def test_compare_refuses_a_sweep_that_has_lost_a_trial(loss):
    shutil.copytree(TESTS / "data/format-1", "run")
    lines = LOG.read_bytes().splitlines(keepends=True)
    kinds = [unframe(line)["type"] for line in lines]
    first, last = (max(at for at, each in enumerate(kinds) if each == kind) for kind in ("trial", "end"))
    lost = {"its first line": [first], "its last line": [last], "all of it": range(first, last + 1)}.get(loss, ())
    lines = [flipped(line) if at in lost else line for at, line in enumerate(lines)]
    LOG.write_bytes(b"".join(lines if lost else lines[:first]))
    assert main(["compare", str(TESTS / "data/format-1"), "run"]) == 2
    assert main(["compare", str(TESTS / "data/format-1:1"), "run:1"]) == 0
