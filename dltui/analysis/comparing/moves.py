"""Two runs' accounts side by side, for the same amount of work: that which A did.

A run may end just before a checkpoint or just after it. So where the runs' lengths explain how often a pause came in
each, both are given the same number of them, and only their lengths are compared.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dltui.analysis.comparing.costs import INCIDENTS, ONCE, Costs, IncidentCost, LineShare, PartCost, taken_from
from dltui.analysis.intervals import Estimate, ratio

# A part is named if it moved by this share of all the time,
_OF_THE_TIME = 0.02
# or in a short run, where one hiccup of the machine weighs much, by a second or by this larger share,
_HICCUP_S = 1
_OF_A_SHORT_RUN = 0.1
# and by this share of itself. That is not asked for if the runs clearly differ, as something must have moved then.
_OF_ITSELF = 0.05
# A cold cache alone can add seconds to a job's imports.
_START_UP_SLACK_S = 4
_START_UP_SLACK = 0.5
# One pause is taken to differ from the next by at least this share, as a few may be alike by chance.
_SPREAD_OF_A_PAUSE = 0.05
# A run has several kinds of pause, and at the usual 95% one of them would often be named by chance.
_STRICTER = 1.5
# A line is named if it holds this share of its part's move, and chance in the stack samples cannot explain that.
_OF_THE_MOVE = 0.25
_STANDARD_ERRORS = 3
_LEAST_LOOKS = 8
# The tokens in a sample count as the same below the first difference, and chance explains none above the second.
_SAME_TOKENS = 0.01
_MOST_BY_CHANCE = 0.2
_ALL_OF_IT = 0.9  # An incident with this share of a pause's time is all of that pause.


@dataclass(frozen=True)
class PartMove:
    """One part of the account in both runs."""

    a: PartCost
    b: PartCost
    """These two are as measured. A part that a run did not have took no time."""
    a_s: float
    b_s: float
    """These two are for the same work."""
    is_evened: bool = False
    """Whether both runs were given the same number of it, in place of their own."""

    @property
    def lost_s(self) -> float:
        return self.b_s - self.a_s

    @property
    def larger(self) -> PartCost:
        return self.b if self.lost_s > 0 else self.a


@dataclass(frozen=True)
class LineMove:
    line: LineShare
    a_s: float
    b_s: float


def _same_line(one: PartCost | LineShare, other: PartCost | LineShare) -> bool:
    """An edit above a line changes its number, and leaves its text."""
    return one.code is not None and one.code == other.code


def _absent(part: PartCost) -> PartCost:
    """That part in a run that did not have it."""
    return PartCost(part.name, part.kind, 0, count=None if part.count is None else 0)


def _pairs(a: Costs, b: Costs) -> Iterator[tuple[PartCost, PartCost]]:
    """Parts are paired by their names, or else by the text of their lines, as a function may have been renamed."""
    keys_of_a = {(part.kind, part.name) for part in a.parts}
    unpaired = {(part.kind, part.name): part for part in b.parts}
    for part in a.parts:
        key = (part.kind, part.name)
        if key not in unpaired:
            renamed = (each for each, other in unpaired.items() if each not in keys_of_a and _same_line(part, other))
            key = next(renamed, key)
        yield part, unpaired.pop(key, _absent(part))
    for part in unpaired.values():
        yield _absent(part), part


def _only_pause(incident: IncidentCost, costs: Costs) -> str | None:
    """The name of the pause that it is all of, if there is one."""
    parts = (part for part in costs.parts if part.count and part.name in incident.lies_in)
    return next((part.name for part in parts if incident.lost_s >= _ALL_OF_IT * part.seconds), None)


def _with_incidents_apart(costs: Costs, other: Costs) -> Costs:
    """A pause that came too seldom to look regular is no incident if the other run has it too."""
    others = {part.name for part in other.parts}
    incidents = [each for each in costs.incidents if _only_pause(each, costs) not in others]
    parts, lost_s = costs.parts, 0.0
    for incident in incidents:
        seconds = math.inf if _only_pause(incident, costs) else incident.lost_s
        parts, taken_s = taken_from(parts, incident.lies_in, seconds)
        lost_s += taken_s
    parts = [part for part in (*parts, PartCost("incidents", INCIDENTS, lost_s)) if part.seconds]
    return replace(costs, parts=parts, incidents=incidents)


def _lengths_explain(shorter: PartCost, shorter_steps: float, longer: PartCost, longer_steps: float) -> bool:
    """Whether one cadence would give both counts. `shorter` is the part in the run with fewer steps."""
    if shorter.count is None or not longer.count or shorter.count > longer.count:
        return False
    if not shorter.count:
        if longer.first_step is None:
            return shorter_steps < longer_steps / (longer.count + 0.5)
        return shorter_steps < longer.first_step
    return abs(shorter.count - longer.count * shorter_steps / longer_steps) < 1


def _mean_s(part: PartCost, otherwise: PartCost) -> float:
    if part.count:
        return part.seconds / part.count
    return otherwise.seconds / (otherwise.count or 1)


def _pause_error_s(part: PartCost, seconds: float) -> float:
    return seconds * max(part.error or 0, _SPREAD_OF_A_PAUSE / math.sqrt(part.count or 1))


def tokens_differ_by_chance(a: Costs, b: Costs) -> bool:
    """Runs draw other samples, and only some of their batches are weighed. Then samples are the surer measure of work.

    A batch may hold samples of one length, and lengths spread about as widely as their mean.
    """
    a_length, b_length = (costs.work(by_tokens=True) / costs.samples for costs in (a, b))
    seen = abs(math.log(a_length / b_length))
    standard_error = math.sqrt(1 / max(a.steps, 1) + 1 / max(b.steps, 1))
    return _SAME_TOKENS < seen < min(2 * standard_error, _MOST_BY_CHANCE)


class Accounts:
    """Two runs' costs, paired part by part, with each run's incidents as a part of their own."""

    def __init__(self, a: Costs, b: Costs, by_tokens: bool) -> None:
        self.a, self.b = _with_incidents_apart(a, b), _with_incidents_apart(b, a)
        self.scale = a.work(by_tokens) / b.work(by_tokens)
        """What B's figures are multiplied by."""
        self._a_steady_error_s = (self.a.error or 0) * self.a.steady_s
        self._b_steady_error_s = (self.b.error or 0) * self.b.steady_s * self.scale
        moves = [self._move(*pair) for pair in _pairs(self.a, self.b)]
        self.moves = sorted(moves, key=lambda move: -max(move.a_s, move.b_s))

    def _differ_only_by_length(self, a: PartCost, b: PartCost) -> bool:
        if self.a.steps < self.b.steps:
            return _lengths_explain(a, self.a.steps, b, self.b.steps)
        if self.b.steps < self.a.steps:
            return _lengths_explain(b, self.b.steps, a, self.a.steps)
        return False

    def _move(self, a: PartCost, b: PartCost) -> PartMove:
        if a.kind in ONCE:
            return PartMove(a, b, a.seconds, b.seconds)
        measured = PartMove(a, b, a.seconds, b.seconds * self.scale)
        if not self._differ_only_by_length(a, b):
            return measured
        per_step = ((a.count or 0) + (b.count or 0)) / (self.a.steps + self.b.steps)
        a_s = _mean_s(a, b) * per_step * self.a.steps
        b_s = _mean_s(b, a) * per_step * self.b.steps * self.scale
        return PartMove(a, b, a_s, b_s, is_evened=True)

    def _gain(self, a_s: float, a_error_s: float, b_s: float, b_error_s: float) -> Estimate:
        """B's rate over A's, from the times of the same work and their standard errors."""
        if self.a.error is None or self.b.error is None:
            return Estimate(a_s / b_s)
        before = Estimate(1 / a_s, a_error_s / a_s, self.a.degrees, self.a.stolen)
        return ratio(before, Estimate(1 / b_s, b_error_s / b_s, self.b.degrees, self.b.stolen))

    def gain(self, *, with_incidents: bool = True) -> Estimate:
        """B's rate over A's, for the time in the loop."""
        left_out = ONCE if with_incidents else (*ONCE, INCIDENTS)
        moves = [move for move in self.moves if move.a.kind not in left_out]
        pauses = [move for move in moves if move.larger.count]
        a_error_s = math.hypot(self._a_steady_error_s, *(_pause_error_s(move.a, move.a_s) for move in pauses))
        b_error_s = math.hypot(self._b_steady_error_s, *(_pause_error_s(move.b, move.b_s) for move in pauses))
        return self._gain(sum(move.a_s for move in moves), a_error_s, sum(move.b_s for move in moves), b_error_s)

    def _is_beyond_noise(self, move: PartMove) -> bool:
        """All of the steady steps' noise may lie in any one of their parts, so each is judged against all of it."""
        if move.larger.count:
            if not (move.a_s and move.b_s):
                return True
            a_error_s = _STRICTER * _pause_error_s(move.a, move.a_s)
            b_error_s = _STRICTER * _pause_error_s(move.b, move.b_s)
            return self._gain(move.a_s, a_error_s, move.b_s, b_error_s).verdict != "unclear"
        steady_s = max(self.a.steady_s, move.a_s, 1e-9)
        with_the_move_s = max(steady_s + move.lost_s, 1e-9)
        gain = self._gain(steady_s, self._a_steady_error_s, with_the_move_s, self._b_steady_error_s)
        return gain.verdict != "unclear"

    def _have_other_incidents(self, move: PartMove, worth_naming_s: float) -> bool:
        """Whether one run lost time at a line where the other lost none, or lost far more."""
        for own, other in ((self.a, self.b), (self.b, self.a)):
            known = {each.code for each in other.incidents}
            if any(each.lost_s >= worth_naming_s and each.code not in known for each in own.incidents):
                return True
        # Where both runs have them, those of the luckier one show how much they add by chance.
        luckier = self.a if move.lost_s > 0 else self.b
        by_chance_s = math.hypot(*(each.lost_s for each in luckier.incidents))
        return abs(move.lost_s) > max(worth_naming_s, 2 * by_chance_s)

    def has_moved(self, move: PartMove) -> bool:
        moved_s, least_s = abs(move.lost_s), min(move.a_s, move.b_s)
        loop_s = min(self.a.loop_s, self.b.loop_s * self.scale)
        worth_naming_s = max(_OF_THE_TIME * loop_s, min(_HICCUP_S, _OF_A_SHORT_RUN * loop_s))
        if move.a.kind == INCIDENTS:
            return self._have_other_incidents(move, worth_naming_s)
        if moved_s < worth_naming_s:
            return False
        if move.a.kind in ONCE:
            return moved_s > _START_UP_SLACK_S + _START_UP_SLACK * least_s
        if moved_s < _OF_ITSELF * least_s and self.gain(with_incidents=False).verdict == "unclear":
            return False
        return self._is_beyond_noise(move)


def _counterpart(line: LineShare, others: list[LineShare]) -> LineShare:
    alike = [each for each in others if _same_line(line, each)]
    if not alike:  # The line itself may have been edited.
        alike = [each for each in others if each.line == line.line]
    return max(alike, key=lambda each: (each.line == line.line, each.share), default=replace(line, share=0))


def moved_lines(move: PartMove) -> list[LineMove]:
    """The lines that hold much of a part's move, the largest first."""
    if min(move.a.looks, move.b.looks) < _LEAST_LOOKS:
        return []
    found = []
    for line in move.larger.lines:
        a_share, b_share = (_counterpart(line, part.lines).share for part in (move.a, move.b))
        a_s, b_s = a_share * move.a_s, b_share * move.b_s
        variance = a_s * (move.a_s - a_s) / move.a.looks + b_s * (move.b_s - b_s) / move.b.looks
        is_clear = abs(b_s - a_s) > _STANDARD_ERRORS * math.sqrt(max(variance, 0))
        if is_clear and (b_s - a_s) / move.lost_s >= _OF_THE_MOVE:
            found.append(LineMove(line, a_s, b_s))
    return sorted(found, key=lambda each: -abs(each.b_s - each.a_s))
