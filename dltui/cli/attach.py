"""Watch a training job that is already running.

The level `outside` reads only /proc. `stacks` also sees which lines run, and never pauses the job. `inside` loads
dltui's timers into the job, so it is used only if you ask for it. When you leave, the job goes on.
With --job it watches all nodes of one of your Slurm jobs, through `srun --overlap`.
"""

from __future__ import annotations

import argparse
import math
import signal
import sys
from typing import TYPE_CHECKING, get_args

from dltui.cli import dashboard, options
from dltui.model.errors import UsageError
from dltui.protocol.events import Level

if TYPE_CHECKING:
    from dltui.engine.client.launch import Launched

EXAMPLES = """\
  dltui attach 4821
  dltui attach 4821 --headless --seconds 15 --json job.json
  dltui attach 4821 --level inside --allow-changes
  dltui attach --job 90210"""


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "pid", nargs="?", type=int, metavar="PID", help="of a trainer, its launcher or one of its workers"
    )
    which.add_argument("--job", metavar="SLURM_JOB_ID", help="in place of a pid: this Slurm job, on all of its nodes")
    parser.add_argument("--headless", action="store_true", help="no dashboard: a summary follows at the end")
    parser.add_argument("--seconds", type=float, metavar="S", help="leave after this long (default: at q or Ctrl-C)")
    parser.add_argument("--level", choices=get_args(Level), help="how deep to look (default: stacks, where allowed)")
    options.add_permissions(parser, "go inside, and ")
    options.add_json(parser)
    options.add_screen(parser)


def run(arguments: argparse.Namespace) -> int:
    from dltui.cli.job_report import report
    from dltui.engine.client.launch import launch_attached
    from dltui.engine.system.training_jobs import job_of

    if arguments.seconds is not None and not 0 < arguments.seconds < math.inf:
        raise UsageError(f"--seconds must be more than 0, not {arguments.seconds:g}")
    options.check_json(arguments.json)
    options.check_permissions(arguments)
    level: Level = arguments.level or ("inside" if arguments.allow_changes else "stacks")
    is_headless = arguments.headless or not dashboard.has_terminal()
    if not is_headless:
        dashboard.check_screen(arguments, "--headless")
    if arguments.job is not None:
        from dltui.cli.attach_job import attach_to_job

        return attach_to_job(arguments, level, is_headless)
    job = job_of(arguments.pid)
    if not is_headless:
        wants_more = arguments.level or arguments.allow_changes or arguments.seconds or arguments.json
        if not wants_more and (folder := dashboard.session_that_started(job)):
            return dashboard.rejoin(arguments, folder)
    launched = launch_attached(job, level, arguments.allow_changes, arguments.seconds, arguments.allow_reorder)
    if is_headless:
        _headless(arguments, launched)
        if level == "inside" and not arguments.seconds:  # With a time given, nobody may be there to answer.
            _offer_hook(job.ranks[0].process.pid, launched)
        return 0
    status = dashboard.show(arguments, launched.folder, launched.lease, leaves_at_end=bool(arguments.seconds))
    if arguments.json:
        report(arguments, launched, None)
    return status


def _headless(arguments: argparse.Namespace, launched: Launched) -> None:
    from dltui.cli.job_report import report
    from dltui.engine.client.wait import wait_for_end

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    greeting = f"dltui: attached to pid {arguments.pid} as session {launched.folder.name}."
    if not arguments.seconds:
        greeting += " Ctrl-C leaves, and the job goes on."
    print(greeting, file=sys.stderr, flush=True)
    wait_for_end(launched)
    report(arguments, launched, options.report_stream(arguments), must_end=True)


def _offer_hook(pid: int, launched: Launched) -> None:
    from dltui.cli.consent import can_ask, says_yes
    from dltui.engine.attach.hook import missing_hook
    from dltui.model.text import printable
    from dltui.model.waiting import unless_it_hangs
    from dltui.report.hook import OFFER, how_to_install, installed_in
    from dltui.session.reading import Session

    if not (can_ask() and sys.stderr.isatty()):
        return
    was_inside = unless_it_hangs(lambda: Session.load(launched.folder).nodes[0].level == "inside", launched.folder)
    if was_inside:
        return
    hook = missing_hook(pid)
    if hook and says_yes(f"The job has no hook. {how_to_install(hook.python)}. {OFFER}"):
        hook.install()
        print(printable(installed_in(hook.folder)), file=sys.stderr)
