"""The summary as a file."""

from __future__ import annotations

import json

from dltui.report.exports.contents import Contents, Writers


def files(contents: Contents) -> Writers:
    text = json.dumps(contents.summary, indent=2) + "\n"
    return {"summary.json": lambda path: path.write_text(text)}
