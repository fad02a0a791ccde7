"""Asking for a value, or for a yes."""

from __future__ import annotations

from typing import Any, ClassVar, Generic, TypeVar, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen, Screen
from textual.widgets import Button, Input, Static

from dltui.model import units
from dltui.model.errors import UsageError
from dltui.model.knobs import Knob, split_values
from dltui.model.text import printable, sentence
from dltui.ui.moments import FORMS, Moments

Answer = TypeVar("Answer")


def plain(text: str, style: str = "") -> Text:
    """Never read as markup."""
    return Text(printable(text), style)


class ClosesOnce:
    """A mixin for screens. A second Enter or click in a closing screen's queue would close the one beneath it."""

    def dismiss(self, result: Any = None) -> AwaitComplete:
        screen = cast("Screen[Any]", self)
        if screen not in screen.app.screen_stack[-1:]:
            return AwaitComplete.nothing()
        return Screen.dismiss(screen, result)


class Dialog(ClosesOnce, ModalScreen[Answer | None], Generic[Answer]):
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 70%; }
    Dialog > .frame {
        width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 0 1;
        border: round $primary; border-title-style: bold; background: $background;
    }
    Dialog Input { margin: 1 0; background: $surface; }
    Dialog .problem { color: $error; }
    Dialog Horizontal { height: auto; margin-top: 1; }
    Dialog Button { margin-right: 2; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)")]

    @staticmethod
    def frame(title: str, keys: str) -> Vertical:
        frame = Vertical(classes="frame")
        frame.border_title, frame.border_subtitle = plain(title), plain(keys)
        return frame


class ValuePrompt(Dialog[str]):
    def __init__(self, knob: Knob, text: str, can_sweep: bool) -> None:
        super().__init__()
        self._knob = knob
        self._text = text
        self._can_sweep = can_sweep

    def compose(self) -> ComposeResult:
        knob = self._knob
        about = knob.help
        if knob.choices:
            about += f" One of {', '.join(knob.choices)}."
        if self._can_sweep:
            about += " Several values, with commas, make a sweep."
        with self.frame(knob.name, "enter applies · esc cancels"):
            yield Static(plain(about))
            yield Input(printable(self._text), compact=True)
            yield Static(classes="problem")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            for value in split_values(event.value):
                self._knob.parse(value)
        except UsageError as error:
            self.query_one(".problem", Static).update(plain(str(error)))
        else:
            self.dismiss(event.value)


class TimePrompt(Dialog[float]):
    def __init__(self, moments: Moments, end: float) -> None:
        super().__init__()
        self._moments, self._end = moments, end

    def compose(self) -> ComposeResult:
        clock = self._moments.clock
        with self.frame("Go to", "enter goes · esc cancels"):
            yield Static(
                plain(f"The session has lasted {units.clock(self._end)}, from {clock(0)} to {clock(self._end)}.")
            )
            for form, meaning in FORMS.items():
                yield Static(plain(f"  {form:<22}", "bold") + plain(meaning))
            yield Input(compact=True)
            yield Static(classes="problem")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self.dismiss(self._moments.parse(event.value, self._end))
        except UsageError as error:
            self.query_one(".problem", Static).update(plain(sentence(str(error))))


class Confirmation(Dialog[bool]):
    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)"), Binding("n,q", "dismiss(False)")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        with self.frame("Please confirm", "y yes · n no"):
            yield Static(plain(self._question))
            with Horizontal():
                yield Button("Yes", id="yes", compact=True)
                yield Button("No", id="no", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")


class Explanation(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,q", "dismiss(None)")]

    def __init__(self, title: str, text: str) -> None:
        super().__init__()
        self._title, self._text = title, text

    def compose(self) -> ComposeResult:
        with self.frame(self._title, "enter closes"):
            yield Static(plain(self._text))
