"""The task that dltui's step runs on a node of a Slurm job. It carries out one order, and ends with its input.

It exits with 0 whatever happens, as Slurm keeps the worst status of a job's steps in the job's record.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import threading
from concurrent.futures import wait
from pathlib import Path

from dltui.engine.client import connection as client
from dltui.engine.client import slurm
from dltui.engine.client.launch import launch_attached
from dltui.engine.system import procfs
from dltui.engine.system.training_jobs import TrainingJob, find_jobs
from dltui.model.errors import UsageError, one_line
from dltui.model.waiting import in_thread, unless_it_hangs
from dltui.protocol.commands import AttachOrder, NodeOrder, NodeReport, NodeState, Reply, SendOrder
from dltui.protocol.wire import encode

_LOOK_EVERY_S = 0.25
_SEARCH_EVERY_S = 5
_STOP_PATIENCE_S = 15


def _report(state: NodeState, text: str = "", reply: Reply | None = None) -> None:
    report = NodeReport(node=os.environ["SLURMD_NODENAME"], state=state, text=text, reply=reply)
    with contextlib.suppress(OSError):
        os.write(sys.stdout.fileno(), encode(report))


def _pids_of_the_job() -> set[int]:
    """Some of Slurm's ways of tracking miss a process that has a session of its own, so descendants count too."""
    pids, processes = slurm.pids_here(os.environ["SLURM_JOB_ID"]), procfs.stats(procfs.pids())
    while children := {each.pid for each in processes if each.parent in pids} - pids:
        pids |= children
    return pids


def _wait_for_training(leaving: threading.Event) -> list[TrainingJob]:
    """A node may be slower to start than the others."""
    if jobs := find_jobs(_pids_of_the_job()):
        return jobs
    _report("idle")
    while not (jobs or leaving.wait(_SEARCH_EVERY_S)):
        jobs = find_jobs(_pids_of_the_job())
    return jobs


def _attach(order: AttachOrder, leaving: threading.Event) -> None:
    folder = Path(order["folder"])
    if not unless_it_hangs(folder.is_dir, folder):
        _report("unshared")
        return
    if not (jobs := _wait_for_training(leaving)):
        return
    job = max(jobs, key=lambda each: (each.ranks[0].world_size, len(each.ranks), each.ranks[0].workers))
    launched = launch_attached(
        job, order["level"], order["allow_changes"], order["seconds"], order["allow_reorder"], folder
    )
    note = ""
    if len(jobs) > 1:
        note = f"it runs {len(jobs)} trainings, and only that of pid {job.process.pid} is watched"
    _report("attached", note)
    lease = launched.lease
    while lease.poll(_LOOK_EVERY_S) and not leaving.is_set():
        pass
    lease.close()  # Unless told to stop, an engine stays for a viewer on this node, and the step with it.
    with contextlib.suppress(UsageError):
        client.send(lease.address, {"type": "stop"})
    wait([in_thread(launched.process.wait)], _STOP_PATIENCE_S)
    _report("done", note)


def _reply_to(order: SendOrder) -> Reply:
    try:
        return client.exchange(order["addresses"][os.environ["SLURMD_NODENAME"]], order["command"])
    except UsageError as error:
        return {"error": str(error), "code": error.code, "promise": error.promise}


def _send(order: SendOrder, leaving: threading.Event) -> None:
    replying = in_thread(lambda: _reply_to(order))
    replying.add_done_callback(lambda _: leaving.set())
    leaving.wait()
    if replying.done():
        _report("done", reply=replying.result())


def _give_way_to_the_job(leaving: threading.Event) -> None:
    """The task leaves when the job is told to end. It shares the job's limit on memory, and is killed first."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: in_thread(leaving.set))  # The interrupted code may hold the event's lock.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    leaving = threading.Event()
    _give_way_to_the_job(leaving)
    try:
        order: NodeOrder = json.loads(sys.stdin.readline())
        in_thread(lambda: os.read(sys.stdin.fileno(), 1)).add_done_callback(lambda _: leaving.set())
        if order["type"] == "attach":
            _attach(order, leaving)
        else:
            _send(order, leaving)
    except UsageError as error:
        _report("failed", str(error))
    except Exception as error:
        _report("failed", one_line(error))
