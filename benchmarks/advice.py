"""What the leading advice gives when it is followed literally, in training commands that know nothing of dltui.

Each command is watched under `dltui run`. Then it starts twice more, with and without the edit, and the two take turns.
The watched run is not used as the baseline: it carries dltui's cost, and has had longer to warm its caches.

benchmarks/following.py says how an entry lets the advice into its command.
"""

import contextlib
import json
import statistics
import subprocess
import textwrap
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from benchmarks.following import NotFollowedError, follow
from benchmarks.harness import report, tree_of
from benchmarks.programs import NOISE, TURN_S, Entry, Program, own_home, parser_for, read_programs, started_and_paused
from benchmarks.stepping import DLTUI, Training, TrainingError, rates_in_turns

_LEAST_MARKS = 15  # dltui leaves the first steps out, so a slow program is watched for longer.
_ENDING_S = 30

Finding = Mapping[str, Any]


@dataclass(frozen=True)
class Outcome:
    result: str
    """measured, broke, healthy, undecided, not followed, or failed: the last means that there is nothing to judge."""
    finding: Finding | None = None
    gain: float | None = None
    note: str = ""

    @property
    def basis(self) -> str | None:
        return self.finding.get("gain_basis") if self.finding else None

    @property
    def stated_gain(self) -> float | None:
        if self.finding is None:
            return None
        if self.basis == "ceiling" or self.finding["predicted_gain"] is None:
            return self.finding["gain"]
        return self.finding["predicted_gain"]

    @property
    def error(self) -> float | None:
        """By how much the stated speed is above the measured one, as a share of the measured one."""
        if self.stated_gain is None or self.gain is None:
            return None
        return (1 + self.stated_gain) / (1 + self.gain) - 1

    @property
    def has_lost(self) -> bool:
        return self.gain is not None and self.gain < -NOISE


def watch(program: Program, seconds: float, path: Path) -> dict[str, Any]:
    """What dltui makes of that many seconds of steps. It writes its JSON to `path`."""
    path.unlink(missing_ok=True)
    command = (*DLTUI, "run", "--headless", "--json", str(path), "--", *program.command)
    with replace(program, command=command).start() as training:
        training.wait_for_marks(1)
        time.sleep(seconds)
        training.wait_for_marks(_LEAST_MARKS)
        training.check_it_runs()
        processes = tree_of(training.process.pid)
        training.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            training.process.wait(_ENDING_S)
    for process in processes:  # Workers outlive a terminated trainer, and would slow the next run.
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    if not path.exists():
        raise TrainingError(training, "dltui wrote no JSON")
    return json.loads(path.read_text())


def leading_finding(summary: Mapping[str, Any]) -> Finding | None:
    """The first finding of the training loader, which is the one that gave the most batches."""
    training = max(summary["trials"], key=lambda trial: trial["calls"] or 0, default=None)
    if training and training["findings"]:
        return training["findings"][0]
    return None


