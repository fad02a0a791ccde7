"""What has been asked of one rank's loader, and what came of it."""

from __future__ import annotations

import asyncio

from dltui.analysis.job_tuning import Settings, differences, settings_in
from dltui.engine.futures import settle
from dltui.protocol.commands import LoaderChange
from dltui.protocol.records import Answer, Loader


class ChangeLedger:
    def __init__(self) -> None:
        self.own: Settings = {}
        """The job's own settings."""
        self.expected: Settings = {}
        """Those that it runs with, or has agreed to take."""
        self.gone_back: Answer | None = None
        """Why it has given up the last change by itself."""
        self._request: LoaderChange | None = None
        self._answer: asyncio.Future[Answer] | None = None

    @property
    def is_in_force(self) -> bool:
        """Whether it has other settings than its own."""
        return bool(differences(self.own, self.expected))

    def would_undo(self, settings: Settings) -> bool:
        return settings_in(self.expected | settings) == self.own

    def expect_answer(self, request: LoaderChange) -> asyncio.Future[Answer]:
        self.abandon()
        self._request, self._answer = request, asyncio.get_running_loop().create_future()
        return self._answer

    def abandon(self) -> None:
        if self._answer:
            self._answer.cancel()

    def note_settings(self, record: Loader) -> None:
        self.expected = settings_in(record["knobs"])
        self.own = settings_in(record["own"])

    def note_answer(self, answer: Answer) -> None:
        request = self._request
        if request and self._answer and answer["request"] == request["request"] and not self._answer.done():
            settle(self._answer, answer)
            if answer["when"] in ("now", "next epoch"):
                self.expected, self.gone_back = settings_in(self.expected | request["settings"]), None
        elif answer["when"] == "refused" and self.is_in_force:
            self.gone_back = answer
            self.expected = self.own
