"""Opening a stored session for a command that has no screen."""

from __future__ import annotations

import sys

from dltui.session.reading import Session
from dltui.session.store import find_session


def open_session(name: str | None, part: tuple[float, float] | None = None) -> Session:
    """A long one without checkpoints takes a while, so a terminal shows how far it is."""
    folder = find_session(name)
    if not sys.stderr.isatty():
        return Session.load(folder, part=part)

    shown = ""

    def show(share: float) -> None:
        nonlocal shown
        shown = f"Reading the session, {share:.0%}"
        print(f"\r{shown}", end="", file=sys.stderr, flush=True)

    try:
        return Session.load(folder, show, part)
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)
