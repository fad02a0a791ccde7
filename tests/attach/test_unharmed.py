"""Attaching, leaving and killing dltui change nothing of a job."""

import re
import shutil
import subprocess
import sys

import psutil
import pytest
from running_jobs import assert_unharmed, attached_until, goes_on, has_calls_inside, started, state, training
from support import DLTUI, engine_of, is_gone, measured_trial, newest_session, until
from warm import warm_processes  # noqa: F401

pytestmark = pytest.mark.slow


def traces():
    return {name: count for name, count in state().items() if name != "step"}


@pytest.mark.parametrize(
    "options",
    [
        {"length": 40},
        {"length": 40, "method": "spawn", "persistent": 1, "workers": 1},
        {"method": "forkserver", "workers": 1},
        {"length": 40, "workers": 0},
    ],
    ids=["fork, restarting", "spawn, persistent", "forkserver", "no workers"],
)
def test_going_inside_leaving_and_being_killed_leave_the_job_as_it_was(options):
    with training(**options) as job:
        before = traces()
        trial = attached_until(job.pid, "inside", has_calls_inside)[0][-1]
        assert (trial["level"], trial["knobs"]["batch_size"]) == ("inside", 2)
        assert trial["samples"] == 2 * trial["calls"] > 0 and trial["loader"].startswith("train (Remote")
        until(lambda: traces() == before)
        with started(*DLTUI, "attach", job.pid, "--headless", "--level", "inside"):
            until(lambda: not newest_session().closed and any(each.trial.rate for each in newest_session().entries()))
            assert traces()["hooks"] > before["hooks"]
            goes_on(25)  # into another epoch
            assert {each.trial.loader for each in newest_session().entries()} <= {trial["loader"], "all loaders"}
            engine_of(newest_session()).kill()
            until(lambda: traces() == before)
        goes_on()
        assert_unharmed(job, **options)


@pytest.mark.parametrize("level", ["stacks", "inside"])
def test_a_killed_command_ends_the_session_and_its_helpers(level):
    with training() as job:
        before = traces()
        with started(*DLTUI, "attach", job.pid, "--headless", "--level", level) as command:
            measured_trial(1) if level == "inside" else until(lambda: newest_session().entries())
            helpers = psutil.Process(command.pid).children(recursive=True)
            command.kill()
            until(lambda: all(map(is_gone, helpers)) and traces() == before)
        assert newest_session().closed
        assert_unharmed(job)


@pytest.mark.skipif(not shutil.which("strace") or sys.version_info >= (3, 14), reason="needs strace; once is enough")
def test_the_outer_levels_trace_nothing_signal_nothing_and_write_nothing_to_the_job():
    calls = "ptrace,kill,tkill,tgkill,pidfd_send_signal,rt_sigqueueinfo,process_vm_writev,open,openat"
    with training(load_ms=20) as job:
        theirs = {job.pid, *(each.pid for each in psutil.Process(job.pid).children())}
        for level in ("outside", "stacks"):
            attach = [*DLTUI, "attach", str(job.pid), "--headless", "--seconds", "2", "--level", level]
            subprocess.run(["strace", "-f", "-o", "calls", "-e", f"trace={calls}", *attach], check=True)
            with open("calls") as file:
                made = [line.split(None, 1)[1] for line in file]
            opened = [line for line in made if line.startswith("open") and re.search(r'"/proc/|dltui-wake', line)]
            signalled = {
                int(found[1]) for line in made if (found := re.match(r"\w*(?:kill|sigqueueinfo)\((-?\d+)", line))
            }
            assert any(f"/proc/{job.pid}/task/" in line for line in opened)
            assert not [line for line in opened if re.search("O_WRONLY|O_RDWR|O_CREAT", line)]
            assert not [line for line in made if line.startswith(("ptrace", "process_vm_writev", "pidfd_send"))]
            assert not signalled & theirs and all(pid > 0 for pid in signalled)
        assert_unharmed(job, load_ms=20)
