"""The logic of benchmarks.gpu, on the CPU."""

import subprocess
import sys

import pytest
from support import TESTS

from benchmarks import gpu
from benchmarks.gpu_case import Case, idle_share_in_calls, marked_line


def test_only_the_idle_time_within_calls_counts():
    def span(category, name, began, ended):
        return {"cat": category, "name": name, "ts": began, "dur": ended - began}

    calls = [span("user_annotation", "next batch", *each) for each in ((-90, 0), (10, 50), (60, 100))]
    others = [span("kernel", "mm", 5, 30), span("gpu_memcpy", "copy", 90, 95), span("cpu_op", "mm", 0, 100)]
    assert idle_share_in_calls({"traceEvents": [*calls, *others]}) == (20 + 35) / 100


def test_a_missing_figure_does_not_hold(tmp_path):
    case = Case(tmp_path / "case")
    for share in (0.52, 0.6, None):
        case.claim_near("idle", share, 0.5, 5)
    assert [claim.has_held for claim in case.claims] == [True, False, False]


def test_a_check_that_breaks_has_not_held(tmp_path):
    def broken(case):
        case.claim("so far", True)
        raise RuntimeError("the job died")

    assert [claim.has_held for claim in gpu.tried(tmp_path / "case", broken)] == [True, False]


def test_the_jobs_lines_are_marked():
    assert marked_line("loop") != marked_line("sync")


@pytest.mark.slow
def test_without_a_gpu_it_says_so_and_claims_nothing(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run([sys.executable, "-m", "benchmarks.gpu"], cwd=TESTS.parent, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "torch finds no CUDA GPU here, so nothing was checked.\n")


@pytest.mark.slow
def test_a_check_runs_its_job_under_dltui(tmp_path):
    (claim,) = gpu.tried(tmp_path / "case", gpu.no_context, device="cpu")
    assert claim.has_held, claim
