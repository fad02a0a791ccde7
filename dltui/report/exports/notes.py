"""`notes.txt`, which says what is missing from files that have no place for words."""

from __future__ import annotations

import contextlib
from pathlib import Path

from dltui.model.text import printable
from dltui.report.exports.contents import Contents, Writers
from dltui.report.subjects import subjects
from dltui.session.gaps import Gap
from dltui.session.reading import Session

_NAME = "notes.txt"
_WITH_WORDS = ("json", "markdown", "html", "brief")
_WITHOUT_A_SUBJECT = ("tensorboard", "trace", "speedscope", "lerobot")
_WITH_SINGLE_CALLS = ("csv", "trace", "lerobot")


def notes_on(session: Session, gaps: list[Gap], form: str) -> list[str]:
    notes = list(map(str, gaps))
    if form in _WITH_SINGLE_CALLS:
        for entry in session.entries():
            made = entry.trial.warmup_calls + entry.trial.totals().calls
            if entry.trial.calls_kept < made:
                notes.append(
                    f"Trial {entry.number}: its single calls were thinned to {entry.trial.calls_kept:,} of {made:,}. "
                    "The counts and percentiles cover them all."
                )
    return notes


def notes_file(contents: Contents, notes: list[str], form: str, folder: Path) -> Writers:
    """Several formats may be exported into one folder, so a file that already says it all is left as it is."""
    if form in _WITHOUT_A_SUBJECT:
        notes = [*map(printable, subjects(contents.entries, only_told=True)), *notes]
    if not notes or form in _WITH_WORDS:
        return {}
    with contextlib.suppress(OSError, ValueError):
        if (folder / _NAME).is_file() and set(notes) <= set((folder / _NAME).read_text().splitlines()):
            return {}
    return {_NAME: lambda path: path.write_text("\n".join(notes) + "\n")}
