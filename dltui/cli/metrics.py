"""Serve the figures of this machine's jobs to Prometheus.

A job that a dltui session is inside has exact counters. Any other has what `dltui ps` sees from outside.
It only reads, and runs until it is interrupted.
"""

from __future__ import annotations

import argparse
import contextlib
import signal
import sys

from dltui.model.text import printable

EXAMPLES = """\
  dltui metrics
  dltui metrics --listen 0.0.0.0:9477      for a Prometheus on another machine"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--listen",
        default="127.0.0.1:9477",
        metavar="HOST:PORT",
        help="where to listen; port 0 takes a free one (default: 127.0.0.1:9477)",
    )


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # It may outlive its terminal.
        print(printable(f"dltui: {text}"), file=sys.stderr, flush=True)


def run(arguments: argparse.Namespace) -> int:
    from dltui.metrics.families import families_of
    from dltui.metrics.jobs import JobWatch
    from dltui.metrics.server import MetricsServer

    with contextlib.suppress(KeyboardInterrupt), MetricsServer(arguments.listen) as server:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        watch = JobWatch(on_problem=_say)
        server.publish(families_of(watch.look()))
        server.start()
        _say(f"serving metrics at {server.url}")
        if not server.is_on_loopback:
            _say("anyone who can reach this port can read the jobs' figures and their users' names")
        while True:
            watch.wait()
            server.publish(families_of(watch.look()))
    return 0
