"""The workers of a stream give the same samples. Those of a dataset with indices are each told what to load."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from itertools import islice, pairwise

from dltui.analysis.checking.duplicate_samples import LEAST_SHARED, across_workers
from dltui.analysis.checking.problem import WARNING, Outcome
from dltui.analysis.checking.shares import Stream
from dltui.model.units import plural
from dltui.trial.checking.case import Case
from dltui.trial.checking.limits import OutOfTime, interrupted_after
from dltui.trial.checking.summaries import FieldSummary, checksum_of_all, identity_of
from dltui.trial.checking.survey import SurveyRow

_FIRST = 64
_LEAST_SURPRISES = 12
_MOST_FIELDS = 16
_MOST_COUNTED = 200_000
_COUNTING_S = 3.0


def _is_irregular(column: list[FieldSummary]) -> bool:
    """Counters and labels that go round are alike in sound shards too: there each value tells the next."""
    if all(each.is_telling for each in column):
        return len({each.checksum for each in column}) >= max(LEAST_SHARED, len(column) // 2)
    if not all(each.is_scalar for each in column):
        return False
    steps = [after.low - before.low for before, after in pairwise(column)]
    turns = sum(before * after < 0 for before, after in pairwise(steps))
    values = [each.low for each in column]
    goes_round = any(values[period:] == values[:-period] for period in range(1, len(values) // 2 + 1))
    return turns >= _LEAST_SURPRISES and len(set(steps)) > 2 and not goes_round


def stream_of(rows: list[SurveyRow]) -> Stream:
    fields = {}
    for name in list(rows[0].fields)[:_MOST_FIELDS] if rows else ():
        column = [row.fields[name] for row in rows[:_FIRST] if name in row.fields]
        if _is_irregular(column):
            fields[name] = [each.checksum for each in column]
    # Samples of a few numbers, such as a user and an item, count if they hardly ever repeat.
    whole = [checksum_of_all(row.fields) for row in rows]
    if len(set(whole)) == len(whole) and not any(identity_of(row.fields) for row in rows):
        return Stream(list(whole), fields)
    return Stream([identity_of(row.fields) for row in rows], fields)


def _ends_by_itself(case: Case) -> bool:
    """Whether the stream ends when it is read here. With other ranks it is not tried, as they might wait."""
    if case.held.world_size > 1:
        return False
    with contextlib.suppress(Exception, OutOfTime), interrupted_after(_COUNTING_S):
        return 0 < sum(1 for _ in islice(case.loader.dataset, _MOST_COUNTED)) < _MOST_COUNTED
    return False


def check(case: Case) -> Outcome:
    loader, survey = case.loader, case.survey
    if loader.workers is not None and loader.workers < 2:
        return Outcome("it loads in one process")
    if loader.can_be_indexed:
        return Outcome("one sampler tells each worker what to load")
    rows: dict[int, list[SurveyRow]] = defaultdict(list)
    for row in survey.rows[: survey.delivered]:
        if row.worker is not None:
            rows[row.worker].append(row)
    if not rows:
        return Outcome.unchecked("the loader does not tell which worker loaded a batch")
    streams = {worker: stream_of(each) for worker, each in rows.items()}
    problems = across_workers(streams, survey.has_ended, loader.worker_id_words)
    if any(each.severity == WARNING for each in problems) and _ends_by_itself(case):
        problems = across_workers(streams, True, loader.worker_id_words)
    placed = [problem._replace(place=loader.loads_at) for problem in problems]
    return Outcome(f"{case.samples_read} of {plural(len(rows), 'worker')}", placed)
