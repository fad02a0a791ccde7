"""Which of a session's machines prints the summary. They mostly share one batch log.

No machine counts on a certain other one, which may be lost. The first to create a file in the session prints.
"""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from dltui.session.reading import Session
from dltui.session.store import beside

_LOOK_EVERY_S = 0.1
_PATIENCE_S = 6
_SILENT_S = 4  # An engine writes at least every two seconds.
_FIRST_RANKS_TURN_S = 2


def wait_for_the_others(session: Session, own_log: Path) -> bool:
    """Reads on while they end, so that all have the same figures. Returns whether one of them still runs."""
    others = [each for each in session.readers if each.path != own_log]
    began, last_heard = time.monotonic(), None
    while not (session.closed or all(each.node.closed for each in others)):
        if time.monotonic() - began >= _PATIENCE_S:
            return last_heard is not None and time.monotonic() - last_heard < _SILENT_S
        before = [each.node.t for each in others]
        time.sleep(_LOOK_EVERY_S)
        session.read()
        if any(each.node.t > t and not each.node.closed for each, t in zip(others, before, strict=True)):
            last_heard = time.monotonic()
    return False


def _is_taken(claim: Path, after_s: float) -> bool:
    """Takes it, unless another has by then. If the file cannot be made, two summaries are better than none."""
    deadline = time.monotonic() + after_s
    with contextlib.suppress(OSError):
        while time.monotonic() < deadline and not claim.exists():
            time.sleep(_LOOK_EVERY_S)
        try:
            claim.touch(0o600, exist_ok=False)
        except FileExistsError:
            return True
    return False


def line_in_place_of_summary(session: Session, own_log: Path, others_run: bool, may_fail: bool) -> str | None:
    """None if this machine is to print the summary. `may_fail` is whether its exit status may be other than 0."""
    own = next((each.node for each in session.readers if each.path == own_log), None)
    if len(session.readers) < 2 or own is None or not own.closed:
        return None
    where = f"The figures are in the session {session.folder}"
    if others_run and not may_fail:  # A launcher may answer a failure by killing the others.
        return f"the job's last machine to end will print the summary. {where}"
    # Each start of a job adds logs, so what an earlier one has claimed does not count.
    claim = beside(max(each.path for each in session.readers), "early-summary" if others_run else "summary", ".txt")
    has_to_yield = 0 not in own.ranks and any(0 in node.ranks for node in session.nodes)
    if _is_taken(claim, _FIRST_RANKS_TURN_S if has_to_yield else 0):
        return f"another of the job's machines prints the summary. {where}"
    return None
