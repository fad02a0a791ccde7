"""A step of dltui's own in a running Slurm job, with one task on each node.

srun hands the order to the tasks, and their reports back. The tasks end when their input does, which is at the latest
when this process does. The step holds none of the job's cores or memory, and the job never waits for it.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

from dltui.engine.client import slurm
from dltui.model.errors import os_errors_as_usage
from dltui.model.resources import python_command, with_dltui
from dltui.protocol.commands import NodeOrder, NodeReport
from dltui.protocol.wire import encode

_OPTIONS = (
    "--job-name=dltui",
    "--overlap",
    "--whole",
    "--mem=0",
    "--ntasks-per-node=1",
    "--cpu-bind=none",
    "--mpi=none",
    # A task that ends, or a node that is lost, leaves the others running.
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--no-kill",
    "--immediate=30",
    "--input=all",
    "--export=ALL",
    "--chdir=/",
)
# Slurm sends a job's signals to all of its steps, also to one whose Python is still starting. A task that they kill,
# or a program that srun cannot find, would leave a failed step in the job's record.
_START_TASK = """\
trap '' USR1 USR2 HUP ALRM XCPU QUIT
test -x "$0" && exec "$0" "$@"
echo "error: $SLURMD_NODENAME has no $0; install dltui where all nodes see it"
"""
_LOOK_EVERY_S = 0.05
_LEAVING_S = 20
_KILLING_S = 5
_MOST_READ = 1 << 20


class Step:
    def __init__(self, job: str, nodes: int | Sequence[str], order: NodeOrder) -> None:
        """`nodes` is the number of all of the job's nodes, or the names of some."""
        self.reports: dict[str, NodeReport] = {}
        """The latest of each node."""
        self.complaint = ""
        """The first error that srun or a task has printed."""
        self._read_bytes, self._unfinished = 0, b""
        if isinstance(nodes, int):
            self._tasks, where = nodes, []
        else:
            self._tasks, where = len(nodes), [f"--nodelist={','.join(nodes)}"]
        where += [f"--jobid={job}", f"--nodes={self._tasks}", f"--ntasks={self._tasks}"]
        task = ["/bin/sh", "-c", _START_TASK, *python_command(sys.executable, "dltui.engine.client.on_node")]
        with os_errors_as_usage("cannot run srun"):
            # Unlike a pipe, a file never holds srun up, and does not break when this process is killed.
            self._output = tempfile.TemporaryFile()  # noqa: SIM115
            self._srun = subprocess.Popen(
                [slurm.program("srun"), *where, *_OPTIONS, *task],
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
                bufsize=0,
                env=with_dltui(slurm.environment_for_slurm()),
                start_new_session=True,  # At Ctrl-C or a hangup, srun would kill the tasks before they have tidied up.
            )
        assert self._srun.stdin
        self._input = self._srun.stdin
        with contextlib.suppress(BrokenPipeError):
            self._input.write(encode(order))

    def poll(self) -> bool:
        """Takes in the reports, and returns whether the step still runs."""
        is_running = self._srun.poll() is None
        data = os.pread(self._output.fileno(), _MOST_READ, self._read_bytes)
        self._read_bytes += len(data)
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            try:
                report: NodeReport = json.loads(line)
                self.reports[report["node"]] = report
            except (ValueError, LookupError, TypeError):
                if b"error" in line.lower():
                    self.complaint = self.complaint or line.decode(errors="replace").strip().removeprefix("error: ")
        return is_running

    def wait(self, patience_s: float, until: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether the step still runs."""
        deadline = time.monotonic() + patience_s
        while self.poll():
            if until() or time.monotonic() > deadline:
                return True
            time.sleep(_LOOK_EVERY_S)
        return False

    def have_all_reported(self) -> bool:
        return len(self.reports) >= self._tasks

    def close(self) -> None:
        self._input.close()
        if self.wait(_LEAVING_S):
            self._srun.terminate()  # srun then kills its own tasks, and no others.
        if self.wait(_KILLING_S):
            self._srun.kill()
        self._output.close()
