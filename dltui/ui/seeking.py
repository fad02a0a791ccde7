"""Moving through a session's time. A session that runs is looked back at in the same way as a replay."""

from __future__ import annotations

import math

from dltui.analysis.run import Incident
from dltui.report.whole_run import incident_words
from dltui.ui.shell import Shell

_INCIDENT_SHOWN_S = 4


class Seeking:
    def __init__(self, dashboard: Shell) -> None:
        self._dashboard = dashboard
        self._reader = dashboard.reader

    @property
    def _position(self) -> float:
        playhead = self._reader.playhead
        return playhead.t if playhead else self._reader.end

    def _go_to(self, t: float, charts_from: float | None = None) -> None:
        if self._dashboard.snapshot.mode:  # Until then, nothing has been read.
            self._dashboard.paused = False
            self._dashboard.message = None
            self._reader.go_to(t, charts_from)
            self._dashboard.redraw()

    def by_share(self, share: float) -> None:
        self._go_to(self._position + share * self._reader.end)

    def ask(self) -> None:
        from dltui.ui.dialogs.prompts import TimePrompt

        def answered(t: float | None) -> None:
            if t is not None:
                self._go_to(t)

        if self._dashboard.snapshot.mode:
            self._dashboard.push_screen(TimePrompt(self._dashboard.snapshot.run.moments, self._reader.end), answered)

    def _last_moment(self, incident: Incident) -> float:
        """There the charts show all of it, and the verdict is about it alone."""
        if incident is self._dashboard.snapshot.incident_now:
            return self._reader.end
        return min(incident.end_s, self._reader.end)

    def _in_order(self) -> list[Incident]:
        return sorted(self._dashboard.snapshot.incidents, key=lambda each: each.start_s)

    def to_incident(self, direction: int) -> None:
        """Goes to the next one if `direction` is 1, and back if it is -1. After the last one comes the first."""
        incidents = self._in_order()
        if direction < 0:
            incidents.reverse()
        if incidents:
            position = self._position
            ahead = (each for each in incidents if (self._last_moment(each) - position) * direction > 0)
            self._show(next(ahead, incidents[0]))
        elif self._dashboard.snapshot.mode == "run":
            self._dashboard.say(f"No incident has been found. {self._dashboard.snapshot.run.unsearched}", "muted")
        else:
            self._dashboard.say("Incidents are looked for only in a training job.", "muted")

    def to_incident_at(self, start_s: float) -> None:
        if incidents := self._in_order():
            self._show(min(incidents, key=lambda each: abs(each.start_s - start_s)))

    def _show(self, incident: Incident) -> None:
        incidents = self._in_order()
        if playhead := self._reader.playhead:
            playhead.playing = False
        is_now = incident is self._dashboard.snapshot.incident_now
        self._go_to(math.inf if is_now else incident.end_s, incident.start_s)
        words = incident_words(incident, self._dashboard.snapshot.run.moments.started)
        place = f"{incidents.index(incident) + 1} of {len(incidents)}"
        self._dashboard.say(f"Incident {place}. {words}", "warn", _INCIDENT_SHOWN_S)
