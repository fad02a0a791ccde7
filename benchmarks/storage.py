"""A trial's `storage` beside the server's log, and what following the advice gains. It needs moto, boto3 and rclone."""

import json
import os
import re
import sys
from pathlib import Path

from benchmarks.harness import main, report
from tests.helpers.shaped_storage import ENVIRONMENT, JOB, logged, mounted, served, shape
from tests.helpers.support import cli

SHAPES = {
    "latency": ("latency", {"ms": 40}),
    "one link": ("bandwidth", {"ms": 1, "mb_per_s": 3}),
    "one link in chunks": ("bandwidth", {"ms": 1, "mb_per_s": 3, "sharing": "chunks"}),
    "a link each": ("latency", {"ms": 1, "mb_per_s": 2, "sharing": "none"}),
}
"""Each has the limit that it may be given. More workers cure a limit that each connection has for itself."""


def watched(client, address, sizes, workers, seconds):
    Path("job.py").write_text(JOB)
    command = [sys.executable, "job.py", client, address, sizes, workers, seconds, 0]
    cli("run", "--headless", "--json", "summary.json", "--", *command, env=os.environ | ENVIRONMENT)
    return json.loads(Path("summary.json").read_text())["trials"][0]


def check(client, address, name, sizes, arguments):
    truth, wanted = SHAPES[name]
    shape(**wanted)
    trial = watched(client, address, sizes, arguments.workers, arguments.seconds)
    storage, title = trial["storage"], f"{client}, {name}, {sizes} sizes"
    ratios = {field: storage[field] / value for field, value in logged().items()}
    said = " ".join(f"{field} {ratio:.2f}x" for field, ratio in ratios.items())
    report(f"{title}: largest error, %", 100 * max(abs(each - 1) for each in ratios.values()), ("<=", 20), said)
    report(f"{title}: wrong limit", storage["limit"] not in (truth, None), ("<=", 0), str(storage["limit"]))
    finding = next((each for each in trial["findings"] if each["cause"] == "io_wait"), None)
    if arguments.follow and finding:
        advised = re.search(r"\d+", finding["setting"] or "")
        workers = int(advised[0]) if advised else 4 * max(arguments.workers, 1)
        after = watched(client, address, sizes, workers, arguments.seconds)
        note = "advised against"
        if advised:
            note = f"advised; predicted {finding['predicted_gain'] and round(1 + finding['predicted_gain'], 2)}"
        speed_up = after["samples_per_s"] / trial["samples_per_s"]
        report(f"{title}: speed-up with {workers} workers", speed_up, note=f"{note}; then {after['storage']['limit']}")


def check_all(client, address, arguments):
    for name in arguments.shape or SHAPES:
        for sizes in arguments.sizes or ("varied", "equal"):
            check(client, address, name, sizes, arguments)


def http(arguments):
    with served("http") as address:
        check_all("http", address, arguments)


def s3(arguments):
    with served("s3") as address:
        check_all("s3", address, arguments)


def fuse(arguments):
    with served("s3") as address, mounted(address) as folder:
        check_all("fuse", folder, arguments)


def configure(parser):
    parser.add_argument("--seconds", type=float, default=8, help="for each run")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--shape", action="append", choices=SHAPES)
    parser.add_argument("--sizes", action="append", choices=("varied", "equal"))
    parser.add_argument(
        "--follow", action="store_true", help="run again with the advised workers, or else four times as many"
    )


if __name__ == "__main__":
    main(__doc__, http, s3, fuse, configure=configure)
