"""The summary as a file."""

from __future__ import annotations

import json

from dltui.report.exports.contents import Contents, Writers
from dltui.report.summary import summary


def files(contents: Contents) -> Writers:
    text = json.dumps(summary(contents.session, contents.gaps), indent=2) + "\n"
    return {"summary.json": lambda path: path.write_text(text)}
