"""Where sessions live, and finding one by name."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
import tempfile
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from dltui.model.errors import UsageError
from dltui.model.secrets import Redactor
from dltui.protocol.baselines import MODE as BASELINE
from dltui.protocol.events import FORMAT
from dltui.session.log import Line, LogReader, last_event, open_private

EVENTS_GLOB = "events-*.log"
_BESIDE_A_LOG = (
    ("calls", ".log"),
    ("output", ".txt"),
    ("job", ".json"),
    ("baseline", ".json"),
    ("attached", ".json"),
    ("engine", ".json"),
    ("engine", ".txt"),
    ("checkpoints", ""),
    ("recent", ".tmp"),
    ("reserve", ".bin"),
    ("disk-full", ".txt"),
)


def home() -> Path:
    chosen = os.environ.get("DLTUI_HOME")
    if chosen:
        return Path(os.path.expanduser(chosen)).absolute()
    return user_state_path("dltui")


def _spare_home() -> Path:
    """For a home that cannot be written."""
    return Path(tempfile.gettempdir()) / f"dltui-sessions-{os.getuid()}"


def _is_own(folder: Path) -> bool:
    return folder.is_dir() and not folder.is_symlink() and folder.stat().st_uid == os.getuid()


def make_private_folder(folder: Path) -> None:
    for each in (*reversed(folder.parents), folder):
        if not each.is_dir():
            each.mkdir(mode=0o700, exist_ok=True)


def create_session(label: str) -> tuple[Path, str | None]:
    """A new, private session folder, and a warning if it is not where it should be."""
    last_part = re.split(r"[/:]", Redactor(sys.argv)(label).rstrip("/"))[-1]
    slug = re.sub(r"[^A-Za-z0-9]+", "-", last_part).strip("-")[:24].lower()
    name = time.strftime("%Y%m%d-%H%M%S")
    if slug:
        name += f"-{slug}"
    try:
        return _new_session(home() / "sessions", name), None
    except OSError as error:
        cause = f"Cannot write to {home()} ({error.strerror})"
    try:
        spare = _spare_home()
        spare.mkdir(mode=0o700, exist_ok=True)
        if not _is_own(spare):
            raise PermissionError(0, "it belongs to another user")
        return _new_session(spare, name), f"{cause}, so this session is kept in {spare}. Set DLTUI_HOME to choose."
    except OSError as error:
        raise UsageError(f"{cause} or a temporary folder ({error.strerror}); set DLTUI_HOME") from None


def _new_session(root: Path, name: str) -> Path:
    make_private_folder(root)
    with tempfile.TemporaryFile(dir=root, buffering=0) as trial_write:  # making the folder can succeed on a full disk
        trial_write.write(bytes(16384))
    return new_folder(root / name, 0o700)


def shared_session(folder: Path) -> Path:
    """A session folder of the user's choosing. A link in the home lets it be found as the others are."""
    folder = Path(os.path.expanduser(folder)).absolute()
    try:
        make_private_folder(folder)
    except OSError as error:
        raise UsageError(f"cannot make {folder}: {error.strerror}") from None
    with contextlib.suppress(OSError):
        make_private_folder(home() / "sessions")
        if folder.parent != home() / "sessions":
            (home() / "sessions" / f"{folder.name}-{zlib.crc32(os.fsencode(folder)):08x}").symlink_to(folder)
    return folder


def new_folder(wanted: Path, mode: int = 0o777) -> Path:
    """Make `wanted`, or the first of `wanted-2`, `wanted-3`... that does not exist."""
    for attempt in itertools.count(1):
        folder = wanted if attempt == 1 else wanted.with_name(f"{wanted.name}-{attempt}")
        try:
            folder.mkdir(mode)
        except FileExistsError:
            continue
        return folder
    raise AssertionError("unreachable")


