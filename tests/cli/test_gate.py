"""`compare` as a gate, and `tune` within its budget."""

import json
import sys
from pathlib import Path

import pytest
from jobs import watched
from support import bench, cli, refusal, ticker, write
from warm import warm_processes  # noqa: F401

pytestmark = pytest.mark.slow


def summary(name, trial, *rates, margin=0.02):
    repeats = [
        trial
        | {"trial": at, "samples_per_s": rate, "samples_per_s_interval": [rate * (1 - margin), rate * (1 + margin)]}
        for at, rate in enumerate(rates, 1)
    ]
    Path(name).write_text(json.dumps({"format": 1, "machine": {}, "trials": repeats}))
    return name


def test_only_a_clear_slowdown_fails_the_gate():
    [trial] = bench(ticker(), "--calls", 40)
    gate = ["--fail-under", 0.95, "--only-if-clear"]
    noisy, slower = summary("a.json", trial, 100, margin=0.2), summary("b.json", trial, 92, margin=0.2)
    cli("compare", noisy, slower, *gate[:2], status=3)
    assert "cannot tell" in cli("compare", noisy, slower, *gate, status=4).stdout
    cli("compare", summary("a.json", trial, 100), summary("b.json", trial, 104), *gate, status=0)
    fast, slow = summary("a.json", trial, 44, 52, 48, margin=0.9), summary("b.json", trial, 22, 25, 23, margin=0.9)
    assert json.loads(cli("compare", fast, slow, *gate, "--json", "-", status=3).stdout)["verdict"] == "slower"
    assert "--fail-under" in refusal("compare", fast, slow, "--only-if-clear")


def test_a_killed_job_keeps_its_last_trial():
    code = """
        import os, time, dltui
        for step in dltui.watch(range(10**6), name="steps"):
            time.sleep(0.01)
            if step == 150:
                os.kill(os.getpid(), 9)
    """
    watched(sys.executable, write("killed.py", code), status=None)
    assert json.loads(cli("compare", "run.json", "run.json", "--json", "-").stdout)["ratio"] == 1


def test_the_budget_ends_a_tuning_whose_first_batch_never_comes():
    code = """
        import time, torch
        class Stuck(torch.utils.data.Dataset):
            def __len__(self):
                return 10**6
            def __getitem__(self, index):
                time.sleep(3600)
    """
    done = cli("tune", f"{write('stuck.py', code)}:Stuck", "--budget", 1, "--timeout", 3600, status=None)
    assert done.returncode and "budget" in done.stdout + done.stderr
