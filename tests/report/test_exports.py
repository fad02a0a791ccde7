"""Exports of sessions that are large, thinned or damaged."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from simulation import Simulation
from support import (
    TESTS,
    bench,
    cli,
    write,
)
from warm import warm_processes  # noqa: F401

from dltui.model.units import plural
from dltui.session.log import unframe

pytestmark = pytest.mark.slow

FIXTURE = TESTS / "data/format-1"


@pytest.mark.parametrize("form", ["csv", "trace"])
@pytest.mark.parametrize("state", ["damaged", "cut off", "missing"])
def test_harm_to_the_calls_log_is_said_and_the_rest_is_read(state, form):
    shutil.copytree(FIXTURE, "copy")
    log = Path("copy/calls-000.log")
    lines = log.read_bytes().splitlines(keepends=True)
    calls = [len((unframe(line) or {}).get("ns", ())) for line in lines]
    at = [number for number, count in enumerate(calls) if count][2]
    if state == "damaged":  # its end too, so that it runs into the next line
        log.write_bytes(b"".join([*lines[:at], lines[at][:-20], bytes(20), *lines[at + 1 :]]))
    else:
        log.write_bytes(b"".join(lines[:at])) if state == "cut off" else log.unlink()
    lost = {"damaged": calls[at], "cut off": sum(calls[at:]), "missing": sum(calls)}[state]
    said = cli("export", "copy", "--out", "out", "--format", form).stderr
    why = {
        "damaged": "calls-000.log is damaged",
        "cut off": "calls-000.log is cut off",
        "missing": "calls-000.log is gone",
    }
    assert said == f"dltui: Single calls are missing ({plural(lost, 'record')}): {why[state]}.\n"
    assert said == "dltui: " + Path("out/notes.txt").read_text()
    assert form != "csv" or len(pd.read_csv("out/calls.csv")) == sum(calls) - lost


def test_past_the_limit_calls_are_thinned_and_the_export_says_so():
    [trial] = bench(
        f"{write('fast.py', 'loader = range(10**9)')}:loader", "--calls", 400_000, "--warmup", 0, "--out", "out"
    )
    kept = len(pd.read_csv("out/calls.csv"))
    assert trial["calls"] == 400_000 > kept >= 100_000
    assert f"thinned to {kept:,} of 400,000" in Path("out/notes.txt").read_text()


def test_a_tensorboard_export_needs_no_torch_and_few_files():
    Simulation(Path("many"), range(300)).run(2).close()
    code = "import resource, sys; from dltui.cli.main import main; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))"
    code += "; main(['export', 'many', '--out', 'out', '--format', 'tensorboard']); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")
    assert len([file for file in Path("out").rglob("*") if file.is_file()]) == 1 + 300
