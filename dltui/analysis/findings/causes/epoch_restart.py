"""The consumer waits for each epoch to start."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    time_chart,
)
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.own_words import is_described
from dltui.analysis.findings.persistence import edit_between_epochs, is_seen_unedited
from dltui.analysis.forecast import Change
from dltui.analysis.from_outside import restart_share
from dltui.analysis.measures import fraction
from dltui.frameworks.torch.spec import Torch
from dltui.model.units import duration, percent

_IF_UNEDITED = "if the loop never changes the dataset"
_MUCH_OF_A_START = 0.4


class _Starts(NamedTuple):
    """What starting the workers costs."""

    each_ns: float
    """The time to the first batch."""
    each_ending_ns: float
    share: float
    """The share of the consumer's time that is lost."""


def rule(facts: Evidence) -> Iterator[Claim]:
    if facts.trial.flow or is_described(facts):
        yield from _of_a_pipeline(facts)
        return
    starts = _timed_starts(facts) if facts.has(Figure.CALLS) else _seen_starts(facts)
    if starts is None:
        return
    evidence = f"Each epoch takes {duration(starts.each_ns)} to give its first batch"
    if not facts.has(Figure.PROBE):
        evidence = f"Workers are started again and again, and each time take {duration(starts.each_ns)} to give a batch"
    if starts.each_ending_ns > 0.1 * starts.each_ns:
        evidence += f", and {duration(starts.each_ending_ns)} to stop its workers"
    evidence += f"; that costs {percent(starts.share * facts.presence)} of the {facts.consumer}'s time."
    if edited := edit_between_epochs(facts.trial):
        evidence += f" The job changes `{edited}` between epochs, which workers that were kept would never see."
    advice, cure = _advice(facts, edited)
    line = facts.site("made") if facts.has(Figure.PROBE) else facts.site("iterated")
    if (init_ns := _init_ns(facts)) >= _MUCH_OF_A_START * starts.each_ns:
        evidence += f" Each new worker spends {duration(init_ns)} in worker_init_fn."
        advice += " Or do the work of worker_init_fn once, before the workers start."
        line = facts.site("starts") or line
    weight = facts.share_of_the_wait(starts.share)
    yield Claim("epoch start", evidence, advice, facts.gain_without_time(starts.share), weight, line, cure)


def _init_ns(facts: Evidence) -> float:
    count = facts.totals.count
    return fraction(count("worker.init_wall"), count("worker.inits"))


def _advice(facts: Evidence, edited: str | None) -> tuple[str, Change | None]:
    """Workers that are kept never see an edit of the dataset."""
    if facts.number("persistent"):
        return "Make epochs longer, with a sampler that repeats.", Change(one_epoch=True)
    if edited:
        return f"Make the workers start faster. To keep them, first put `{edited}` in shared memory.", None
    name = facts.trial.traits.get("arguments", Torch.arguments).get("persistent")
    if name is None:
        return f"Keep its workers between epochs, {_IF_UNEDITED}. Or make the epochs longer.", None
    advice, cure = f"Set {name}=True", Change(persistent=True)
    if not facts.has(Figure.PROBE):  # New workers look the same for a new epoch as for a new iterator.
        return f"{advice}, {_IF_UNEDITED}. Keep one iterator for each epoch.", cure
    if not is_seen_unedited(facts.trial):
        return f"{advice}, {_IF_UNEDITED}. Such workers would never see an edit.", cure
    if facts.is_live("persistent"):
        advice += "; `dltui set persistent=true` does it now"
    return f"{advice}. So far, the dataset has not changed between epochs.", cure


def _timed_starts(facts: Evidence) -> _Starts | None:
    totals, starts = facts.totals, facts.totals.epoch_starts
    ending_ns = totals.count("epoch.ending")
    starting = starts.ns + ending_ns
    keeping_up = facts.wait < 0.6 and starting > 0.7 * totals.wait_ns
    if not (starts.count and totals.wait_ns and facts.workers) or (facts.number("persistent") and not keeping_up):
        return None
    # If the workers keep up during an epoch, loading its first batch is also a cost of starting it. If they do not,
    # the consumer would have waited for that batch anyway.
    if not keeping_up:
        starting -= starts.count * facts.batch_s * 1e9
    lost_ns = max(facts.between_epochs_ns, starting) - totals.count("sampler.starts")
    of_the_wait = min(1.0, max(0.0, lost_ns) / totals.wait_ns)
    return _Starts(starts.ns / starts.count, ending_ns / starts.count, of_the_wait * facts.wait)


def _seen_starts(facts: Evidence) -> _Starts | None:
    """The starts that /proc shows. A single one may be the job's own."""
    count = facts.totals.count
    if count("seen.starts") < 2:
        return None
    each_ns, share = count("seen.starting") / count("seen.starts"), restart_share(facts.totals)
    # Workers that are busy all through an epoch would have kept the job waiting for its first batch anyway.
    if facts.wall and facts.worker_load >= 0.9:
        share *= max(0.0, 1 - facts.batch_s * 1e9 / max(each_ns, 1))
    return _Starts(each_ns, 0, share)


def _of_a_pipeline(facts: Evidence) -> Iterator[Claim]:
    if not (facts.totals.epoch_starts.count and facts.totals.wait_ns):
        return
    share = facts.between_epochs_ns / facts.totals.wait_ns
    each = duration(facts.between_epochs_ns / facts.totals.epoch_starts.count)
    evidence = (
        f"Ending one pipeline and starting the next takes {each} an epoch, {percent(share * facts.wait)} of the time."
    )
    advice, gain = (
        "Keep one running, with add_source(..., continuous=True).",
        facts.gain_without_time(share * facts.wait),
    )
    if is_described(facts):
        advice = "Keep one running: let the source repeat, and take each epoch's batches from the same iterator."
    yield Claim("epoch start", evidence, advice, gain, share, cure=Change(one_epoch=True))


CAUSE = Cause("epoch_restart", Harm.WAIT_IN_THE_CONSUMER, rule, needs=(Figure.WAIT,), chart=time_chart("epoch starts"))
