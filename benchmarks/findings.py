"""How often the findings name a planted fault, and how often a sound loader alarms. All assume two cores.

    profiles  the cases of faults/planted/profiles.txt, each profiled for 10 seconds
    jobs      the small jobs of faults/planted/jobs.py, in which timing cannot change the answer
    reported  the faults from public reports in faults/, each run as a job, with and without its cure

Each script of a reported fault says how it is judged:

    CAUSES        the causes under which a right finding could fairly come
    CURE          a pattern that advice leading to the cure matches, in either case
    RANK, LOADER  only for a fault outside rank 0's training loader: its rank, and part of its loader's name
    # at fault    marks a line at fault

A finding leads to the cure if its cause fits, and it either matches CURE or names a line at fault. Those that match
CURE are also counted apart.

Scripts named healthy_* have no fault. For those without CAUSES, as in faults/blind and faults/studied, a reader
judges the finding.
"""

import argparse
import ast
import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import HERE, end_tree, main, report
from dltui.report.confirmations import without_confirmation
from tests.helpers.support import bench, cli

FAULTS = HERE / "faults"
LEADS = "leads to the cure"
VAGUE = "vague"
SILENT = "silent"
MISLEADS = "misleads"
FAILED = "failed"
TO_BE_READ = "to be read"

PLANTED = FAULTS / "planted"
# For each faulty job: its cause, and how the line at fault ends.
FAULTY_JOBS = {
    "restarted": ("iterator_restart", "iter(train_loader))"),
    "cycled": ("memory_growth", "# cycles"),
    "same_epoch": ("repeated_order", "# epochs"),
    "unshuffled": ("repeated_order", "# unshuffled"),
    "not_a_number": ("bad_values", "self.epsilon)"),
    "padded": ("padding", ""),
    "shared_zip": ("shared_handle", "# opens"),
    "one_shard": ("idle_workers", ""),
    "searching": ("slow_sampler", "if own == label]"),
    "collecting": ("gc_pauses", "gc.collect()"),
    "pinning": ("slow_pinning", ""),
}
SOUND_JOBS = ("own_cycle", "set_epoch", "validation", "guarded", "to_the_longest", "own_zip", "reshuffled_shards")


@dataclass
class Fault:
    causes: list
    cure: str
    lines: set
    rank: int
    loader: str

    @classmethod
    def read(cls, script):
        source = script.read_text()
        constants = {
            node.targets[0].id: ast.literal_eval(node.value)
            for node in ast.parse(source).body
            if isinstance(node, ast.Assign)
            and getattr(node.targets[0], "id", None) in {"CAUSES", "CURE", "RANK", "LOADER"}
        }
        numbered = enumerate(source.splitlines(), 1)
        lines = {f"{script.name}:{number}" for number, text in numbered if "# at fault" in text}
        return cls(
            constants.get("CAUSES", []),
            constants.get("CURE", ""),
            lines,
            constants.get("RANK", 0),
            constants.get("LOADER", ""),
        )

    def classify(self, finding):
        if finding is None or finding["cause"] == "healthy":
            return SILENT
        if not self.causes:
            return TO_BE_READ
        if finding["cause"] not in self.causes:
            return MISLEADS
        return LEADS if self.is_advised_by(finding) or Path(finding.get("line") or "").name in self.lines else VAGUE

    def is_advised_by(self, finding):
        advice = without_confirmation(finding.get("advice") or "")
        return bool(re.search(self.cure, advice, re.IGNORECASE | re.DOTALL))

    def judge(self, trials):
        """The class of a faulty run, and the finding that decides it."""
        finding = leading(trials)
        if self.rank or self.loader:
            verdict = self.classify(finding)
            points_there = verdict == VAGUE or (verdict == MISLEADS and self.is_named_by(finding))
            there = leading(trials, self.rank, self.loader)
            if (verdict == SILENT or points_there) and self.classify(there) != SILENT:
                finding = there
        return self.classify(finding), finding

    def is_named_by(self, finding):
        name = re.escape(self.loader) if self.loader else f"rank {self.rank}"
        return bool(re.search(rf"\b{name}", describe(finding), re.IGNORECASE))


