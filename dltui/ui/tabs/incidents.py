"""A job's incidents, as the tabs list them. A click on one goes to it."""

from __future__ import annotations

from collections.abc import Sequence

from dltui.analysis.run import Incident
from dltui.model import units
from dltui.ui.drawing.lines import Line, Span, box, clickable, safe, wrapped
from dltui.ui.moments import DAY_S
from dltui.ui.snapshot import Snapshot

_INDENT = "   "


def _going_to(incident: Incident, line: Line) -> Line:
    return clickable(line, f"app.show_incident({incident.start_s})")


def _what(incident: Incident) -> str:
    what = incident.what[:1].upper() + incident.what[1:]
    if incident.rank is not None:
        return f"{what} (rank {incident.rank})"
    return what


def _when(snapshot: Snapshot, incident: Incident) -> str:
    form = "%H:%M:%S"
    if (snapshot.replay_end or snapshot.t) > DAY_S:
        form = "%b %d %H:%M:%S"
    start = snapshot.run.moments.clock(incident.start_s, form)
    if incident is snapshot.incident_now:
        return f"{start} until now"
    return f"{start} to {snapshot.run.moments.clock(incident.end_s, form)}"


def _lost(incident: Incident) -> Span:
    return Span(f"▲ {units.seconds(incident.lost_s)} lost", "bad bold")


def in_brief(snapshot: Snapshot) -> list[Line]:
    """Ways to tell of them in part of a line, the longest first."""
    incidents = snapshot.incidents
    if not incidents:
        return []
    if now := snapshot.incident_now:
        mark = Span("▲ now", "bad bold")
        ways = [[mark, safe(f": {now.what}", "bad")], [mark, Span(f": {units.seconds(now.lost_s)} lost", "bad")]]
        return [_going_to(now, way) for way in ways]
    lost = Span(f"▲ {units.seconds(sum(each.lost_s for each in incidents))} lost", "bad bold")
    ways = [[lost, Span(f" in {units.plural(len(incidents), 'incident')}")], [lost]]
    if len(incidents) == 1:
        ways.insert(0, [lost, safe(f": {incidents[0].what}")])
    return [_going_to(incidents[0], way) for way in ways]


def in_full(snapshot: Snapshot, incidents: Sequence[Incident], width: int) -> list[Line]:
    lines = []
    for incident in incidents:
        times = f"{units.clock(incident.start_s)} to {units.clock(incident.end_s)} into the session"
        own = [[_lost(incident), Span(f"  {_when(snapshot, incident)}"), Span(f"  {times}", "muted")]]
        own += wrapped(f"{_what(incident)}.", width, indent=_INDENT)
        if incident.line:
            own.append([safe(f"{_INDENT}{incident.line}  {incident.code or ''}", "text bold")])
        lines += [_going_to(incident, line) for line in own]
    return lines


def panel(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    """One that is under way comes first. Each has two rows if there is room for that."""
    room = height - 2
    incidents = sorted(snapshot.incidents, key=lambda each: each is not snapshot.incident_now)
    body = []
    for incident in incidents[:room]:
        when, line = Span(f"  {_when(snapshot, incident)}", "muted"), safe(f"  {incident.line or ''}", "cpu")
        what = safe(f"  {_what(incident)}")
        if 2 * len(incidents) <= room:
            own = [[_lost(incident), when, line], [what]]
        else:
            own = [[_lost(incident), what, line, when]]
        body += [_going_to(incident, each) for each in own]
    note = f"{len(incidents):,} in all, in tab 5" if len(incidents) > room else ""
    return box("Incidents", body, width, height, note)
