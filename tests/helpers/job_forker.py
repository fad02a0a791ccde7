"""Starting jobs as forks of one Python that has imported torch, since that import costs more than most tests do.

In /proc, such a job has the command line and the variables that it would have from a shell. Run as a script, this file
is that Python: it answers each line of its input with one line.
"""

import atexit
import ctypes
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import time

# A job writes its own words over these.
_ROOM = "." * 3000


class Forker:
    def __init__(self, python):
        self.python = python
        self._process = subprocess.Popen(
            [python, __file__, _ROOM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd="/",
            env={**os.environ, "ROOM": _ROOM},
        )
        atexit.register(self._process.kill)

    def ask(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


class ForkedJob:
    """It stands in for a `Popen` whose two outputs are pipes."""

    def __init__(self, forker, script, *arguments):
        self._forker, self.returncode = forker, None
        self._outputs, inlets = zip(os.pipe(), os.pipe(), strict=True)
        self.pid = forker.ask(
            command=[forker.python, *map(str, (script, *arguments))],
            folder=os.getcwd(),
            environment=dict(os.environ),
            outputs=[f"/proc/{os.getpid()}/fd/{each}" for each in inlets],
        )
        for inlet in inlets:
            os.close(inlet)
        self._texts = []

    def poll(self):
        if self.returncode is None:
            self.returncode = self._forker.ask(poll=self.pid)
        return self.returncode

    def wait(self):
        while self.poll() is None:
            time.sleep(0.02)
        return self.returncode

    def kill(self):
        if self.poll() is None:  # Until a poll has reaped it, the pid is nobody else's.
            os.kill(self.pid, signal.SIGKILL)

    def communicate(self):
        for output in self._outputs[len(self._texts) :]:
            with open(output, closefd=False) as file:
                self._texts.append(file.read())
            os.close(output)
        self.wait()
        return tuple(self._texts)


def _show_in_proc(command, environment):
    with open("/proc/self/stat") as stat:
        places = [int(each) for each in stat.read().rpartition(")")[2].split()[45:49]]
    variables = [f"{name}={value}" for name, value in environment.items()]
    for words, start, end in ((command, *places[:2]), (variables, *places[2:])):
        text = os.fsencode("\0".join(words))
        assert len(text) < end - start, "there is too little room"
        ctypes.memmove(start, text.ljust(end - start, b"\0"), end - start)


def _become_job(command, folder, environment, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    _show_in_proc(command, environment)
    sys.orig_argv, sys.argv, sys.path[0] = command, command[1:], os.path.dirname(os.path.abspath(command[1]))
    streams = [os.open(os.devnull, os.O_RDONLY), *(os.open(each, os.O_WRONLY) for each in outputs)]
    print(os.getpid(), flush=True)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)


def _serve():
    """Returns whether this process has become a job."""
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            has_ended, status = os.waitpid(request["poll"], os.WNOHANG)
            print(os.waitstatus_to_exitcode(status) if has_ended else "null", flush=True)
        elif os.fork() == 0:
            _become_job(**request)
            return True
    return False


if __name__ == "__main__":
    importlib.import_module("torch.utils.data")
    gc.freeze()  # A job's collections would copy every page of torch's objects.
    if _serve():
        runpy.run_path(sys.argv[0], run_name="__main__")
