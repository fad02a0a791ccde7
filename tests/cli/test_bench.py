import csv
import json
import signal
import subprocess
import venv
from pathlib import Path

import pandas as pd
import pytest
from support import DLTUI, bench, cli, measured_trial, newest_session, refusal, ticker, write
from warm import cold, warm_processes  # noqa: F401

pytestmark = pytest.mark.slow

MOODY = """
    import ctypes, os

    def loader(mood="fine"):
        print("a line of my own")
        if mood == "raise":
            raise KeyError("missing label")
        if mood == "segfault":
            ctypes.string_at(0)
        if mood == "exit":
            os._exit(7)
        return [] if mood == "empty" else range(100)
"""


@cold
def test_a_sweep_is_ranked_and_names_the_best():
    out = cli("bench", ticker(), "--set", "delay_ms=60,1", "--calls", 24).stdout
    assert all(title in out for title in ("samples/s", "spread", "batches/s", "batch time"))
    assert [row.split()[1] for row in out.splitlines() if row[:1].isdigit()][:2] == ["1", "60"]
    assert "Best: delay_ms=1" in out or "rows tie: delay_ms=1;" in out


def test_failed_trials_do_not_end_a_sweep():
    source = f"{write('moody.py', MOODY)}:loader"
    trials = bench(source, "--set", "mood=raise,segfault,exit,empty,fine", "--calls", 5, status=1)
    assert [trial["status"] for trial in trials] == ["failed"] * 4 + ["done"]
    for trial, cause in zip(trials, ("missing label", "SIGSEGV", "status 7", "no items"), strict=False):
        assert cause in trial["error"] and trial["samples_per_s"] is None
    log = "\n".join(line.text for line in newest_session().nodes[0].log)
    assert 'raise KeyError("missing label")' in log and "a line of my own" in log


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere/at/all"], "no such file or folder"),
        (["empty"], "no images"),
        (["sample:imags"], "did you mean 'sample:images'"),
        (["sample:images", "--set", "wokers=2"], "did you mean 'workers'"),
        (["sample:images", "--set", "workers=-1"], "at least 0"),
        (["sample:images", "--set", "workers=100000"], "at most 256"),
        (["sample:images", "--set", "workers"], "NAME=VALUE"),
        (["sample:images", "--seconds", "0"], "more than 0"),
        (["sample:images", "--repeat", "5000"], "1,000 trials"),
        (["sample:images", "--python", "no-such-python"], "not a program"),
        (["sample:images", "--json", "no/folder/x.json"], "cannot write"),
        (["ticker.py:tick"], "did you mean 'ticks'"),
        (["ticker.py:ticks", "--set", "delay=1,2"], "did you mean 'delay_ms'"),
        (["ticker.py:ticks", "--set", "size=1,many"], "whole number"),
        (["ticker.py"], "ticker.py:NAME"),
    ],
)
def test_bad_usage_gets_one_line(arguments, words):
    ticker()
    Path("empty").mkdir()
    assert words in refusal("bench", *arguments)


def test_the_dashboard_says_that_it_needs_a_terminal():
    assert "dltui bench" in refusal()


def test_csv_files_agree_with_the_summary():
    [trial] = bench(ticker(), "--seconds", 1.2, "--warmup", 2, "--out", "out")
    tables = {path.stem: pd.read_csv(path) for path in Path("out").glob("*.csv")}
    of_trials = {"trials", "calls", "system", "queues", "stages", "findings"}
    assert set(tables) == of_trials | {"timeline", "job", "incidents", "time_shares"}
    assert all("trial" in tables[name] for name in of_trials)
    calls = tables["calls"]
    assert list(calls) == ["trial", "rank", "loader", "call", "t_s", "latency_ms", "samples", "warmup"]
    assert calls.warmup.sum() == 2 and calls.t_s.is_monotonic_increasing and list(calls.call) == list(range(len(calls)))
    measured = calls[~calls.warmup]
    assert measured.samples.sum() == trial["samples"] == tables["trials"].samples[0]
    assert measured.latency_ms.quantile(0.9) == pytest.approx(trial["latency_ms"]["p90"], rel=0.006)
    assert tables["trials"].delay_ms[0] == 2 and len(tables["system"])


def test_export_keeps_names_as_text_and_replaces_nothing_unasked():
    source = write("named.py", "def loader(label='', calls=3):\n    return range(9)")
    bench(f"{source}:loader", "--set", "label==cmd|\x1b[2Jñ", "--calls", 2)
    cli("export", "--out", "out")
    [row] = csv.DictReader(Path("out/trials.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (row["label"], row["calls"], row["knob_calls"]) == ("'=cmd|ñ", "2", "3")
    Path("out/calls.csv").write_text("mine")
    assert "--force" in refusal("export", "--out", "out")
    assert "--force" in refusal("bench", f"{source}:loader", "--out", "out")
    assert Path("out/calls.csv").read_text() == "mine"
    cli("export", "--out", "out", "--force")
    assert len(pd.read_csv("out/calls.csv")) == 5


@cold
def test_ctrl_c_keeps_what_was_measured():
    command = [*DLTUI, "bench", ticker(), "--seconds", "600", "--json", "-"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    ) as process:
        measured_trial(1)
        process.send_signal(signal.SIGINT)
        [trial] = json.load(process.stdout)["trials"]
    assert (process.returncode, trial["status"]) == (130, "stopped") and trial["calls"]


@cold
def test_another_interpreter_needs_no_dltui():
    venv.create("bare")
    source = write("where.py", "import sys\ndef loader():\n    assert 'bare' in sys.prefix\n    return range(9)")
    assert bench(f"{source}:loader", "--python", "bare/bin/python", "--calls", 4)[0]["samples"] == 4
    assert "needs the module" in refusal("bench", "sample:images", "--python", "bare/bin/python")


def test_init_runs_build_the_source_afresh():
    source = write("built.py", "open('builds', 'a').write('x')\nloader = range(9)")
    bench(f"{source}:loader", "--init-runs", 3, "--calls", 2)
    assert Path("builds").read_text() == "xxx"
    assert len(newest_session().entries()[0].trial.first_samples_s) == 3


def test_an_infinite_default_is_a_setting_and_a_timeout_needs_no_workers():
    code = """
        from torch.utils.data import DataLoader
        def make(limit=float("inf")):
            return DataLoader(range(int(min(limit, 40))), 4, num_workers=2, timeout=60)
    """
    source = f"{write('small.py', code)}:make"
    options = "--set", "workers=0", "--epochs", 1, "--warmup", 0
    assert [(each["knobs"]["limit"], each["samples"]) for each in bench(source, *options)] == [("inf", 40)]
    assert bench(source, *options, "--set", "limit=8")[0]["samples"] == 8


@pytest.mark.parametrize(
    "options", [("--seconds", "1e308"), ("--json", "a" * 300), ("--out", "a" * 300), ("--out", "/dev/null/x")]
)
def test_arguments_that_cannot_work_get_one_line_before_any_measuring(options, home):
    assert refusal("bench", ticker(), *options).startswith("dltui: ") and not home.exists()
