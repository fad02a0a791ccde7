"""The dashboard's questions to the model. They are asked on the reading thread, and never on the one that draws."""

from __future__ import annotations

import contextlib
import math
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from dltui.analysis.findings.capacity import wanted_workers
from dltui.analysis.findings.causes.short_prefetch import TIMES_THE_PREFETCH
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change, Forecasts, Prediction, parse_changes
from dltui.analysis.job import Job
from dltui.model.errors import UsageError
from dltui.model.knobs import Knob
from dltui.report.predictions import prediction_lines
from dltui.session.reading import Entry

_PREDICTED = ("workers", "prefetch", "step_ms")
_FIRST_REFIT_S = 1.5
_LAST_REFIT_S = 30
_WORTH_SUGGESTING = 0.05


def _suggestion(setting: str, facts: Evidence) -> int | None:
    """The value that a finding would advise, if it is predicted to gain enough."""
    if setting == "step_ms" or not facts.wall:
        return None
    if setting == "workers":
        value = wanted_workers(facts)
        change = Change(workers=value)
    else:
        value = TIMES_THE_PREFETCH * int(facts.number("prefetch"))
        change = Change(prefetch=value)
    if (facts.model.predict(change).gain or 0) < _WORTH_SUGGESTING:
        return None
    return value


class Outlook:
    def __init__(self) -> None:
        self._forecasts = Forecasts()
        self._fitted: tuple[object, ...] = ()
        self._fitted_at = -math.inf

    def forecasts(self, entry: Entry) -> Forecasts:
        """A model is kept for some seconds, and for longer as its trial gets older, but never into another phase."""
        trial, t = entry.trial, entry.node.t
        age_s = t - (trial.measuring_since or t)
        lasts_s = 0.0
        if age_s > _FIRST_REFIT_S:
            lasts_s = min(_LAST_REFIT_S, max(_FIRST_REFIT_S, age_s / 2))
        about = id(trial), trial.is_over, trial.course.pace.usual.since
        if about != self._fitted or not 0 <= t - self._fitted_at <= lasts_s:
            self._forecasts = Forecasts()
            self._fitted, self._fitted_at = about, t
        return self._forecasts

    def of_settings(
        self, job: Job, entry: Entry, declared: Sequence[Knob], pending: Mapping[str, Any]
    ) -> dict[str, dict[Any, Prediction]]:
        """Predicts by setting the value most worth trying, the next steps, and one just chosen."""
        facts, outlooks = Evidence(entry, job, self._forecasts), {}
        for knob in declared:
            if knob.name not in _PREDICTED or facts.model.withheld:
                continue
            now = entry.trial.knobs.get(knob.name)
            if type(now) not in (int, float):
                continue
            values = [knob.stepped(now, 1), knob.stepped(now, -1), pending.get(knob.name, now)]  # type: ignore[arg-type]
            if (suggested := _suggestion(knob.name, facts)) is not None:
                values.insert(0, suggested)
            with contextlib.suppress(UsageError):
                asked = {each: parse_changes([f"{knob.name}={each}"]) for each in values if each != now}
                outlooks[knob.name] = {value: facts.model.predict(change) for value, change in asked.items()}
        return outlooks


def what_if(job: Job, entry: Entry, text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError:
        raise UsageError("a quotation mark is not closed") from None
    if not words:
        raise UsageError("say what would change, such as workers=8")
    return prediction_lines(Forecasts().model(job, entry).predict(parse_changes(words)))