def _cpu_s(training: Training) -> float:
    """Of all of its processes, with those that have ended."""
    total = 0.0
    for process in tree_of(training.process.pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def judge(entry: Entry, program: Program, finding: Finding | None, rounds: int) -> Outcome:
    if finding is None:
        return Outcome("failed", note="dltui gave no finding")
    if finding["cause"] == "healthy":
        return Outcome("healthy", finding)
    with contextlib.ExitStack() as stack:
        try:
            edited = follow(stack, entry, program, finding)
        except NotFollowedError as error:
            return Outcome("not followed", finding, note=str(error))
        try:
            trainings = started_and_paused(stack, [program, edited])
            cpu_at_first = [_cpu_s(each) for each in trainings]
            before, after = rates_in_turns(trainings, rounds, TURN_S)
        except TrainingError as error:
            return Outcome("broke" if edited.has_started(error.training) else "failed", finding, note=str(error))
        used = [_cpu_s(each) - first for each, first in zip(trainings, cpu_at_first, strict=True)]
    # Workers leave the work as it is. If its CPU time rises even so, the cores slow each other, or threads spin.
    old, new = (cpu_s / (rate * rounds * TURN_S) for cpu_s, rate in zip(used, (before, after), strict=True))
    note = f"from {before:.3g} to {after:.3g} steps/s, and from {old:.3g} to {new:.3g} s of CPU time a step"
    return Outcome("measured", finding, after / before - 1, note)


def _gains(outcome: Outcome) -> str:
    text = "stated no gain"
    if outcome.stated_gain is not None:
        text = f"stated {outcome.stated_gain:+.0%} ({outcome.basis or 'no basis'})"
    if outcome.finding and (interval := outcome.finding.get("predicted_interval")):
        text += f", in a range of {interval[0]:+.0%} to {interval[1]:+.0%}"
    if outcome.gain is not None:
        text += f", measured {outcome.gain:+.0%}"
    return text


def describe(outcome: Outcome) -> str:
    lines = []
    if finding := outcome.finding:
        lines.append(f"{finding['cause']}: {finding['advice']}")
        lines += [f"{name}: {finding[name]}" for name in ("line", "path", "setting") if finding.get(name)]
        if outcome.result != "healthy":
            lines.append(_gains(outcome))
    if outcome.note:
        lines.append(outcome.note)
    return "\n".join(lines)


def _report_count(what: str, names: Sequence[str], target: tuple[str, int] | None = None) -> None:
    report(what, len(names), target, ", ".join(names))


def summarise(outcomes: Mapping[str, Outcome]) -> None:
    def named(result: str) -> list[str]:
        return [name for name, outcome in outcomes.items() if outcome.result == result]

    errors = {name: outcome.error for name, outcome in outcomes.items() if outcome.error is not None}
    ceilings = [name for name in errors if outcomes[name].basis == "ceiling"]
    exceeded = [name for name in ceilings if 1 / (1 + errors[name]) > 1 + NOISE]
    estimates = [100 * abs(error) for name, error in errors.items() if name not in ceilings]
    _report_count("programs whose advice was followed and measured", named("measured"))
    _report_count("called healthy", named("healthy"))
    _report_count("watched, but given no finding", named("undecided"), ("<=", 0))
    _report_count("whose advice was not followed", named("not followed"))
    _report_count("that could not be judged", named("failed"), ("<=", 0))
    _report_count(f"that lost over {NOISE:.0%}", [name for name in outcomes if outcomes[name].has_lost], ("<=", 0))
    _report_count("that broke", named("broke"), ("<=", 0))
    _report_count(f"ceilings exceeded by over {NOISE:.0%}, of {len(ceilings)}", exceeded, ("<=", 0))
    if estimates:
        note = f"of {len(estimates)}; the largest is {max(estimates):.0f}"
        report("median error of the speed, where no ceiling, %", statistics.median(estimates), ("<=", 15), note)
    else:
        print("No gain that is not a ceiling was measured.")


def main() -> None:
    parser = parser_for(__doc__, rounds=20)
    parser.add_argument("--seconds", type=float, default=10, help="of steps to watch")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep each run's JSON here, as NAME.json")
    arguments = parser.parse_args()
    outcomes = {}
    with own_home() as home:
        kept = (arguments.keep or home).absolute()
        kept.mkdir(parents=True, exist_ok=True)
        for entry, program in read_programs(arguments.file, arguments.names):
            name, began = entry["name"], time.monotonic()
            try:
                summary = watch(program, arguments.seconds, kept / f"{name}.json")
                finding = leading_finding(summary)
                if finding is None and any(trial["calls"] for trial in summary["trials"]):
                    outcome = Outcome("undecided")
                else:
                    outcome = judge(entry, program, finding, arguments.rounds)
            except TrainingError as error:
                outcome = Outcome("failed", note=f"under dltui, {error}")
            outcomes[name] = outcome
            print(f"{name}: {outcome.result}, in {time.monotonic() - began:.0f} s")
            print(textwrap.indent(describe(outcome), "    "), flush=True)
    summarise(outcomes)


if __name__ == "__main__":
    main()
