"""Running the dashboard in a terminal that may go away."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import threading
from pathlib import Path

from dltui.engine.client import Lease
from dltui.model.errors import UsageError
from dltui.session import preferences
from dltui.ui import themes
from dltui.ui.app import Dashboard
from dltui.ui.follower import Follower


def _leave_at_hangup() -> None:
    """Textual spins at the end of its input. Nothing needs saving: the engine records, and sees the lease close."""
    signal.signal(signal.SIGHUP, lambda *_: os._exit(128 + signal.SIGHUP))

    def wait() -> None:
        terminal = select.poll()
        terminal.register(sys.stdin, select.POLLHUP)
        if not terminal.poll()[0][1] & select.POLLNVAL:  # macOS cannot poll a terminal
            os._exit(128 + signal.SIGHUP)

    threading.Thread(target=wait, daemon=True).start()


def _theme(name: str | None) -> tuple[themes.Theme, str | None]:
    try:
        return themes.choose_theme(name or preferences.theme() or themes.DEFAULT_THEME), None
    except UsageError as error:
        return themes.choose_theme(str(themes.bundled("themes") / f"{themes.DEFAULT_THEME}.toml")), str(error)


def view(
    folder: Path,
    lease: Lease | None,
    theme: str | None,
    ascii_only: bool,
    replays: bool = False,
    until_exit: bool = False,
) -> Dashboard:
    """Returns once the user has left."""
    chosen, problem = _theme(theme)
    ascii_only = ascii_only or not (sys.stdout.encoding or "").lower().startswith("utf")
    app = Dashboard(Follower(folder, lease, replays), chosen, ascii_only)
    app.leaves_with_command = until_exit
    if problem:
        app.call_later(app.say, problem, "bad")
    _leave_at_hangup()
    signal.signal(signal.SIGTERM, lambda *_: app.call_later(app.exit))
    try:
        app.run()
    finally:
        app.follower.close()
        with contextlib.suppress(ValueError):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return app
