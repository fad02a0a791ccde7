"""Running a training command, following its steps by what it prints, and tuning it from outside."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
import sys
import threading
import time

import psutil

from benchmarks.harness import end_tree, tree_of

DLTUI = [sys.executable, "-m", "dltui"]
_START_PATIENCE_S = 300


class TrainingError(RuntimeError):
    def __init__(self, training, what):
        super().__init__(f"{what}:\n{training.output}")
        self.training = training


class Training:
    def __init__(self, command, mark, folder=None, environment=None):
        """`mark` matches once for each step. If it has a group, that is the step's number, as in a progress bar."""
        self.steps = []
        """Moments by its own clock, each with the number of steps so far."""
        self._paused_s, self._paused_at, self._paused = 0.0, None, []
        self.output = ""
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | {"PYTHONUNBUFFERED": "1"} | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._reading = threading.Thread(target=self._read, args=(re.compile(mark),), daemon=True)
        self._reading.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            end_tree(self.process.pid)
        self.process.wait()

    def _read(self, mark):
        total = last = 0
        for line in self.process.stdout:
            self.output = (self.output + line)[-4000:]
            for found in mark.finditer(line):
                number = int(found[1]) if mark.groups else last + 1
                made = number - last if number >= last else number  # Each epoch counts from 0 again.
                last, total = number, total + made
                if made:
                    self.steps.append(((self._paused_at or time.monotonic()) - self._paused_s, total))

    def check_it_runs(self):
        if self.process.poll() is not None:
            raise TrainingError(self, f"it ended with status {self.process.returncode}")

    def wait_for_marks(self, count):
        deadline = time.monotonic() + _START_PATIENCE_S
        while len(self.steps) < count:
            self.check_it_runs()
            if time.monotonic() > deadline:
                raise TrainingError(self, "it printed too few marks")
            time.sleep(0.1)

    def pause(self):
        """Its clock stops too."""
        self.check_it_runs()
        self._paused, self._paused_at = tree_of(self.process.pid), time.monotonic()
        for process in self._paused:
            with contextlib.suppress(psutil.Error):
                process.suspend()

    def resume(self):
        self._paused_s, self._paused_at = self._paused_s + time.monotonic() - self._paused_at, None
        for process in self._paused:
            with contextlib.suppress(psutil.Error):
                process.resume()

    def rate_since(self, first):
        """Steps a second. Workers deliver in waves, so it is the slope through all the marks."""
        if len({moment for moment, _ in self.steps[first:]}) < 2:
            raise TrainingError(self, "it stopped making steps")
        return statistics.linear_regression(*zip(*self.steps[first:], strict=True)).slope

    def finish(self):
        self.process.wait()
        self._reading.join()
        return self.output


def rates_in_turns(trainings, rounds, turn_s):
    """They are paused, and each gets the machine for a turn in every round. So a drift of its speed hits all alike."""
    firsts = [len(each.steps) for each in trainings]
    for _ in range(rounds):
        for training in trainings:
            training.resume()
            time.sleep(turn_s)
            training.pause()
    return [each.rate_since(first) for each, first in zip(trainings, firsts, strict=True)]


def tune(pid, seconds, *options):
    """Attach, tune, and leave. A tuning that takes longer is stopped at its best settings. Returns what it said."""
    deadline = time.monotonic() + seconds
    attaching = [*DLTUI, "attach", str(pid), "--headless", "--allow-changes", *options]
    with subprocess.Popen(attaching, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as session:
        try:
            first_line = session.stderr.readline()
            if not (name := re.search(r"as session (\S+)\.", first_line)):
                return first_line
            tuning = subprocess.Popen(
                [*DLTUI, "tune", "--session", name[1]],
                env=os.environ | {"COLUMNS": "1000"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            with contextlib.suppress(subprocess.TimeoutExpired):
                tuning.wait(deadline - time.monotonic())
            tuning.send_signal(signal.SIGINT)
            said, errors = tuning.communicate()
            return said or errors
        finally:
            session.terminate()
            session.communicate()