def event_logs(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(file for file in folder.glob(EVENTS_GLOB) if file.is_file())
    return []


def beside(event_log: Path, role: str, suffix: str = ".log") -> Path:
    """The same node's file for another role, such as its `calls`."""
    return event_log.with_name(role + event_log.stem.removeprefix("events") + suffix)


def address_file(event_log: Path) -> Path:
    return beside(event_log, "engine", ".json")


def attached_file(event_log: Path) -> Path:
    """Names the job that the session has attached to."""
    return beside(event_log, "attached", ".json")


def output_file(event_log: Path) -> Path:
    return beside(event_log, "output", ".txt")


def claim_log(folder: Path) -> Path:
    """A log that no other engine writes, also where several machines share the folder."""
    for node in itertools.count():
        log = folder / f"events-{node:03}.log"
        try:
            os.close(open_private(log, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            continue
        # A folder of the user's choosing may hold an `output-000.txt` or a `checkpoints-000` of their own.
        for name, suffix in _BESIDE_A_LOG:
            if os.path.lexists(theirs := beside(log, name, suffix)):
                log.unlink()
                raise UsageError(f"the session would replace {theirs}; choose another folder for --session")
        return log
    raise AssertionError("unreachable")


def _roots() -> list[Path]:
    return [home() / "sessions", *filter(_is_own, [_spare_home()])]


def is_in_home(folder: Path) -> bool:
    return folder.parent in _roots()


def list_sessions() -> list[Path]:
    """Oldest first."""
    folders = [
        folder for root in _roots() if os.access(root, os.R_OK) for folder in root.iterdir() if event_logs(folder)
    ]
    return sorted(folders, key=lambda folder: (_started(event_logs(folder)[-1]), folder.name))


def sessions_with_an_engine() -> list[Path]:
    """Those that may be running. No log is read."""
    return sorted({file.parent for root in _roots() for file in root.glob("*/engine-*.json")})


def _header(log: Path) -> Line:
    with contextlib.suppress(OSError):
        return next(LogReader(log).read(), {})
    return {}


def _started(log: Path) -> float:
    started = _header(log).get("started")
    if isinstance(started, float):
        return started
    return log.stat().st_mtime


class Glance(NamedTuple):
    state: str
    mode: str | None
    command: str | None
    started: float
    written: float
    seconds: float | None
    bytes: int


def _state(header: Line, last_lines: list[Line]) -> str:
    if not isinstance(header.get("format"), int):
        return "damaged"
    if header["format"] > FORMAT:
        return "newer format"
    if all(line.get("type") == "closed" for line in last_lines):
        return "ended"
    return "cut off"


def glance(folder: Path) -> Glance:
    """What a session's first and last lines tell."""
    logs = event_logs(folder)
    header, lasts = _header(logs[0]), [last_event(log) for log in logs]
    mode, command = (str(header[name]) if name in header else None for name in ("mode", "command"))
    command = command and Redactor()(command)  # an earlier release hid less
    seconds = max((last["t"] for last in lasts if isinstance(last.get("t"), (int, float))), default=None)
    own = (file for pattern in ("*-[0-9][0-9][0-9].*", "checkpoints-*/*") for file in folder.glob(pattern))
    size = sum(file.lstat().st_size for file in own)
    written = max(log.stat().st_mtime for log in logs)
    return Glance(_state(header, lasts), mode, command, _started(logs[0]), written, seconds, size)


def is_baseline(folder: Path) -> bool:
    """Whether `dltui verify` recorded it."""
    return any(_header(log).get("mode") == BASELINE for log in event_logs(folder)[:1])


def find_session(name: str | None) -> Path:
    """A session that has measurements: the one named, or else the newest."""
    if name is None:
        sessions = list_sessions()
        if newest := next((folder for folder in reversed(sessions) if not is_baseline(folder)), None):
            return newest
        raise UsageError(
            f"no sessions in {home()} yet" + (", other than baselines of dltui verify" if sessions else "")
        )
    folder = session_named(name)
    if is_baseline(folder):
        raise UsageError(f"{folder.name} is a baseline, which only `dltui verify --against {folder.name}` reads")
    return folder


def session_named(name: str) -> Path:
    """By its folder, its name or the start of its name."""
    if not name.strip():  # as from a shell variable that is not set
        raise UsageError("the session's name is empty")
    if event_logs(Path(os.path.expanduser(name))):
        return Path(os.path.expanduser(name)).absolute()
    sessions = list_sessions()
    exact = [folder for folder in sessions if folder.name == name]
    matches = exact or [folder for folder in sessions if folder.name.startswith(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UsageError(f"'{name}' could be any of {len(matches)} sessions, such as {matches[-1].name}")
    if os.path.exists(name):
        raise UsageError(f"{name} is not a session, or is not yours to read")
    raise UsageError.unknown("session", name, [folder.name for folder in sessions[-5:]])
