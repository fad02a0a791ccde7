"""The loading is mostly neither on a core nor waiting for one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dltui.analysis.activities import ANOTHER_LOADER
from dltui.analysis.findings.capacity import Shortage, more_workers, most_speed_up_from_cores, shortage
from dltui.analysis.findings.cause import Advice, Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    share_bars,
    work_chart,
)
from dltui.analysis.findings.cures import costliest, line_of, name_of, share_in_words
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.own_words import is_described
from dltui.analysis.storage import Storage, in_words, storage_trials
from dltui.model.units import number, percent, plural, seconds, size

_COLD_BYTES_PER_S = 1 << 18
_LESS_STORAGE = "Copy the data to a local disk, cache it, or read fewer and larger files."
_IF_STORAGE_KEEPS_UP = f"That helps if storage keeps up. If it does not: {_LESS_STORAGE[0].lower()}{_LESS_STORAGE[1:]}"
_LESS_DATA = "Read fewer bytes, as from smaller files, or copy the data to a faster disk."
_NO_WORKERS = "Adding workers will not help."
_HOW_TO_TELL = (
    "If the rate then rises, the limit is latency. If it does not, it is bandwidth: "
    "go back, and read fewer bytes or copy the data to a faster disk."
)


def rule(facts: Evidence) -> Iterator[Claim]:
    if (short := shortage(facts)).of != "storage":
        return
    part = costliest(facts, blocked=True, stage=short.stage)
    if part and part.activity is ANOTHER_LOADER and facts.job.other_loaders(facts.entry):
        return  # That loader is judged by itself, and a worker could not start workers of its own.
    where, line = short.stage or name_of(part), line_of(facts, part)
    evidence = f"Loading is off the CPU {percent(short.blocked_share)} of the time"
    if facts.has(Figure.CALLS):
        evidence += f", mostly in {where}."
    else:  # Stacks alone do not show which part is off the CPU.
        evidence += f", and {facts.waits_in_words}.{share_in_words(facts, part)}"
    if storage := facts.storage:
        evidence += f" {in_words(storage)}{_limit_in_words(storage)}"
    is_seen = storage is not None and storage.is_waited_for
    claim = Claim(where, evidence, "", facts.gain(None), 0, line, is_named_however_small=is_seen)
    if facts.lacks_bandwidth:
        yield replace(claim, advice=f"{_LESS_DATA} {_NO_WORKERS}", explains=("slow_call",))
    elif part and facts.model.is_storage_full:
        yield replace(claim, evidence=f"{evidence} {_why_it_is_full(facts)}", advice=f"{_LESS_STORAGE} {_NO_WORKERS}")
    else:
        # A thread that mostly sleeps gets a core when it wakes, so it needs no free ones.
        gain = facts.gain(None if is_described(facts) else most_speed_up_from_cores(facts))
        if facts.has(Figure.CALLS):
            evidence = f"{evidence} {_what_it_waits_for(facts)}".rstrip()
        more = _more_readers(facts, short)
        yield replace(claim, evidence=evidence, advice=more.words, gain=gain, cure=more.cure, setting=more.setting)


def _why_it_is_full(facts: Evidence) -> str:
    trials = storage_trials(facts.job, facts)
    if len({each.workers for each in trials}) < 2:
        return "Another rank's reads show that the storage is at its limit."
    fewest, *_, most = trials
    return (
        f"The storage is at its limit: a batch took {seconds(fewest.batch_s)} with "
        f"{plural(fewest.workers, 'worker')}, and {seconds(most.batch_s)} with {most.workers}."
    )


def _limit_in_words(storage: Storage) -> str:
    return f" The limit is {storage.limit}: {storage.evidence}." if storage.limit else ""


def _more_readers(facts: Evidence, short: Shortage) -> Advice:
    more = more_workers(facts, short)
    if not (facts.storage and facts.storage.is_waited_for):
        return more.followed_by(_IF_STORAGE_KEEPS_UP)
    if facts.storage.limit == "latency":
        return more.followed_by("Their reads then wait side by side. Fewer and larger reads would help too.")
    return more.followed_by(_HOW_TO_TELL)


def _what_it_waits_for(facts: Evidence) -> str:
    from_disk, epochs = facts.disk_bytes / facts.totals.seconds, facts.trial.totals().epochs.count
    blocks, third = facts.trial.blocks, len(facts.trial.blocks) // 3
    early, late = (
        sum(samples for samples, _ in part) / max(sum(ns for _, ns in part), 1)
        for part in (blocks[:third], blocks[-third or 1 :])
    )
    if from_disk >= _COLD_BYTES_PER_S and not epochs:
        return f"The page cache is cold: {size(from_disk)}/s comes from disk, and a second epoch may be faster."
    if third >= 3 and late > 2 * early:
        return f"The rate has risen {number(late / max(early, 1e-18))} times since the start, so this may pass."
    if from_disk >= _COLD_BYTES_PER_S:
        return f"Storage is steadily slow: {size(from_disk)}/s still comes from disk after {plural(epochs, 'epoch')}."
    if facts.storage and not facts.storage.is_waited_for:
        return "Those reads do not explain the wait, so look for a lock or a sleep."
    if facts.storage or "io" in facts.machine.withheld:
        return ""
    return "Next to nothing comes from a local disk, so it waits for a network, a lock or a sleep."


def chart(facts: Evidence, where: str) -> Chart | None:
    if not facts.wall:
        return work_chart(facts, where)
    blocked = facts.blocked / facts.working
    return share_bars("What the loading does", {"off the CPU": blocked, "computing": 1 - blocked}, ["off the CPU"])


CAUSE = Cause("io_wait", Harm.WAIT_FOR_CAPACITY, rule, needs=(Figure.WAIT,), chart=chart)
