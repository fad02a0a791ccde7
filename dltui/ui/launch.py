"""Running the dashboard in a terminal that may go away."""

from __future__ import annotations

import contextlib
import signal
import sys
from pathlib import Path

from dltui.engine.client.connection import Lease
from dltui.engine.client.supervisor import Supervisor
from dltui.model.errors import UsageError
from dltui.session import preferences
from dltui.ui import themes
from dltui.ui.app import Dashboard
from dltui.ui.hangup import HangUpDriver
from dltui.ui.session_reader import SessionReader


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
    supervisor: Supervisor | None = None,
) -> Dashboard:
    """Returns once the user has left, or the supervisor's command has ended."""
    chosen, problem = _theme(theme)
    ascii_only = ascii_only or not (sys.stdout.encoding or "").lower().startswith("utf")
    app = Dashboard(SessionReader(folder, lease, replays, supervisor), chosen, ascii_only)
    app.leaves_with_command = supervisor is not None
    if problem:
        app.call_later(app.say, problem, "bad")
    app.driver_class = HangUpDriver
    signal.signal(signal.SIGTERM, lambda *_: app.call_later(app.exit))
    try:
        app.run()
    finally:
        app.reader.close()
        with contextlib.suppress(ValueError):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return app
