"""One check of benchmarks.gpu: a folder in which it runs jobs and dltui, and the claims that it has tried."""

import json
import os
import re
import subprocess
import sys
from typing import NamedTuple

from benchmarks.harness import HERE
from benchmarks.stepping import DLTUI, Training

JOB = HERE / "gpu_job.py"
JAX_JOB = HERE / "gpu_jax_job.py"
LOOP_JOB = HERE / "gpu_loop_job.py"
_PATIENCE_S = 150


class Claim(NamedTuple):
    text: str
    has_held: bool
    seen: str


class Case:
    def __init__(self, folder, device="cuda"):
        folder.mkdir(parents=True)
        self.folder, self.device, self.claims = folder, device, []
        self.environment = {"DLTUI_HOME": str(folder / "home"), "HF_HUB_OFFLINE": "1", "COLUMNS": "1000"}

    def claim(self, text, has_held, seen=""):
        self.claims.append(Claim(text, bool(has_held), str(seen)))

    def claim_near(self, text, share, truth, points):
        if share is None:
            self.claim(text, False, f"no figure, where {truth:.1%} is true")
        else:
            self.claim(text, abs(share - truth) <= points / 100, f"{share:.1%}, where {truth:.1%} is true")

    def job(self, options, launcher=()):
        return [sys.executable, *launcher, str(JOB), f"--device={self.device}", *options.split()]

    def started(self, command):
        return Training(command, "STEP", self.folder, self.environment)

    def execute(self, command):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE_S,
        )
        with open(self.folder / "said.txt", "a") as log:
            print("$", *command, file=log)
            print(done.stdout.replace("STEP\n", ""), done.stderr, file=log)
        return done

    def dltui(self, command, *arguments):
        """What it wrote for `--json`."""
        path = self.folder / f"{command}-{len(list(self.folder.glob('*.json')))}.json"
        done = self.execute([*DLTUI, command, "--json", path, *arguments])
        if done.returncode:
            raise RuntimeError(f"dltui {command} ended with status {done.returncode}: {done.stderr[-600:]}")
        return json.loads(path.read_text())

    def watch(self, options, *flags):
        """The trial of a job under `dltui run`."""
        return self.dltui("run", "--headless", *flags, "--", *self.job(options))["trials"][0]

    def trace(self):
        """torch.profiler's, of the last job. It is large, so it is not kept."""
        path = self.folder / "trace.json"
        trace = json.loads(path.read_text())
        path.unlink()
        return trace

    def truth(self):
        """What the last job measured of itself. It can be read once, so that no later job is taken for it."""
        path = self.folder / "truth-0.json"
        truth = json.loads(path.read_text())
        path.unlink()
        return truth


def causes(trial):
    return [finding["cause"] for finding in trial["findings"]]


def marked_line(mark, job=JOB):
    """The line of the job that ends with the comment `# line: MARK`, as a finding names it."""
    lines = job.read_text().splitlines()
    return next(f"{job.name}:{at}" for at, line in enumerate(lines, 1) if re.search(f"# line: {mark}$", line))


def copy_ms(trace):
    """By torch.profiler's trace: the GPU's time in copies from the host, for each batch."""
    events = trace["traceEvents"]
    calls = sum(each.get("cat") == "user_annotation" and each["name"] == "next batch" for each in events)
    return (
        sum(each["dur"] for each in events if each.get("cat") == "gpu_memcpy" and "HtoD" in each["name"]) / calls / 1000
    )


def idle_share_in_calls(trace):
    """By torch.profiler's trace: the share of the loop's time in which it is in a call and the GPU does nothing."""

    def spans(is_wanted):
        return sorted((each["ts"], each["ts"] + each["dur"]) for each in trace["traceEvents"] if is_wanted(each))

    calls = spans(lambda each: each.get("cat") == "user_annotation" and each["name"] == "next batch")
    # The job uses one stream, so its kernels do not overlap.
    kernels = spans(lambda each: each.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"))
    idle = 0
    for began, ended in calls[1:]:
        busy = sum(max(0, min(ended, last) - max(began, first)) for first, last in kernels)
        idle += ended - began - busy
    return idle / (calls[-1][1] - calls[0][1])
