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
_FIRST_REFIT_S, _LAST_REFIT_S = 1.5, 30
_WORTH_SUGGESTING = 0.05


class Outlook:
    def __init__(self) -> None:
        self._forecasts = Forecasts()
        self._fitted: tuple[object, ...] = ()
        self._fitted_at = -math.inf

    def forecasts(self, entry: Entry) -> Forecasts:
        """A model is kept for some seconds, and for longer as its trial gets older."""
        trial, t = entry.trial, entry.node.t
        age_s = t - (trial.measuring_since or t)
        lasts_s = min(_LAST_REFIT_S, max(_FIRST_REFIT_S, age_s / 2)) if age_s > _FIRST_REFIT_S else 0
        about = id(trial), trial.is_over
        if about != self._fitted or not 0 <= t - self._fitted_at <= lasts_s:
            self._forecasts, self._fitted, self._fitted_at = Forecasts(), about, t
        return self._forecasts

    def of_settings(
        self, job: Job, entry: Entry, declared: Sequence[Knob], pending: Mapping[str, Any]
    ) -> dict[str, dict[Any, Prediction]]:
        """For the value that is most worth trying, and for one that the user has just chosen."""
        facts, outlooks = Evidence(entry, job, self._forecasts), {}
        for knob in (each for each in declared if each.name in _PREDICTED and not facts.model.withheld):
            now = entry.trial.knobs.get(knob.name)
            if type(now) not in (int, float):
                continue
            values = [knob.stepped(now, 1), knob.stepped(now, -1), pending.get(knob.name, now)]  # type: ignore[arg-type]
            if knob.name != "step_ms" and facts.wall:
                bold = (
                    wanted_workers(facts)
                    if knob.name == "workers"
                    else TIMES_THE_PREFETCH * int(facts.number("prefetch"))
                )
                change = Change(workers=bold) if knob.name == "workers" else Change(prefetch=bold)
                values = [bold] * ((facts.model.predict(change).gain or 0) >= _WORTH_SUGGESTING) + values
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
