"""The consumer waits for each epoch to start."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.model.units import duration, percent


def rule(facts: Evidence) -> Iterator[Claim]:
    if facts.totals.epoch_starts.count and facts.totals.wait_ns:
        yield from _of_a_pipeline(facts) if facts.trial.flow else _of_workers(facts)


def _of_workers(facts: Evidence) -> Iterator[Claim]:
    totals, starts, persistent = facts.totals, facts.totals.epoch_starts, bool(facts.number("persistent"))
    starting = starts.ns + totals.count("epoch.ending")
    keeping_up = facts.wait < 0.6 and starting > 0.7 * totals.wait_ns
    if not facts.workers or (persistent and not keeping_up):
        return
    # If the workers keep up during an epoch, loading its first batch is also a cost of starting it. If they do not,
    # the consumer would have waited for that batch anyway.
    first_batches = 0 if keeping_up else starts.count * facts.batch_s * 1e9
    lost_ns = max(facts.between_epochs_ns, starting - first_batches) - totals.count("sampler.starts")
    share = min(1.0, max(0.0, lost_ns) / totals.wait_ns)
    ending_ns = totals.count("epoch.ending")
    ending = f", and {duration(ending_ns / starts.count)} to stop its workers" * (ending_ns > 0.1 * starts.ns)
    evidence = (
        f"Each epoch takes {duration(starts.ns / starts.count)} to give its first batch{ending}; that costs "
        f"{percent(share * facts.wait * facts.presence)} of the {'job' if facts.is_job else 'consumer'}'s time."
    )
    advice = "Make epochs longer, with a sampler that repeats." if persistent else "Set persistent_workers=True."
    if not persistent and facts.is_live("persistent"):
        advice = "Set persistent_workers=True; `dltui set persistent=true` does it now."
    cure = (Change(one_epoch=True) if persistent else Change(persistent=True),)
    yield Claim(
        "epoch start", evidence, advice, facts.gain_without(share * facts.wait), share, facts.site("made"), cure
    )


def _of_a_pipeline(facts: Evidence) -> Iterator[Claim]:
    share = facts.between_epochs_ns / facts.totals.wait_ns
    each = duration(facts.between_epochs_ns / facts.totals.epoch_starts.count)
    evidence = (
        f"Ending one pipeline and starting the next takes {each} an epoch, {percent(share * facts.wait)} of the time."
    )
    advice, gain = "Keep one running, with add_source(..., continuous=True).", facts.gain_without(share * facts.wait)
    yield Claim("epoch start", evidence, advice, gain, share, cure=(Change(one_epoch=True),))


SAMPLE = '''\
"""Workers start afresh for every short epoch."""

import time

from torch.utils.data import DataLoader


def connect(worker):
    time.sleep(0.5)  # opening a database


def loader(step_ms=30.0):
    """Cure: persistent=true."""
    return DataLoader(range(320), batch_size=16, num_workers=2, worker_init_fn=connect)
'''

CAUSE = Cause("epoch_restart", Harm.WAIT_IN_THE_CONSUMER, rule, SAMPLE)
