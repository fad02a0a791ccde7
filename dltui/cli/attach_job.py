"""`dltui attach --job`: one session for all nodes of a Slurm job."""

from __future__ import annotations

import argparse
import contextlib
import math
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from dltui.cli import dashboard, options
from dltui.engine.client import connection as client
from dltui.engine.client import slurm
from dltui.engine.client.routing import started_in_slurm_jobs
from dltui.engine.client.slurm import SlurmJob
from dltui.engine.client.slurm_step import Step
from dltui.model import units
from dltui.model.errors import UsageError
from dltui.model.text import printable
from dltui.model.waiting import unless_it_hangs
from dltui.protocol.commands import AttachOrder, NodeState
from dltui.protocol.events import Level
from dltui.report.jobs import print_job
from dltui.report.loop_lines import loop_without_a_loader
from dltui.report.summary import summary
from dltui.report.tables import Printer, print_tuning
from dltui.session.reading import Session
from dltui.session.state import Node
from dltui.session.store import create_session, home
from dltui.session.tuned import last_report

_START_PATIENCE_S = 90  # Python may be slow to start from a shared file system.
_FIRST_LINES_S = 70  # NFS may hide a new file for a minute.
_OVERTIME_S = 30  # A node that was lost never says that it is done.
_LOOK_EVERY_S = 0.25
_MOST_NAMED = 3


def _say(text: str) -> None:
    print(printable(f"dltui: {text}"), file=sys.stderr, flush=True)


def session_of(job: SlurmJob, engines: list[client.Announced]) -> Path | None:
    """The session of `dltui run`, if a single one has all of the job's nodes."""
    folders = {engine.log.parent.resolve() for engine in engines}
    if len(folders) == 1 and len({engine.slurm_node for engine in engines}) >= job.nodes:
        return folders.pop()
    return None


def _nodes(step: Step, *states: NodeState) -> list[str]:
    return sorted(node for node, report in step.reports.items() if report["state"] in states)


def _named(nodes: list[str]) -> str:
    if len(nodes) > _MOST_NAMED:
        return f"{', '.join(nodes[:_MOST_NAMED])} and {len(nodes) - _MOST_NAMED} more"
    return ", ".join(nodes)


def _troubles(job: SlurmJob, step: Step, folder: Path) -> list[str]:
    """Why some or all of the job is not watched."""
    found = []
    if unshared := _nodes(step, "unshared"):
        found.append(
            f"{folder.parent} is not shared with {_named(unshared)}; set DLTUI_HOME to a folder that all nodes see"
        )
    if silent := job.nodes - len(step.reports):
        why = step.complaint or "there was no answer"
        found.append(f"{silent} of the job's {units.plural(job.nodes, 'node')} could not be reached: {why}")
    for text in dict.fromkeys(filter(None, (report["text"] for report in step.reports.values()))):
        found.append(f"on {_named([node for node, each in step.reports.items() if each['text'] == text])}: {text}")
    if idle := _nodes(step, "idle"):
        found.append(f"job {job.id} has no training process on {_named(idle)} yet")
    return found


def _wait_for_first_lines(folder: Path, step: Step) -> None:
    """Until then, a viewer would take the session for one whose engine has died."""
    session = Session(folder)

    def has_begun() -> bool:
        session.read()
        return bool(session.nodes) and (session.closed or client.is_recording(folder))

    step.wait(_FIRST_LINES_S, has_begun)


@contextlib.contextmanager
def _attached(job: SlurmJob, arguments: argparse.Namespace, level: Level) -> Iterator[tuple[Path, Step]]:
    folder, warning = unless_it_hangs(lambda: create_session(f"job-{job.id}"), home())
    if warning:
        _say(warning)
    order = AttachOrder(
        type="attach",
        folder=str(folder),
        level=level,
        allow_changes=arguments.allow_changes,
        allow_reorder=arguments.allow_reorder,
        seconds=arguments.seconds,
    )
    try:
        with contextlib.closing(Step(job.number, job.nodes, order)) as step:
            step.wait(_START_PATIENCE_S, step.have_all_reported)
            troubles = _troubles(job, step, folder)
            if _nodes(step, "unshared") or not _nodes(step, "attached", "done"):
                raise UsageError(troubles[0])
            for trouble in troubles:
                _say(trouble)
            _wait_for_first_lines(folder, step)
            yield folder, step
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()  # It goes only if nothing was recorded.


def _wait(is_over: Callable[[], bool], seconds: float | None) -> None:
    deadline = time.monotonic() + (seconds or math.inf)
    with contextlib.suppress(KeyboardInterrupt):
        while time.monotonic() < deadline and not is_over():
            time.sleep(_LOOK_EVERY_S)


