"""How much of the gain of the best edit by hand `t` reaches, in training commands that know nothing of dltui.

The file is a JSON list. Each entry has a `name`, a `command` whose Python has the hook, the commands with `edits` by
hand, and a `mark`: a regular expression for what it prints at each step, whose group, if it has one, is the step's
number. It may have a `folder`, relative to the file, and an `environment`.
"""

import argparse
import contextlib
import json
import os
import shlex
import tempfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness import report
from benchmarks.stepping import Training, rates_in_turns, tune

_TUNING_S = 60
_SETTLING_S = 2
_TURN_S = 0.5
_LEAST_GAIN = 0.05  # Two runs of one command differ by about this much.
_ENOUGH = 0.9


def started(stack, entry, home, command):
    training = Training(shlex.split(command), entry["mark"], home / entry.get("folder", ""), entry.get("environment"))
    stack.enter_context(training).wait_for_marks(3)
    time.sleep(_SETTLING_S)
    return training


def started_and_paused(stack, entry, home, command):
    training = started(stack, entry, home, command)
    training.pause()
    return training


def measure(entry, home, arguments):
    """Whether `t` did as well as the best edit. The tuned run, an untouched one and the edited ones take turns."""
    name, options = entry["name"], ["--allow-reorder"] if arguments.allow_reorder else []
    with contextlib.ExitStack() as stack:
        trainings = [started(stack, entry, home, entry["command"])]
        began = time.monotonic()
        said = tune(trainings[0].process.pid, _TUNING_S, *options)
        took = time.monotonic() - began
        trainings[0].pause()
        with ThreadPoolExecutor(2) as pool:
            trainings += pool.map(partial(started_and_paused, stack, entry, home), [entry["command"], *entry["edits"]])
        after_t, start, *edited = rates_in_turns(trainings, arguments.rounds, _TURN_S)
    tuned = after_t / start - 1
    gains = {command: rate / start - 1 for command, rate in zip(entry["edits"], edited, strict=True)}
    best = max(gains, key=gains.get)
    note = f"t {tuned:+.0%} in {took:.0f} s, by hand {gains[best]:+.0%}, from {start:.3g} steps/s"
    if gains[best] < _LEAST_GAIN:
        report(f"{name}: no edit helps; the rate after t / before", 1 + tuned, (">=", 1 - _LEAST_GAIN), note)
        is_met = tuned >= -_LEAST_GAIN
    else:
        report(f"{name}: share of the best edit's gain", tuned / gains[best], (">=", _ENOUGH), note)
        is_met = tuned / gains[best] >= _ENOUGH
    print(textwrap.indent(f"The best edit: {best}\n{said}", "    "), flush=True)
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the commands")
    parser.add_argument("names", nargs="*", help="only these entries")
    parser.add_argument("--rounds", type=int, default=24, help="of turns, for the rates")
    parser.add_argument("--allow-reorder", action="store_true", help="also take changes that are only same_data")
    arguments = parser.parse_args()
    entries = json.loads(arguments.file.read_text())
    met = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DLTUI_HOME=folder, HF_HUB_OFFLINE="1")
        for entry in entries:
            if entry["name"] in arguments.names or not arguments.names:
                try:
                    met.append(measure(entry, arguments.file.absolute().parent, arguments))
                except RuntimeError as error:
                    print(f"{entry['name']} FAILED: {error}", flush=True)
                    met.append(False)
    report("programs in which t did as well", sum(met) / len(met), (">=", 0.8), f"{sum(met)} of {len(met)}")


if __name__ == "__main__":
    main()
