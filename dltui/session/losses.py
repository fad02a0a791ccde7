"""What missing records do to the state: which trials they touch, and how much of each is unaccounted for."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dltui.session.gaps import Gap, add_gap
from dltui.session.state import Node, Trial

_MOST_LOST_TRIALS = 10_000
_NOTICES_OF_LOSS = {
    "dropped": re.compile(r"The engine fell behind, and (\d+) records were dropped\."),
    "disk_full": re.compile(r"([\d,]+) records were lost while the disk was full\."),
}


def _note_gap(node: Node, gap: Gap) -> list[Trial]:
    """Returns the trials that may have lost figures."""
    touched = [trial for trial in node.trials if gap.touches_figures and not trial.is_over]
    gap.trials = [trial.id for trial in touched]
    add_gap(node.gaps, gap)
    for trial in touched:
        trial.note_change()
        # The line that ended a wait may be among those lost. A wait that goes on is reported again.
        trial.waiting_since = trial.stepping_since = None
    return touched


def note_lost_lines(node: Node, cause: str, until: float, records: int | None, file: str = "") -> None:
    """Lines are missing between the last one that was read and the time `until`. Nothing tells what they held."""
    until = max(until, node.t)
    for trial in _note_gap(node, Gap("measurements", cause, node.t, until, records, file)):
        trial.lost_lines_until = until
        if trial.measuring_since is not None:
            # A line covers the time since the last of its type, and so reaches back before the gap.
            trial.current.doubtful_ns += (until - node.t + trial.report_s) * 1e9


def note_recorded_gap(node: Node, gap: Gap, since: float, until: float) -> None:
    for trial in _note_gap(node, gap):
        if trial.measuring_since is not None:
            # Each of a job's processes may tell of the same stretch.
            start = max(since, trial.measuring_since, trial.missing_until)
            trial.current.missing_ns += max(0.0, until - start) * 1e9
            trial.missing_until = max(trial.missing_until, until)


def _losses_told_by(notice: str) -> Iterator[tuple[str, int]]:
    """Earlier releases told of a gap only in words. This gives its cause and its number of records."""
    for cause, pattern in _NOTICES_OF_LOSS.items():
        if found := pattern.fullmatch(notice):
            yield cause, int(found[1].replace(",", ""))


def note_notice(node: Node, text: str, t: float) -> None:
    """A notice of an earlier release may stand for a gap."""
    for cause, records in _losses_told_by(text):
        note_lost_lines(node, cause, t, records)


def note_old_notices(node: Node) -> None:
    """For a state that an earlier release saved."""
    for line in node.log:
        if line.level != "output":
            for cause, records in _losses_told_by(line.text):
                under_way = [trial.id for trial in node.trials if trial.began <= line.t <= (trial.ended or line.t)]
                add_gap(node.gaps, Gap("measurements", cause, line.t, line.t, records, trials=under_way))


def settle_lost_calls(trial: Trial, since: float, is_warmup: bool) -> None:
    """Each report of calls begins where the last one ended, so the first after a gap shows how much is missing."""
    if trial.lost_lines_until is None:
        return
    trial.lost_lines_until = min(trial.lost_lines_until, since)  # `unsettled_s` is counted up to there.
    if not is_warmup:
        if trial.measuring_since is None:
            trial.status, trial.measuring_since = "measuring", trial.last_call or trial.began
        trial.current.missing_ns += trial.unsettled_s * 1e9
    trial.lost_lines_until = None


def add_lost_trials(node: Node, count: int) -> None:
    """Stand-ins for trials whose first line is lost, so that there are `count` and later lines find theirs."""
    if count <= len(node.trials):
        return
    gap = next((gap for gap in reversed(node.gaps) if gap.touches_figures), None)
    if gap is None or count > len(node.trials) + _MOST_LOST_TRIALS:
        raise IndexError(count)
    for number in range(len(node.trials) + 1, count + 1):
        trial = Trial(number, gap.start_s or 0, source="unknown", kind="unknown", loader=f"unknown {number}")
        trial.lost_its_start, trial.lost_lines_until = True, gap.end_s
        node.trials.append(trial)
        gap.trials.append(number)


def end_lost_trials(node: Node) -> None:
    """For a moment at which every trial must have ended. Those that have not, have lost their last line."""
    touched = {number for gap in node.gaps for number in gap.trials}
    for trial in node.trials:
        if trial.id in touched and not trial.is_over:
            trial.status = "stopped"
            trial.ended = trial.last_call or trial.began
            trial.lost_its_end = True
