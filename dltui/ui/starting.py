"""Running the dashboard in a terminal that may go away."""

from __future__ import annotations

import contextlib
import gc
import signal
import sys
from collections.abc import Mapping
from concurrent.futures import wait
from typing import TYPE_CHECKING

from dltui.model.errors import UsageError
from dltui.model.waiting import in_thread
from dltui.session import preferences
from dltui.ui import themes
from dltui.ui.app import Dashboard
from dltui.ui.hangup import HangUpDriver
from dltui.ui.session_reader import SessionReader

if TYPE_CHECKING:
    from dltui.report.charts import Chart
    from dltui.report.comparing.words import Told
    from dltui.ui.job_chooser import Choice

_THEME_PATIENCE_S = 2
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # A large session has millions, and makes hardly any cycles.


def _theme(name: str | None) -> tuple[themes.Theme, str | None]:
    """The user's themes and choice are kept beside the sessions, whose storage may hang."""
    loading = in_thread(lambda: themes.choose_theme(name or preferences.theme() or themes.DEFAULT_THEME))
    problem = None
    try:
        if wait([loading], _THEME_PATIENCE_S).done:
            return loading.result(), None
    except UsageError as error:
        problem = str(error)
    return themes.choose_theme(str(themes.bundled("themes") / f"{themes.DEFAULT_THEME}.toml")), problem


def _lacks_unicode() -> bool:
    return not (sys.stdout.encoding or "").lower().startswith("utf")


def run_job_chooser(theme: str | None, ascii_only: bool) -> Choice:
    from dltui.ui.job_chooser import JobChooser

    app = JobChooser(_theme(theme)[0], ascii_only or _lacks_unicode())
    app.driver_class = HangUpDriver
    return app.run()


def run_comparison(told: Told, charts: Mapping[str, Chart], theme: str | None, ascii_only: bool) -> None:
    from dltui.ui.comparison import Comparison

    app = Comparison(told, charts, _theme(theme)[0], ascii_only or _lacks_unicode())
    app.driver_class = HangUpDriver
    app.run()


def run_dashboard(reader: SessionReader, theme: str | None, ascii_only: bool, leaves_with_command: bool) -> Dashboard:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    chosen, problem = _theme(theme)
    app = Dashboard(reader, chosen, ascii_only or _lacks_unicode())
    app.leaves_with_command = leaves_with_command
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
