"""What `dltui check` says of training scripts, and how long it takes.

    python -m benchmarks.checking FOLDER_OR_SCRIPT... [--python PATH] [--only NAME]

A script that names `--cured` is checked with that argument too. Each runs in a temporary folder.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import report

_PATIENCE_S = 300


def scripts_in(places, only):
    found = [each for place in places for each in (sorted(place.glob("*.py")) if place.is_dir() else [place])]
    return [each.absolute() for each in found if not only or any(name in each.stem for name in only)]


def check(command, folder):
    """The JSON document, or the reason why there is none."""
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "DLTUI_HOME": f"{folder}/home"}
    words = [sys.executable, "-m", "dltui", "check", "--json", "-", "--", *command]
    try:
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=_PATIENCE_S)
    except subprocess.TimeoutExpired:
        return f"no answer in {_PATIENCE_S} s"
    if done.returncode not in (0, 1) or not done.stdout:
        return next((line for line in done.stderr.splitlines() if line.startswith("dltui:")), done.stderr[-300:])
    return json.loads(done.stdout)


def show(name, seconds, document, with_reasons):
    if isinstance(document, str):
        print(f"{name:<44}{seconds:5.0f} s  FAILED {document}", flush=True)
        return
    print(f"{name:<44}{seconds:5.0f} s  {document['samples']:>6,} samples", flush=True)
    for each in document["problems"]:
        print(f"    {each['severity']} {each['kind']}, line {each['line']}: {each['message']}", flush=True)
    for kind, reason in document["not_checked"].items() if with_reasons else ():
        print(f"    not checked, {kind}: {reason}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("places", nargs="+", type=Path, metavar="FOLDER_OR_SCRIPT")
    parser.add_argument("--python", default=sys.executable, help="the interpreter of the scripts")
    parser.add_argument("--only", action="append", metavar="NAME", help="part of a script's name")
    parser.add_argument("--reasons", action="store_true", help="also print what could not be checked")
    arguments = parser.parse_args()
    times, severities = [], []
    for script in scripts_in(arguments.places, arguments.only):
        for extra in ([], ["--cured"]) if "--cured" in script.read_text() else ([],):
            with tempfile.TemporaryDirectory() as folder:
                began = time.monotonic()
                document = check([arguments.python, str(script), *extra], folder)
                times.append(time.monotonic() - began)
            show(" ".join([script.name, *extra]), times[-1], document, arguments.reasons)
            severities.append(
                None if isinstance(document, str) else {each["severity"] for each in document["problems"]}
            )
    if not times:
        parser.error("there is no such script")
    report("checks", len(times))
    report("checks that failed to run", severities.count(None))
    report("checks with an error", sum("error" in each for each in severities if each))
    report("checks with only warnings", severities.count({"warning"}))
    report("median seconds, with the script's own start", statistics.median(times), ("<=", 30))


if __name__ == "__main__":
    main()
