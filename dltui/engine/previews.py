"""Passing a viewer's wish for a batch to a probe, and the preview back. Nothing here reaches the recorder."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping

from dltui.engine.recording.ingest import TrialIngest
from dltui.model.errors import UsageError
from dltui.model.secret_words import is_secret_name
from dltui.model.secrets import HIDDEN, Redactor, hidden
from dltui.protocol.commands import Look
from dltui.protocol.previews import Field, Preview, PreviewRequest, Run
from dltui.protocol.wire import encode

_PATIENCE_S = 0.8
_KEPT_S = 3  # The batch may come just after one request has given up, and before the viewer's next.
_MOST_UNSENT_BYTES = 4096  # A job that has been stopped reads nothing.


def hide_secrets(runs: list[Run], redact: Redactor) -> None:
    """The runs are read as one text, since a secret may reach from one into the next."""
    spans, start = redact.spans_in("".join(run["text"] for run in runs)), 0
    for run in runs:
        length = len(run["text"])
        within = [(max(a - start, 0), b - start) for a, b in spans if a < start + length and b > start]
        if length:
            run["text"] = hidden(run["text"], within)
        start += length


def _hide_secrets_of(field: Field, redact: Redactor) -> None:
    holds_secrets = field["dtype"] in ("str", "bytes") and is_secret_name(field["name"])
    field["name"] = hidden(field["name"], redact.spans_in(field["name"]))
    for row in field["rows"]:
        if holds_secrets:
            row["runs"] = [Run(kind="plain", text=HIDDEN, count=len(HIDDEN))]
        hide_secrets(row.get("runs", []), redact)


class Previews:
    def __init__(self, ingests: Mapping[str, TrialIngest], redact: Redactor) -> None:
        self._ingests, self._redact = ingests, redact
        self._latest: dict[str, Preview] = {}
        self._arrived = asyncio.Event()

    def take(self, reporter: str, preview: Preview) -> None:
        for field in preview["fields"]:
            _hide_secrets_of(field, self._redact)
        self._latest[reporter] = preview
        asyncio.get_running_loop().call_later(_KEPT_S, self._forget, reporter, preview["taken"])
        self._arrived.set()

    def _forget(self, reporter: str, taken: int) -> None:
        if reporter in self._latest and self._latest[reporter]["taken"] == taken:
            del self._latest[reporter]

    def _newer(self, reporter: str, look: Look) -> Preview | None:
        preview = self._latest.get(reporter)
        return preview if preview and preview["taken"] > look["after"] else None

    async def answer(self, look: Look) -> Preview | None:
        """None if no batch has come for now. Each command asks the probe once, so the asking ends with the viewer."""
        running = {each.trial.loader_key: name for name, each in self._ingests.items() if each.trial.is_probed}
        if (reporter := running.get(look["loader_key"])) is None:
            raise UsageError("that loader does not run on this machine now")
        if preview := self._newer(reporter, look):
            return preview
        probe = self._ingests[reporter].consumer
        if probe and not probe.is_closing() and probe.transport.get_write_buffer_size() < _MOST_UNSENT_BYTES:
            probe.write(encode(PreviewRequest(type="preview", reporter=reporter, wish=look["wish"])))
        self._arrived.clear()
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._arrived.wait(), _PATIENCE_S)
        return self._newer(reporter, look)
