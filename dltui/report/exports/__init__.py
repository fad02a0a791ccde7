"""Writing a session out. Every format streams, and none replaces a file unasked."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from pathlib import Path

from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.resources import is_taken
from dltui.report.exports.notes import notes_file, notes_on
from dltui.session.fold import MALFORMED
from dltui.session.history import all_gaps
from dltui.session.reading import Session

FORMATS = {
    "csv": "tabular",
    "json": "document",
    "tensorboard": "tensorboard",
    "trace": "trace",
    "lerobot": "lerobot",
    "markdown": "markdown",
    "html": "webpage",
    "speedscope": "speedscope",
}


def refuse_to_replace(folder: Path, names: list[str]) -> None:
    with os_errors_as_usage(f"cannot write to {folder}"):
        if is_taken(folder) and not folder.is_dir():
            raise UsageError(f"{folder} is a file, not a folder")
        for name in names:
            if is_taken(folder / name):
                raise UsageError(f"{folder / name} exists; choose another folder, or pass --force to replace it")


def export(
    session: Session,
    folder: Path,
    form: str = "csv",
    force: bool = False,
    on_note: Callable[[str], object] | None = None,
) -> list[Path]:
    """Returns the files written. Every format names the session's gaps, and `on_note` is told of each as well."""
    session.redact_again()
    with os_errors_as_usage(f"cannot read {session.folder}"):
        gaps = all_gaps(session)
    writers = importlib.import_module(f"{__name__}.{FORMATS[form]}").files(session, gaps)
    notes = notes_on(session, gaps, form)
    writers |= notes_file(session, notes, form, folder)
    protected = [] if force else list(writers)
    refuse_to_replace(folder, protected)
    written = []
    try:
        for name, write in writers.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink(missing_ok=True)  # it may be a link, whose target is not ours to replace
            written.append(folder / name)
            write(folder / name)
    except (OSError, *MALFORMED) as error:
        if written and written[-1].is_file():  # half a table would read as a whole one
            written[-1].unlink()
        if not isinstance(error, OSError):
            raise session.malformed(error) from error
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    if on_note:
        for note in notes:
            on_note(note)
    return written
