"""What `dltui verify` says of each script's cure, how long it takes, and whether it misses a change.

    python -m benchmarks.verifying [--keep FOLDER] [--python PATH] [SCRIPT or FOLDER...]

A script that takes `--cured` is recorded as it is, and then compared with its cure. By default they are those of
faults/blind and faults/studied. Two checks that share no code with dltui follow:

    planted    the script is compared once more with the last bit of one value flipped, in all batches or in one
    checksums  a cure that was called identical is run without dltui, seeded, beside the script

With --keep, each result is stored there and is not measured again.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from pathlib import Path

from benchmarks.harness import HERE, end_tree, report

FAULTS, JOB = HERE / "faults", HERE / "verified_job.py"
PLANTINGS = ("last_bit", "second_batch")
PATIENCE_S = 300


def output_of(command):
    """Its standard output and its errors."""
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            return process.communicate(timeout=PATIENCE_S)
        except subprocess.TimeoutExpired:
            end_tree(process.pid)
            return "", "it took too long"


def verify(command, against=None):
    began, options = time.monotonic(), ["--against", against] if against else []
    output, errors = output_of([sys.executable, "-m", "dltui", "verify", "--json", "-", *options, "--", *command])
    result = json.loads(output) if output else {"result": "failed", "doubts": errors.splitlines()[:1]}
    return result | {"seconds": time.monotonic() - began}


def checksums(python, *script):
    output, _ = output_of([python, JOB, "checksums", *script])
    return next((line for line in output.splitlines() if line.startswith("checksums ")), None)


def judged_by_checksums(python, script):
    first, cured = checksums(python, script), checksums(python, script, "--cured")
    if first and first == cured:
        return "equal"
    if not (first and cured) or first != checksums(python, script):
        return "cannot tell"
    return "unequal"


def measure(script, python):
    baseline = verify([python, script])
    if baseline["result"] == "failed":
        return {"baseline": baseline, "cured": baseline}
    planting = PLANTINGS[zlib.crc32(script.name.encode()) % len(PLANTINGS)]
    found = {
        "baseline": baseline,
        "cured": verify([python, script, "--cured"], baseline["session"]),
        "planted": verify([python, JOB, planting, script], baseline["session"])["result"],
    }
    if found["cured"]["result"] == "identical":
        found["checksums"] = judged_by_checksums(python, script)
    return found


def print_result(script, found):
    cured, gain = found["cured"], found["cured"].get("loader_gain")
    cells = [
        f"{script.stem:<26}{cured['result']:<10}{found['baseline']['seconds']:4.0f} s +{cured['seconds']:3.0f} s",
        f"{cured.get('compared_samples', 0):>7,} samples",
        "" if gain is None else f"{1 + gain:6.2f}x",
        f"planted: {found.get('planted', '-')}",
        f"checksums: {found.get('checksums', '-')}",
    ]
    print("  ".join(cells), flush=True)
    differences = [f"{each['field']}: {each['how']}" for each in cured.get("differences", [])]
    for line in [*differences[:3], *cured["doubts"], *cured.get("notes", [])]:
        print(f"    {line}", flush=True)


def summarise(results):
    counts = Counter(each["cured"]["result"] for each in results)
    ran = [each for each in results if each["cured"]["result"] != "failed"]
    print(", ".join(f"{count} {name}" for name, count in counts.most_common()))
    if not ran:
        return
    report("unclear, %", 100 * counts["unclear"] / len(ran), ("<=", 10), f"{counts['unclear']} of {len(ran)}")
    planted = Counter(each["planted"] for each in ran)
    note = f"{planted['different']} found, {planted['unclear']} unclear, {planted['failed']} could not be planted"
    report("planted changes called identical", planted["identical"], ("<=", 0), note)
    unequal = [each for each in ran if each.get("checksums") == "unequal"]
    unexplained = sum(not each["cured"]["notes"] for each in unequal)
    note = f"and {len(unequal) - unexplained} in which it said that other workers draw other numbers"
    report("cures called identical whose checksums differ", unexplained, ("<=", 0), note)
    for name, side in (("recording a baseline", "baseline"), ("comparing", "cured")):
        seconds = [each[side]["seconds"] for each in ran]
        report(f"{name}, median s", statistics.median(seconds), ("<=", 30), f"at most {max(seconds):.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path, default=[FAULTS / "blind", FAULTS / "studied"])
    parser.add_argument("--keep", type=Path, help="a folder for the results, from which a later run goes on")
    parser.add_argument("--python", default=sys.executable, help="the interpreter of the scripts")
    arguments = parser.parse_args()
    files = [file for path in arguments.paths for file in (sorted(path.glob("*.py")) if path.is_dir() else [path])]
    scripts = [file.absolute() for file in files if "cured" in file.read_text() and not file.name.startswith("_")]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        keep = (arguments.keep or Path(folder)).absolute()
        keep.mkdir(parents=True, exist_ok=True)
        paths = os.pathsep.join(filter(None, [str(FAULTS), os.environ.get("PYTHONPATH")]))
        os.environ.update(HF_HUB_OFFLINE="1", DLTUI_HOME=f"{folder}/home", PYTHONPATH=paths)
        os.chdir(folder)
        for script in scripts:
            stored = keep / f"{script.parent.name}-{script.stem}.json"
            if not stored.exists():
                stored.write_text(json.dumps(measure(script, arguments.python)))
            results.append(json.loads(stored.read_text()))
            print_result(script, results[-1])
        os.chdir(HERE)
    summarise(results)


if __name__ == "__main__":
    main()
