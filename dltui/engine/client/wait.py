"""Waiting for an engine without a screen."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Callable

from dltui.engine.client import connection as client
from dltui.engine.client.launch import EARLY_ERRORS, Launched
from dltui.model.errors import EngineLost, UsageError
from dltui.session.reading import Session

_LAST_WRITES_S = 5
_STOP_PATIENCE_S = 15


def wait_for_end(launched: Launched) -> None:
    """Waits for the engine without touching the session's storage. Ctrl-C ends the session."""
    lease = launched.lease
    try:
        while lease.poll(0.25) and not lease.is_ending:
            pass
    except KeyboardInterrupt:
        with contextlib.suppress(UsageError):
            client.send(lease.address, {"type": "stop"})
            lease.wait(_STOP_PATIENCE_S)
    lease.wait(_LAST_WRITES_S)
    if not lease.alive:
        shutil.rmtree(launched.runtime, ignore_errors=True)
    lease.close()


def follow(launched: Launched, on_update: Callable[[Session], object] | None = None) -> tuple[Session, bool]:
    """The ended session, and whether Ctrl-C ended it. What was measured until then is kept."""
    session, interrupted = Session(launched.folder), False
    problem = None
    with contextlib.closing(launched.lease):
        while launched.lease.alive:
            try:
                launched.lease.poll(0.25)
                problem = launched.lease.problem or problem
                if on_update:
                    session.read()
                    on_update(session)
            except KeyboardInterrupt:
                if interrupted:
                    raise
                interrupted = True
                with contextlib.suppress(UsageError):
                    client.send(launched.lease.address, {"type": "stop"})
    status = launched.process.wait()
    with contextlib.suppress(OSError, IndexError):
        last_words = (launched.runtime / EARLY_ERRORS).read_text(errors="replace").splitlines()[-1]
        problem = problem or f"the engine could not start: {last_words}"
    shutil.rmtree(launched.runtime, ignore_errors=True)
    session.read()
    if not session.closed:
        raise EngineLost(problem or f"the engine ended with status {status}; what it recorded is in {launched.folder}")
    if session.nodes[0].refusal:
        raise UsageError(session.nodes[0].refusal)
    return session, interrupted
