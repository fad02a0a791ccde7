"""The summary as a file."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from dltui.report.summary import summary
from dltui.session.reading import Session


def files(session: Session) -> dict[str, Callable[[Path], object]]:
    return {"summary.json": lambda path: path.write_text(json.dumps(summary(session), indent=2) + "\n")}
