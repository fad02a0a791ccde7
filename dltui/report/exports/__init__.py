"""Writing a session out. Every format streams, and none replaces a file unasked."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from pathlib import Path

from dltui.model import units
from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.resources import is_taken
from dltui.report.exports.contents import Contents, Writers
from dltui.report.exports.notes import notes_file, notes_on
from dltui.session.fold import MALFORMED
from dltui.session.history import History, part_of
from dltui.session.reading import Session

FORMATS = {
    "csv": "tabular",
    "json": "document",
    "tensorboard": "tensorboard",
    "trace": "trace",
    "lerobot": "lerobot",
    "markdown": "markdown",
    "html": "webpage",
    "brief": "brief",
    "speedscope": "speedscope",
}


def refuse_to_replace(folder: Path, names: list[str]) -> None:
    with os_errors_as_usage(f"cannot write to {folder}"):
        if is_taken(folder) and not folder.is_dir():
            raise UsageError(f"{folder} is a file, not a folder")
        for name in names:
            if is_taken(folder / name):
                raise UsageError(f"{folder / name} exists; choose another folder, or pass --force to replace it")


def write_files(folder: Path, writers: Writers, force: bool = False) -> list[Path]:
    """Write these files into a folder. If any of them exists, none is written without `force`."""
    protected = [] if force else list(writers)
    refuse_to_replace(folder, protected)
    with os_errors_as_usage(f"cannot write to {folder}"):
        for name, write in writers.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # It may be a link, whose target is not ours to replace.
            try:
                write(path)
            except BaseException:
                path.unlink(missing_ok=True)  # Half a table would read as a whole one.
                raise
    return [folder / name for name in writers]


class _Steps:
    """Tells what an export is doing, and how far it is with that."""

    def __init__(self, on_progress: Callable[[str, float], object] | None) -> None:
        self._on_progress = on_progress
        self._doing = ""

    def begin(self, doing: str) -> None:
        self._doing = doing
        self.advance(0)

    def advance(self, share: float) -> None:
        if self._on_progress:
            self._on_progress(self._doing, share)

    def announcing(self, writers: Writers) -> Writers:
        def write(number: int, name: str, path: Path) -> None:
            self.begin(f"Writing file {number} of {len(writers)}")
            writers[name](path)

        return {name: functools.partial(write, number, name) for number, name in enumerate(writers, 1)}


def _refuse_an_empty_part(contents: Contents) -> None:
    """A part within a pause or a stall has no readings, and is not empty."""
    if contents.session.span is None:
        return
    for trial in (entry.trial for entry in contents.entries):
        is_paused = trial.last_call is not None and contents.session.nodes[0].mode == "run"
        if trial.totals().span_ns or trial.warmup_calls or is_paused:
            return
    from_s, to_s = map(units.clock, part_of(contents.session))
    raise UsageError(f"no loader was measured from {from_s} to {to_s} of {contents.session.folder.name}")


def export(
    session: Session,
    folder: Path,
    form: str = "csv",
    force: bool = False,
    on_note: Callable[[str], object] | None = None,
    on_progress: Callable[[str, float], object] | None = None,
) -> list[Path]:
    """Returns the files written. Every format names the session's gaps, and `on_note` is told of each as well.

    `on_progress` is told what is being done, such as "Writing file 2 of 9", and what share of that step is done.
    """
    steps = _Steps(on_progress)
    steps.begin("Checking the logs")
    session.redact_again()
    try:
        with os_errors_as_usage(f"cannot read {session.folder}"):
            contents = Contents(History(session, steps.advance))
            _refuse_an_empty_part(contents)
            steps.begin("Working out the figures")
            writers = importlib.import_module(f"{__name__}.{FORMATS[form]}").files(contents)
        notes = notes_on(session, contents.gaps, form)
        writers |= notes_file(contents, notes, form, folder)
        written = write_files(folder, steps.announcing(writers), force)
    except UsageError:
        raise
    except MALFORMED as error:
        raise session.malformed(error) from error
    if on_note:
        for note in notes:
            on_note(note)
    return written
