"""Two sessions' rates over time, on one scale."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from dltui.analysis.comparing.costs import IncidentCost
from dltui.model import units
from dltui.report.charts import Chart, Mark, axis_of, rate_charts
from dltui.report.timeline import timeline_of
from dltui.session.history import History
from dltui.session.reading import Session


class Charted(NamedTuple):
    session: Session
    incidents: list[IncidentCost]


def rates_over_time(
    sides: Mapping[str, Charted], by_tokens: bool, on_progress: Callable[[float], object]
) -> dict[str, Chart]:
    """A chart for each side that has readings. All cover the same length of time, so a shorter run looks shorter."""
    timelines = {}
    for label, side in sides.items():
        timeline = timeline_of(History(side.session, on_progress), side.session.gaps())
        if len(timeline.step):
            timelines[label] = timeline
    longest_s = max((float(each.edges[-1] - each.edges[0]) for each in timelines.values()), default=0)
    charts = {}
    for label, timeline in timelines.items():
        incidents = enumerate(sides[label].incidents, 1)
        marks = [Mark(each.start_s, each.end_s, number, each.what) for number, each in incidents]
        axis = axis_of(timeline, marks, until=float(timeline.edges[0]) + longest_s)
        has_ranks = len({entry.trial.rank for entry in sides[label].session.entries()}) > 1
        if found := rate_charts(timeline, axis, has_ranks):
            charts[label] = found[-1] if by_tokens else found[0]  # The samples come first, and the tokens last.
    top = max((chart.top for chart in charts.values()), default=0)
    return {label: replace(chart, top=top, top_words=units.number(top)) for label, chart in charts.items()}
