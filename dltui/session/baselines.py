"""A baseline of `dltui verify` on disk: a session whose log has only its two ends, and a file of digests."""

from __future__ import annotations

import json
import time
from pathlib import Path

import msgspec

from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.secrets import Redactor
from dltui.protocol.baselines import MODE, Baseline
from dltui.protocol.events import FORMAT, MachineFacts
from dltui.session.log import LogWriter, open_private
from dltui.session.store import beside, claim_log, create_session, event_logs
from dltui.version import VERSION


def _file(log: Path) -> Path:
    return beside(log, "baseline", ".json")


def store_baseline(baseline: Baseline, label: str, machine: MachineFacts) -> tuple[Path, str | None]:
    """Its folder, and a warning if that is not where it should be. Secrets must have been hidden already."""
    lines = LogWriter(Redactor())
    header = {"format": FORMAT, "version": VERSION, "started": baseline["started"], "mode": MODE}
    about = {"command": baseline["command"], "allows_changes": False, "machine": machine}
    lines.append({"type": "session", "t": 0.0, **header, **about})
    lines.append({"type": "closed", "t": round(time.time() - baseline["started"], 3)})
    folder, warning = create_session(label)
    with os_errors_as_usage(f"cannot write the baseline to {folder}"):
        log = claim_log(folder)
        with open(_file(log), "wb", opener=open_private) as file:
            file.write(json.dumps(baseline, separators=(",", ":")).encode())
        log.write_bytes(lines.take())
    return folder, warning


def load_baseline(folder: Path) -> Baseline:
    try:
        stored = json.loads(_file(event_logs(folder)[0]).read_bytes())
        is_newer = stored["format"] > FORMAT
        if not is_newer:
            return msgspec.convert(stored, Baseline)
    except (OSError, ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError):
        raise UsageError(f"the baseline {folder.name} is damaged; record a new one") from None
    raise UsageError(f"the baseline {folder.name} has format {stored['format']}, and this dltui reads {FORMAT}")