def leading(trials, rank=0, loader=""):
    """The first finding of the rank's longest trial, among the loaders with `loader` in their name."""
    matching = [trial for trial in trials if (trial["rank"] or 0) == rank and loader in (trial["loader"] or "")]
    longest = max(matching, key=lambda trial: trial["seconds"] or 0, default=None)
    return longest["findings"][0] if longest and longest["findings"] else None


def describe(finding):
    place = ", ".join(finding[key] for key in ("where", "line", "code") if finding.get(key))
    return f"{finding['cause']} ({place}): {finding['evidence']} {finding['advice']}"


def watch(script, options, keep):
    """The run's trials and the script's own samples/s. A run that fails is printed, and gives None for both."""
    name = script.stem + ("-cured" if options else "")
    result, log = Path(f"{name}.json"), Path(f"{name}.txt")
    command = [sys.executable, "-m", "dltui", "run", "--headless", "--json", result, "--", sys.executable, script]
    # A script in any folder can then import _job.
    paths = os.pathsep.join(filter(None, [str(FAULTS), os.environ.get("PYTHONPATH")]))
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, *options],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, "PYTHONPATH": paths},
        )
        try:
            process.wait(90)
        except subprocess.TimeoutExpired:
            end_tree(process.pid)
            process.wait()
    text = log.read_text(errors="replace")
    rate = re.search(r'\{"samples_per_s": ([\d.]+)', text)
    recorded = json.loads(result.read_text() or "{}") if result.exists() else {}
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        shutil.copy(log, keep)
        if recorded:
            shutil.rmtree(keep / name, ignore_errors=True)
            shutil.copytree(recorded["session"], keep / name)
            (keep / result).write_text(json.dumps({**recorded, "session": str(keep / name)}, indent=2))
    if not rate or not recorded.get("trials"):
        print(f"{name} failed with status {process.returncode}:\n{text[-1500:]}", flush=True)
        return None, None
    return recorded["trials"], float(rate[1])


def alarms_in(trials):
    return [
        f"ALARM in {trial['loader']} of rank {trial['rank']}: {describe(finding)}"
        for trial in trials or []
        for finding in trial["findings"]
        if finding["cause"] != "healthy"
    ]


def outcome_of(healthy_trials):
    if healthy_trials is None:
        return FAILED
    return "alarm" if alarms_in(healthy_trials) else "no alarm"


def percent(gain):
    return "-" if gain is None else f"{gain:+.0%}"


def profiles(arguments):
    right, false_alarms = [], 0
    for line in (PLANTED / "profiles.txt").read_text().splitlines()[1:]:
        cause, factory, *settings = line.split()
        if arguments.causes and cause not in arguments.causes:
            continue
        options = [word for setting in settings for word in ("--set", setting)]
        source = f"sample:{cause}" if factory == "sample" else f"{PLANTED}/mixtures.py:{factory}"
        [trial] = bench(source, *options, "--seconds", arguments.seconds, "--timeout", 7, status=None)
        found = [finding["cause"] for finding in trial["findings"]]
        right.append(found[:1] == [cause])
        false_alarms += cause == "healthy" and bool(set(found) - {"healthy"})
        print(f"{'ok   ' if right[-1] else 'WRONG'} {line:<95} {' '.join(found)}", flush=True)
        if not right[-1]:
            print("     ", trial["error"] or "", *(finding["evidence"] for finding in trial["findings"]))
    report("the right cause leads, %", 100 * sum(right) / len(right), (">=", 90), f"{sum(right)} of {len(right)}")
    report("false alarms on healthy cases", false_alarms, ("<=", 0))


