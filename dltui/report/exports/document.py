"""The summary as a file."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from dltui.report.summary import summary
from dltui.session.gaps import Gap
from dltui.session.reading import Session


def files(session: Session, gaps: list[Gap]) -> dict[str, Callable[[Path], object]]:
    return {"summary.json": lambda path: path.write_text(json.dumps(summary(session, gaps), indent=2) + "\n")}
