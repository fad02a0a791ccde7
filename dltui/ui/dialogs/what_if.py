"""Asking the model what a change would give."""

from __future__ import annotations

import shlex
from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Input, Static

from dltui.ui.dialogs.prompts import Dialog, plain
from dltui.ui.snapshot import Focus

_NAMED_STAGES = 3
Show = Callable[[list[str], bool], None]
"""Takes the answer's lines, and whether they are a refusal."""


class WhatIf(Dialog[None]):
    def __init__(self, focus: Focus, predict: Callable[[str, Show], None]) -> None:
        """`predict` works on another thread, and then calls back."""
        super().__init__()
        self._predict, self._asked = predict, ""
        largest = sorted(focus.work_shares, key=lambda each: -each[1])[:_NAMED_STAGES]
        self._stages = [shlex.quote(f"faster.{name.replace(' ', '_')}=3") for name, *_ in largest]
        self._first = next((f"workers={value}" for value in focus.outlooks.get("workers", ())), "")

    def compose(self) -> ComposeResult:
        examples = "  ".join(["workers=8  prefetch=4  cores=16  step_ms=40", *self._stages])
        with self.frame("What if", "enter predicts · esc closes"):
            yield Static(plain("Type one or more changes. Nothing is run or changed."))
            yield Static(plain(examples, "dim"))
            yield Input(self._first, compact=True)
            yield Static(id="answer")

    def on_mount(self) -> None:
        if self._first:
            self._ask(self._first)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._ask(event.value)

    def _ask(self, text: str) -> None:
        self._asked = text

        def show(lines: list[str], is_problem: bool) -> None:
            if self._asked != text:
                return
            texts = [plain(line) for line in lines]
            if texts:
                texts[0].stylize("bold")
            for answer in self.query("#answer").results(Static):
                answer.set_class(is_problem, "problem")
                answer.update(Text("\n").join(texts))

        self._predict(text, show)
