"""Bringing a command to the right one of a session's engines, wherever it is typed.

A tuner judges by the ranks of its own machine. So it must run on the machine that holds the job back: the ranks of
any other hardly wait for their own data. A change then reaches the other machines through the session's folder.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from dltui.analysis.ranks import slowest
from dltui.engine.client import connection as client
from dltui.engine.client.connection import Announced
from dltui.engine.client.slurm_step import Step
from dltui.model.errors import UsageError
from dltui.protocol.commands import Command, Enter, Reply, SendOrder
from dltui.session.reading import Entry, Session
from dltui.session.state import Node, is_training
from dltui.session.store import attached_file, sessions_with_an_engine

_STEP_PATIENCE_S = 300  # A loader whose steps are slow takes minutes to try.


def started_in_slurm_jobs() -> dict[str, list[Announced]]:
    """The running engines of `dltui run` in this user's sessions, by the number of their Slurm job."""
    found = defaultdict(list)
    for folder in sessions_with_an_engine():
        for engine in client.running_engines(folder):
            if engine.slurm_job and not attached_file(engine.log).exists():
                found[engine.slurm_job].append(engine)
    return found


def node_of(session: Session, engine: Announced) -> Node:
    return next((reader.node for reader in session.readers if reader.path.name == engine.log.name), Node())


def _last_start(folder: Path) -> Session:
    """The engines of a job that was requeued may seem to run for another minute."""
    session = Session(folder, last_start_only=True)
    session.read()
    return session


def _slowest_rank(entries: Sequence[Entry], loader: str | None) -> Entry | None:
    """The slowest rank of the loader that is named, or else of the training's."""
    names = {entry.trial.loader for entry in entries}
    meant = set(filter(is_training, names))
    if loader:
        meant = {name for name in names if loader in name}
    candidates = (
        each for each in slowest(entries) if each.trial.loader in (meant or names) or not each.trial.is_probed
    )
    return next(candidates, None)


def _holding_back(session: Session, engines: Sequence[Announced], loader: str | None) -> Announced | None:
    """The engine that is tuning, or else that of the slowest rank. None if all ranks wait about as long."""
    nodes = [(node_of(session, engine), engine) for engine in engines]
    if tuning := next((engine for node, engine in nodes if node.activity), None):
        return tuning
    running = {id(node): engine for node, engine in nodes}
    entries = [entry for entry in session.entries() if id(entry.node) in running and not entry.is_lost]
    entry = _slowest_rank(entries, loader)
    return running[id(entry.node)] if entry else None


def slowest_session(job: str) -> Path | None:
    """The session whose rank holds a Slurm job back. None unless `dltui run` has several sessions in that job."""
    folders = {engine.log.parent.resolve() for engine in started_in_slurm_jobs()[job]}
    if len(folders) < 2:
        return None
    sessions = [_last_start(folder) for folder in sorted(folders)]
    homes = {id(node): session.folder for session in sessions for node in session.nodes}
    entry = _slowest_rank([entry for session in sessions for entry in session.entries()], None)
    return homes[id(entry.node)] if entry else None


def _with_the_probe(engine: Announced) -> Announced:
    """A job takes one probe. Where `dltui run` has put it there, that session makes an attached one's changes."""
    if not (engine.slurm_job and attached_file(engine.log).exists()):
        return engine
    started = started_in_slurm_jobs()[engine.slurm_job]
    sessions = {folder: _last_start(folder) for folder in {each.log.parent for each in started}}
    tuning = [each for each in started if node_of(sessions[each.log.parent], each).activity]
    candidates = tuning or [each for each in started if each.slurm_node == engine.slurm_node]
    return candidates[0] if len(candidates) == 1 else engine


def _engine_for(command: Command, session: Session, engines: Sequence[Announced]) -> Announced:
    loader = command.get("loader") if command["type"] == "set" or command["type"] == "tune" else None
    chosen = _holding_back(session, engines, loader)
    if chosen and (chosen.slurm_job or chosen.is_here()):
        return chosen
    if chosen and command["type"] == "tune":
        raise UsageError(f"the job is to be tuned on {chosen.host}; without Slurm, this has to be typed there")
    # Any engine will do, and one that has a loader is better than one that has none.
    for engine in sorted(engines, key=lambda each: (not node_of(session, each).trials, not each.is_here())):
        if engine.slurm_job or engine.is_here():
            return engine
    host = (chosen or engines[0]).host
    raise UsageError(f"session {session.folder.name} is not running on this machine, but on {host}")


def _through_slurm(engines: Sequence[Announced], command: Command) -> list[Reply]:
    addresses = {engine.slurm_node: engine.address for engine in engines}
    order = SendOrder(type="send", addresses=addresses, command=command)
    with contextlib.closing(Step(engines[0].slurm_job, list(addresses), order)) as step:
        step.wait(_STEP_PATIENCE_S, step.have_all_reported)
    replies = []
    for node in addresses:
        report = step.reports.get(node)
        why = (report and report["text"]) or step.complaint or "there was no answer"
        replies.append((report and report["reply"]) or Reply(error=f"Slurm could not reach it: {why}"))
    return replies


def _send_to(engine: Announced, command: Command) -> str:
    if engine.is_here():
        return client.send(engine.address, command)
    return client.accepted(_through_slurm([engine], command)[0])["text"]


class Route:
    """The way of one command into a session. It stays the same while the user is asked for consent."""

    def __init__(self, folder: Path, command: Command, session: Session | None = None) -> None:
        """`session` is the folder's, if that has been read already."""
        engines = client.running_engines(folder)
        if not engines:
            raise UsageError(f"session {folder.name} is not running")
        self.engine, self._folder = engines[0], folder
        self._outside: list[Announced] = []
        self._names_the_host = len(engines) > 1 or not self.engine.is_here()
        if self._names_the_host:
            session = session or _last_start(folder)
            engines = [each for each in engines if node_of(session, each).mode] or engines
            self.engine = _engine_for(command, session, engines)
            if command["type"] != "enter":
                self.engine = _with_the_probe(self.engine)
            if self.engine in engines:
                others = [each for each in engines if each != self.engine and each.slurm_job]
                self._outside = [each for each in others if node_of(session, each).level in ("outside", "stacks")]

    @property
    def where(self) -> str:
        """For the end of a sentence. It is empty for a session of this machine alone."""
        return f" on {self.engine.host}" if self._names_the_host else ""

    def _enter_the_others(self) -> str:
        """A change reaches only the ranks that have the probe. Returns a sentence on a node that has not taken it."""
        engines, self._outside = self._outside, []
        replies = _through_slurm(engines, Enter(type="enter", consent=True))
        refusals = [(each, reply["error"]) for each, reply in zip(engines, replies, strict=False) if "error" in reply]
        return next((f" On {engine.host}: {error}." for engine, error in refusals), "")

    def send(self, command: Command) -> str:
        if not self._names_the_host:
            return client.send(self.engine.address, command)
        elsewhere = ""
        if self._outside and dict(command).get("consent"):
            elsewhere = self._enter_the_others()
        try:
            text = _send_to(self.engine, command)
        except UsageError as error:
            if error.code == "needs_consent":
                raise
            raise UsageError(f"on {self.engine.host}: {error}", code=error.code, promise=error.promise) from None
        if self.engine.log.parent.resolve() != self._folder.resolve():
            elsewhere = f" Session {self.engine.log.parent.name} records it."
        return f"On {self.engine.host}: {text}{elsewhere}"