def _greet(job: SlurmJob, folder: Path, arguments: argparse.Namespace) -> None:
    greeting = f"watching job {job.id} as session {folder.name}."
    if not arguments.seconds:
        greeting += " Ctrl-C leaves, and the job goes on."
    _say(greeting)


def _what_stays(nodes: list[Node]) -> list[str]:
    """Of the changes to the job. Nodes are named only where they differ."""
    hosts = defaultdict(list)
    for node in nodes:
        hosts[node.what_stays].append(node.machine.host)
    if len(hosts) == 1:
        return list(hosts)
    return [f"On {_named(sorted(names))}: {text}" for text, names in hosts.items() if text]


def _how_it_ended(job: SlurmJob) -> str | None:
    """Slurm ends dltui's step along with the job's, so the session may not have seen that."""
    try:
        state = slurm.find_job(job.id).state
    except UsageError:
        return None
    return None if state == "running" else f"Job {job.id} no longer runs: its state is {state}."


def _tell_of_leaving(job: SlurmJob, folder: Path) -> None:
    ending = _how_it_ended(job)

    def read() -> tuple[list[str], list[str]]:
        nodes = Session.load(folder).nodes
        if ending or all(node.job_ended for node in nodes):
            return last_report(nodes), [ending or f"The training in job {job.id} has ended."]
        return last_report(nodes), [f"dltui has left job {job.id}, and did not stop it.", *_what_stays(nodes)]

    tuning, sentences = unless_it_hangs(read, folder)
    out = Printer(sys.stderr)
    print_tuning(out, tuning)
    for sentence in filter(None, sentences):
        out.line(sentence)
    out.line(f"The session is saved as {folder.name}.")


def _report(arguments: argparse.Namespace, folder: Path, is_headless: bool) -> None:
    if not (is_headless or arguments.json):
        return
    session = Session.load(folder)
    if all(node.refusal for node in session.nodes):
        raise UsageError(session.nodes[0].refusal)
    if is_headless:
        print_job(Printer(options.report_stream(arguments)), session, None)
    options.write_json(arguments.json, summary(session))


def _watch_anew(job: SlurmJob, arguments: argparse.Namespace, level: Level, is_headless: bool) -> int:
    status = 0
    with _attached(job, arguments, level) as (folder, step):
        if is_headless:
            _greet(job, folder, arguments)
            patience_s = arguments.seconds and arguments.seconds + _OVERTIME_S  # Each node keeps the time itself.
            _wait(lambda: not (step.poll() and _nodes(step, "attached")), patience_s)
        else:
            from dltui.ui.launch import view

            viewed = view(folder, None, arguments.theme, arguments.ascii, leaves_at_end=bool(arguments.seconds))
            status = viewed.return_code or 0
    if not is_headless:
        _tell_of_leaving(job, folder)
    elif ending := _how_it_ended(job):
        _say(ending)
    _report(arguments, folder, is_headless)
    return status


def _check_it_has_begun(job: SlurmJob, folder: Path) -> None:
    """While the job runs, a loader may still come, so nothing can be blamed for the lack of one."""
    session = Session.load(folder)
    nodes, loop = session.last_start, loop_without_a_loader(session)
    if any(node.trials for node in nodes) or (loop and loop["lines"]) or session.closed:
        return
    age = units.clock(max((node.t for node in nodes), default=0))
    raise UsageError(f"no loader has been used yet in job {job.id}, in the {age} that dltui has seen; try again later")


def _join(job: SlurmJob, arguments: argparse.Namespace, folder: Path, is_headless: bool) -> int:
    """The probe is in every rank already, and sees more than a second session could."""
    if arguments.level or arguments.allow_changes:
        _say(f"job {job.id} runs under `dltui run`, whose own level and permissions hold")
    status = 0
    if is_headless:
        _greet(job, folder, arguments)
        _wait(lambda: not client.is_recording(folder), arguments.seconds)
        if client.is_recording(folder):
            _check_it_has_begun(job, folder)
    else:
        status = dashboard.rejoin(arguments, folder)
    _report(arguments, folder, is_headless)
    return status


def attach_to_job(arguments: argparse.Namespace, level: Level, is_headless: bool) -> int:
    job = slurm.running_job(arguments.job)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = unless_it_hangs(lambda: session_of(job, started_in_slurm_jobs()[job.number]), home())
    if folder and (is_headless or not arguments.seconds):  # A screen leaves by itself only when its session ends.
        return _join(job, arguments, folder, is_headless)
    return _watch_anew(job, arguments, level, is_headless)