def run_jobs():
    """The trial of each small job, by the job's name."""
    names = [*FAULTY_JOBS, *SOUND_JOBS]
    cli("run", "--headless", "--json", "jobs.json", "--", sys.executable, PLANTED / "jobs.py", *names)
    trials = {trial["rank"]: trial for trial in json.loads(Path("jobs.json").read_text())["trials"]}
    return {name: trials[rank] for rank, name in enumerate(names)}


def misjudged(trials):
    """The findings of each job whose fault was not found at its line, or that was given a fault which it lacks."""
    faults = {cause for cause, _ in FAULTY_JOBS.values()} | {"duplicate_samples"}
    wrong = {}
    for name, trial in trials.items():
        found = {each["cause"]: each["code"] for each in trial["findings"] if each["cause"] in faults}
        if name in FAULTY_JOBS:
            cause, code = FAULTY_JOBS[name]
            is_right = set(found) == {cause} and found[cause].endswith(code)
        else:
            is_right = not found
        if not is_right:
            wrong[name] = [describe(each) for each in trial["findings"]]
    return wrong


def jobs():
    wrong = misjudged(run_jobs())
    for name, findings in wrong.items():
        print(f"WRONG {name}", *findings, sep="\n    ")
    report("small jobs that are misjudged", len(wrong), ("<=", 0))


def reported(arguments):
    scripts = {path.stem: path for path in sorted(arguments.folder.glob("[!_]*.py"))}
    if not scripts:
        sys.exit(f"There are no scripts in {arguments.folder}")
    if unknown := set(arguments.only or []) - set(scripts):
        sys.exit(f"Not in {arguments.folder}: {', '.join(sorted(unknown))}")
    verdicts = Counter()
    alarms = 0
    failures = 0
    advised = 0
    print(f"{'script':<30}{'class':<19}{'leading cause':<22}{'predicted gain':>14}{'true gain':>11}")
    for name in arguments.only or scripts:
        script, notes = scripts[name], []
        if name.startswith("healthy_"):
            sound, _ = watch(script, [], arguments.keep)
            print(f"{name:<30}{outcome_of(sound)}")
        else:
            fault = Fault.read(script)
            faulty, before = watch(script, [], arguments.keep)
            sound, after = watch(script, ["--cured"], arguments.keep)
            verdict, finding = fault.judge(faulty) if faulty else (FAILED, None)
            verdicts[verdict] += 1
            advised += verdict == LEADS and fault.is_advised_by(finding)
            failures += faulty is None
            cause, predicted = (finding["cause"], finding.get("predicted_gain")) if finding else ("-", None)
            gain = after / before - 1 if before and after else None
            print(f"{name:<30}{verdict:<19}{cause:<22}{percent(predicted):>14}{percent(gain):>11}")
            if finding and verdict != LEADS:
                notes.append(describe(finding))
        raised = alarms_in(sound)
        alarms += len(raised)
        failures += sound is None
        print("".join(f"    {note}\n" for note in notes + raised), end="", flush=True)
    if verdicts and not verdicts[TO_BE_READ]:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        report("the leading finding leads to the cure, %", 100 * verdicts[LEADS] / verdicts.total(), (">=", 90), counts)
        report("of those, the advice itself names the cure in", advised)
        report("leading findings that mislead", verdicts[MISLEADS], ("<=", 0))
    report("alarms on cured and healthy jobs", alarms, ("<=", 0))
    if failures:
        report("runs that failed", failures, ("<=", 0))


def configure(parser):
    def absolute(path):
        return Path(path).resolve()

    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--causes", nargs="+", metavar="CAUSE", help="profile only the cases of these")
    parser.add_argument("--seconds", type=float, default=10, help="the length of a profile")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run only these reported faults")
    parser.add_argument("--folder", type=absolute, default=FAULTS)
    parser.add_argument("--keep", type=absolute, metavar="DIR", help="keep each run's JSON, output and session here")


if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    main(__doc__, profiles, jobs, reported, configure=configure)
