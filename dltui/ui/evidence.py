"""The charts that the Findings tab shows. Each cause declares its own; those that are plain facts have none."""

from __future__ import annotations

from dltui.analysis.findings import Finding
from dltui.analysis.findings.causes import all_causes
from dltui.analysis.findings.charts import Chart, cores_chart, time_chart, work_chart
from dltui.analysis.findings.evidence import Evidence

__all__ = ["Chart", "background_of", "chart_of"]


def background_of(facts: Evidence) -> tuple[Chart, ...]:
    """What is worth a look whatever the cause."""
    charts = (make(facts, "") for make in (time_chart(), work_chart, cores_chart))
    return tuple(chart for chart in charts if chart)


def chart_of(facts: Evidence, finding: Finding) -> Chart | None:
    """The chart of a finding, from the facts of the loader that it is about."""
    for cause in all_causes():
        if cause.name == finding.cause and cause.chart:
            return cause.chart(facts, finding.where)
    return None
