"""What `dltui verify` says, as lines and as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dltui.analysis.verifying.speed import Gain, Pace
from dltui.analysis.verifying.verdict import Verdict
from dltui.model import units
from dltui.protocol.baselines import Examination
from dltui.protocol.events import FORMAT
from dltui.report.tables import Printer

_MOST_SHOWN = 8
_BUSY = 1.2
_STYLES = {"recorded": "bold", "identical": "bold green", "different": "bold red", "unclear": "bold yellow"}


@dataclass
class Outcome:
    result: str
    baseline: Path
    loader: str
    ranks: list[Examination]
    samples: int
    verdict: Verdict = field(default_factory=Verdict)
    before: Pace | None = None
    after: Pace | None = None
    loader_gain: Gain | None = None
    job_gain: Gain | None = None
    watched: Path | None = None
    """The session that gave the job's step."""
    without_job_gain: str = ""
    """Why there is none, and how to get it."""


def outcome_fields(outcome: Outcome) -> dict[str, Any]:
    loader, job = outcome.loader_gain, outcome.job_gain
    verdict = outcome.verdict
    return {
        "format": FORMAT,
        "session": str(outcome.baseline),
        "result": outcome.result,
        "loader": outcome.loader,
        "compared_samples": outcome.samples,
        "differences": [
            {"field": each.field, "is_of_the_loader": each.is_of_the_loader, "kind": each.kind, "how": each.how}
            for each in verdict.differences
        ],
        "doubts": verdict.doubts,
        "notes": verdict.notes,
        "loader_gain": loader and loader.value,
        "loader_interval": loader and loader.interval,
        "predicted_gain": job and job.value,
        "predicted_interval": job and job.interval,
        "predicted_from": outcome.watched and str(outcome.watched),
    }


def _coverage(outcome: Outcome) -> str:
    first = outcome.ranks[0]
    words, length = units.plural(outcome.samples, "sample"), first["samples_in_dataset"]
    # Two ranks may have read the same sample, so their sum is no share of the dataset.
    if len(outcome.ranks) == 1 and first["orders"] and length and outcome.samples <= length:
        words = f"{outcome.samples:,} of {units.plural(length, 'sample')}"
    elif not first["orders"] and not all(epoch["is_whole"] for epoch in first["epochs"]):
        words += " from the start of two epochs"
    if len(outcome.ranks) > 1:
        words += f" on {len(outcome.ranks)} ranks"
    if first["loop"]["changes_loader_at"]:
        return f"{words}, with the loader as it is in its first epoch"
    if first["orders"]:
        is_whole = all(order["is_whole"] for order in first["orders"])
        words += ", and the order of two epochs" if is_whole else ", and how two epochs' orders begin"
    return words


def _gain_words(gain: Gain) -> str:
    value, low, high = units.changes(*(1 + each for each in (gain.value, *gain.interval)))
    if not gain.is_clear:
        return f"no clear change ({low} to {high})"
    return f"{'faster' if gain.value > 0 else 'slower'}, {value} ({low} to {high})"


def _rate(pace: Pace, ranks: int) -> str:
    return units.number(pace.rate.value * ranks)


def _print_speed(out: Printer, outcome: Outcome) -> None:
    if not (outcome.loader_gain and outcome.before and outcome.after):
        out.line("Loader: not timed, as it had no batches left for that.")
        return
    rates = (_rate(pace, len(outcome.ranks)) for pace in (outcome.before, outcome.after))
    out.line(f"Loader: {_gain_words(outcome.loader_gain)}, from {' to '.join(rates)} samples/s.")
    if max(outcome.before.crowding, outcome.after.crowding) > _BUSY:
        before, after = (f"{1 - 1 / pace.crowding:.0%}" for pace in (outcome.before, outcome.after))
        out.line(
            f"The machine was busy: {before} of the time went on waiting for a core, and now {after}.", "dim", "  "
        )
    if outcome.job_gain and outcome.watched:
        out.line(f"Job:    {_gain_words(outcome.job_gain)}, predicted with the step of {outcome.watched.name}.")
    else:
        out.unbroken(f"Job:    {outcome.without_job_gain}", "dim")


def _print_reasons(out: Printer, verdict: Verdict) -> None:
    for each in verdict.differences[:_MOST_SHOWN]:
        words = each.detail if each.is_of_the_loader else each.how
        out.line(f"{each.subject}: {words}", indent="  ")
    if len(verdict.differences) > _MOST_SHOWN:
        out.line(f"and {len(verdict.differences) - _MOST_SHOWN} more, which --json lists", indent="  ")
    for doubt in verdict.doubts[:_MOST_SHOWN]:
        out.line(doubt, indent="  ")
    for note in verdict.notes:
        out.line(note, "dim", indent="  ")


def print_recording(out: Printer, outcome: Outcome, next_command: str) -> None:
    name = outcome.baseline.name
    if outcome.result == "unclear":
        out.line(
            f"Unclear: the baseline {name} was recorded, but nothing can be called identical to it.", _STYLES["unclear"]
        )
    else:
        out.line(f"Recorded the baseline {name}. Two runs gave the same data.", _STYLES["recorded"])
    _print_reasons(out, outcome.verdict)
    rate = f", {_rate(outcome.before, len(outcome.ranks))} samples/s" if outcome.before else ""
    out.line(f"Loader: {outcome.loader}{rate}.")
    out.line(f"Read:   {_coverage(outcome)}.")
    out.line("After your edit:")
    out.unbroken(f"  {next_command}", "bold")


def print_comparison(out: Printer, outcome: Outcome) -> None:
    headline = {"identical": "Identical in", "different": "Different. Compared", "unclear": "Unclear. Compared"}
    out.line(f"{headline[outcome.result]} {_coverage(outcome)}.", _STYLES[outcome.result])
    out.line(f"The loader is {outcome.loader}.", indent="  ")
    _print_reasons(out, outcome.verdict)
    _print_speed(out, outcome)
