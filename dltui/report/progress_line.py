"""The line that `dltui run --progress` writes into a batch log."""

from __future__ import annotations

from dltui.analysis.run import Run
from dltui.analysis.waiting import longest_waiting
from dltui.model import units
from dltui.model.text import printable
from dltui.report.whole_run import RunVerdict, verdict_of
from dltui.session.reading import Session

_CLEARLY_OTHER = 0.05


def _counts(verdict: RunVerdict) -> list[str]:
    account, words = verdict.account, []
    if account and account.batches:
        words.append(units.plural(account.batches, "step"))
    if account and account.samples_per_s:
        words.append(f"{units.number(account.samples_per_s)} samples/s")
    if verdict.ranks > 1:
        words.append(f"{verdict.ranks} ranks")
    return words


def _lately(run: Run, verdict: RunVerdict) -> str:
    """The verdict is on the whole run, in which a late change hardly shows."""
    main = run.live.main_loader()
    if not main.trial.past.span_ns:
        return ""
    whole, recent = verdict.answer.lost, longest_waiting(run.live, main)
    if whole is None or recent is None or abs(recent.lost - whole) < _CLEARLY_OTHER:
        return ""
    return f" Lately it waits {units.percent(recent.lost)} of the time."


def progress_line(session: Session, elapsed_s: float) -> str:
    run, clock = Run(session.entries()), units.clock(elapsed_s)
    verdict = verdict_of(run)
    if verdict is None:
        return f"{clock}. No loader has been seen yet."
    return printable(f"{', '.join([clock, *_counts(verdict)])}. {verdict.answer}{_lately(run, verdict)}")
