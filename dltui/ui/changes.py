"""Changes of settings on their way from the keys to the engine."""

from __future__ import annotations

from typing import Any

from textual.timer import Timer

from dltui.analysis.job_tuning import differences, settings_in
from dltui.model.errors import UsageError
from dltui.model.knobs import Knob, show_value, split_values
from dltui.model.secrets import HIDDEN
from dltui.protocol.commands import Set
from dltui.protocol.events import Value
from dltui.report.predictions import prediction_lines
from dltui.ui.shell import Shell
from dltui.ui.snapshot import TrialRow
from dltui.ui.watch import StartAgain, Watch

_QUIET_S = 0.35
_SHOWN_S = 1.0


class Changes:
    """Quick key presses gather here, and leave as one change."""

    def __init__(self, dashboard: Shell) -> None:
        self._dashboard = dashboard
        self._unsent: dict[str, Value] = {}
        self._sent: dict[str, Value] = {}
        self._timer: Timer | None = None
        self._offered = 0

    def __contains__(self, name: str) -> bool:
        return name in self._unsent or (name in self._sent and self._sent[name] != self._in_force(name))

    def _in_force(self, name: str) -> Any:
        focus = self._dashboard.snapshot.focus
        return focus.row.knobs.get(name) if focus else None

    def value_of(self, knob: Knob) -> Any:
        value = self._unsent.get(knob.name, self._sent.get(knob.name, self._in_force(knob.name)))
        return knob.default if value is None else value

    def possible(self) -> bool:
        snapshot = self._dashboard.snapshot
        if not snapshot.running and snapshot.mode == "run":
            self._dashboard.say("This session has ended.", "warn")
        elif not snapshot.running:
            self._dashboard.say("This session has ended. Enter on a row of tab 4 starts again from it.", "warn")
        elif snapshot.replay_end is not None:
            self._dashboard.say("The screen shows the past. Press esc to go back to now first.", "warn")
        elif snapshot.mode not in ("live", "run"):
            self._dashboard.say(f"A {snapshot.mode} session can be watched, but not changed.", "warn")
        return snapshot.can_change

    def step(self, knob: Knob, direction: int) -> None:
        if not self.possible():
            return
        value = self.value_of(knob)
        if type(value) is not type(knob.default):
            value = knob.default
        self._unsent[knob.name] = knob.stepped(value, direction)
        if self._timer:
            self._timer.stop()
        self._timer = self._dashboard.set_timer(_QUIET_S, self._send_gathered)
        self._dashboard.reader.choices.pending = dict(self._unsent)
        self._dashboard.reader.wake()
        self._dashboard.redraw()

    def _send_gathered(self) -> None:
        unsent, self._unsent = self._unsent, {}
        changed = {name: value for name, value in unsent.items() if value != self._sent.get(name, self._in_force(name))}
        if changed:
            self.send({name: [value] for name, value in changed.items()})
        self._dashboard.redraw()

    def ask(self, knob: Knob, sweep: bool = False) -> None:
        from dltui.ui.dialogs.prompts import ValuePrompt

        def answered(text: str | None) -> None:
            if text is not None:
                self.send({knob.name: [knob.parse(value) for value in split_values(text)]})

        can_sweep = self._dashboard.snapshot.mode != "run"
        if sweep and not can_sweep:
            self._dashboard.say("A training job cannot be swept.", "warn")
        elif self.possible():
            value = self.value_of(knob)
            offered = [value]
            if sweep:
                offered = [knob.stepped(value, -1), value, knob.stepped(value, 1)]
            text = ",".join(dict.fromkeys(show_value(each).replace(",", "\\,") for each in offered))
            self._dashboard.push_screen(ValuePrompt(knob, text, can_sweep), answered)

    def pick_dataset(self) -> None:
        from dltui.ui.dialogs.picker import Picker

        def picked(source: str | Watch | None) -> None:
            if isinstance(source, Watch):
                self._dashboard.exit(source)
            elif source:
                self.send({}, source=source)

        if self._dashboard.snapshot.mode == "run":
            self._dashboard.say("A training job's dataset cannot be changed.", "warn")
        elif self.possible():
            self._dashboard.push_screen(Picker(), picked)

    def offer_download(self) -> None:
        snapshot = self._dashboard.snapshot
        if not (snapshot.focus and snapshot.running) or snapshot.replay_end is not None:
            return
        row = snapshot.focus.row
        if row.download and row.number > self._offered:
            self._offered = row.number
            question = f"{row.download}. Download it? If not, set mode to streaming."
            self._dashboard.confirm(question, lambda: self.send({"download": [True]}))

    def restore(self, row: TrialRow) -> None:
        dashboard, snapshot = self._dashboard, self._dashboard.snapshot
        if snapshot.running and snapshot.replay_end is not None:
            self.possible()
        elif snapshot.mode == "run" and snapshot.running:
            self._restore_in_job(row)
        elif snapshot.mode == "run":
            dashboard.say("A training command is started again from the shell.", "warn")
        elif snapshot.mode == "live" and snapshot.running:
            self.send({name: [value] for name, value in row.given.items()}, source=row.portable, exactly=True)
        else:
            # The source may be code, and the session may be somebody else's.
            again = StartAgain(row.portable, {name: value for name, value in row.given.items() if value != HIDDEN})
            question = f"Start a new session that loads {row.portable} with the settings of trial {row.number}?"
            dashboard.confirm(question, lambda: dashboard.exit(again))

    def _restore_in_job(self, row: TrialRow) -> None:
        now = next(each for each in reversed(self._dashboard.snapshot.trials) if each.loader_key == row.loader_key)
        if not row.is_probed:
            self._dashboard.say("That trial was seen from outside, so its settings are not all known.", "warn")
        elif changes := differences(settings_in(now.knobs), settings_in(row.knobs)):
            self.send({name: [value] for name, value in changes.items()}, loader=row.loader)
        else:
            self._dashboard.say("The loader has those settings already.")

    def send(
        self,
        settings: dict[str, list[Any]],
        source: str | None = None,
        loader: str | None = None,
        exactly: bool = False,
    ) -> None:
        focus = self._dashboard.snapshot.focus
        if focus and not loader:
            loader = focus.row.loader
        self._send({"type": "set", "settings": settings, "source": source, "loader": loader, "exactly": exactly})

    def _outlook(self, settings: dict[str, Any]) -> str:
        """What the change is predicted to give, if it is of one setting and that is known."""
        focus = self._dashboard.snapshot.focus
        if focus is None or len(settings) != 1:
            return ""
        [(name, value)] = settings.items()
        if prediction := focus.outlooks.get(name, {}).get(value):
            return prediction_lines(prediction)[0]
        return ""

    def _send(self, command: Set) -> None:
        dashboard = self._dashboard
        single = {name: values[0] for name, values in command["settings"].items() if len(values) == 1}
        self._sent |= single

        def forget() -> None:
            self._sent = {name: value for name, value in self._sent.items() if single.get(name) != value}
            dashboard.redraw()

        def answered(text: str) -> None:
            dashboard.set_timer(_SHOWN_S, forget)
            if dashboard.snapshot.mode == "run":
                dashboard.say(text)

        def refused(error: UsageError) -> None:
            forget()
            if error.code == "needs_consent":
                agreed: Set = {**command, "consent": True, "promise": error.promise}
                dashboard.confirm(f"{error} {self._outlook(single)}".strip(), lambda: self._send(agreed))
            elif error.code == "cannot_change":
                dashboard.explain("Not changed", str(error))
            elif error.code != "superseded":
                dashboard.say(f"Not changed: {error}", "bad")

        if dashboard.snapshot.mode == "run":
            dashboard.send_to_job(command, answered, refused)
        else:
            dashboard.in_background(lambda: dashboard.reader.send(command), answered, refused)
