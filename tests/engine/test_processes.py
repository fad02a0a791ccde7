"""Processes are read from /proc, and each is told from a later one with its pid."""

import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from support import until

from dltui.engine.system import processes, procfs
from dltui.engine.system.job_process import JobProcess
from dltui.model.resources import PACKAGE


@pytest.fixture
def sleeper():
    """Its name is one that a careless parser would trip over."""
    Path("a) Z (b").symlink_to("/bin/sh")
    command = ["./a) Z (b", "-c", "trap '' PIPE; echo; read status; exit $status"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        yield process
        process.kill()


@pytest.mark.slow
def test_the_reader_agrees_with_psutil(sleeper):
    until(lambda: procfs.stat(sleeper.pid).state == "S")
    ours, theirs = procfs.stat(sleeper.pid), psutil.Process(sleeper.pid)
    assert (ours.name, ours.parent, ours.threads) == ("a) Z (b", os.getpid(), 1)
    assert ours.group == ours.session == sleeper.pid
    assert ours.ignores(signal.SIGPIPE) and not ours.ignores(signal.SIGTERM)
    assert procfs.users(sleeper.pid)[:3] == list(theirs.uids())
    memory = theirs.memory_info()
    assert procfs.resident(sleeper.pid) == (memory.rss - memory.shared, memory.shared)
    row = processes.describe(ours)
    assert (row["state"], row["files"]) == ("waiting", theirs.num_fds())


@pytest.mark.slow
@pytest.mark.parametrize(("status", "state"), [(0, "ended"), (3, "dead")])
def test_a_process_shows_how_it_ended_until_it_is_collected(sleeper, status, state):
    job = JobProcess.of(sleeper.pid)
    assert job.is_running() and job.uncollected_status() is None
    os.write(sleeper.stdin.fileno(), b"%d\n" % status)
    until(lambda: not job.is_running())
    assert job.uncollected_status() == status and not job.send(signal.SIGTERM)
    assert processes.describe(procfs.stat(sleeper.pid))["state"] == state
    sleeper.wait()
    assert job.uncollected_status() is None


@pytest.mark.slow
def test_a_later_process_with_the_jobs_pid_gets_no_signal(sleeper):
    job = JobProcess.of(sleeper.pid)
    earlier = replace(job, start=str(int(job.start) - 1))
    assert not earlier.is_running() and not earlier.send(signal.SIGKILL)
    assert job.send(signal.SIGTERM) and sleeper.wait() == -signal.SIGTERM


@pytest.mark.slow
def test_a_later_process_with_a_workers_pid_is_not_in_the_tree(sleeper, monkeypatch):
    table = processes.ProcessTable()
    table.refresh()
    assert sleeper.pid in [each.pid for each in table.tree(os.getpid())]
    stat, worker = procfs.stat, procfs.stat(sleeper.pid)
    stranger = worker._replace(start=worker.start + 1, parent=1)
    monkeypatch.setattr(procfs, "stat", lambda pid: stranger if pid == sleeper.pid else stat(pid))
    assert procfs.reread(worker) is None
    for _ in range(2):
        assert sleeper.pid not in [each.pid for each in table.tree(os.getpid())]
        table.refresh()
    assert table.get(sleeper.pid) == stranger


def test_a_stored_identity_keeps_its_form():
    job = JobProcess.of(os.getpid())
    job.write(Path("job.json"))
    start = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]
    assert json.loads(Path("job.json").read_text()) == {"host": job.host, "pid": os.getpid(), "start": start}
    assert JobProcess.read(Path("job.json")).is_running()


def test_nothing_asks_for_the_sums_that_hold_a_jobs_memory_lock():
    asks = re.compile(r"""\.memory_full_info|\.memory_maps|[/"'](smaps|numa_maps)""")
    assert not [file for file in PACKAGE.rglob("*.py") if asks.search(file.read_text())]


@pytest.mark.slow
def test_a_job_is_known_and_signalled_without_psutil():
    code = "import sys, dltui.engine.system.job_process; sys.exit('psutil' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
