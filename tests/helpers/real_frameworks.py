"""The jobs in framework_jobs, each on a real library, as the tests and the benchmark start them."""

import json
import os
import sys
from pathlib import Path

PYTHON_VARIABLE = "DLTUI_FRAMEWORKS_PYTHON"
FRAMEWORKS = ("nodes", "grain", "tfdata", "dali")


def job_file(framework):
    return Path(__file__).parent / "framework_jobs" / f"{framework}.py"


def python_for(framework):
    """Only torchdata needs torch. The others run in an environment that has none, if the variable names one."""
    return sys.executable if framework == "nodes" else os.environ.get(PYTHON_VARIABLE)


def job_command(framework, load_ms, step_ms, steps, threads):
    options = ["--load-ms", load_ms, "--step-ms", step_ms, "--steps", steps, "--threads", threads]
    return [python_for(framework), str(job_file(framework)), *map(str, options)]


def result_in(output):
    return json.loads(output.splitlines()[-1])
