"""The workers are fast enough on average, but too few batches are loaded ahead to even out the slow ones."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.stages import HARDLY_WAITS
from dltui.model.units import duration, percent

_KEPT_BUSY = 0.9
TIMES_THE_PREFETCH = 4
_WORTH_IT = 0.06


def rule(facts: Evidence) -> Iterator[Claim]:
    times, prefetch = facts.totals.batch_times, int(facts.number("prefetch", "prefetch_factor"))
    if not (
        facts.workers
        and prefetch
        and times.count
        and facts.worker_load < _KEPT_BUSY
        and facts.loss.lost >= HARDLY_WAITS
    ):
        return
    change = Change(prefetch=TIMES_THE_PREFETCH * prefetch)
    if (facts.model.predict(change).gain or 0) >= max(_WORTH_IT, 0.4 * (facts.gain(None) or 0) * (1 - facts.loss.lost)):
        usual, slow = times.quantiles(0.5, 0.99)
        slow = slow if slow > 2 * usual else times.high  # the slow ones are rarer than one in a hundred
        evidence = (
            f"The workers are busy only {percent(facts.worker_load)} of the time, yet {facts.waits_in_words}: a batch "
            f"takes {duration(usual)} as a rule, and {duration(slow)} now and then."
        )
        advice, gain = facts.how_to_set("prefetch", TIMES_THE_PREFETCH * prefetch), facts.gain(None)
        yield Claim(
            "prefetch", evidence, advice, gain, 1 if facts.worker_load < 0.7 else -2, facts.site("made"), (change,)
        )


SAMPLE = '''\
"""A stream pauses to fetch each shard, and little is loaded ahead."""

import itertools
import time

from torch.utils.data import DataLoader, IterableDataset


class Shards(IterableDataset):
    def __iter__(self):
        for row in itertools.count():
            if row % 80 == 0:
                time.sleep(0.15)  # fetching the next shard
            yield row


def loader(step_ms=20.0):
    """Cure: prefetch=8."""
    return DataLoader(Shards(), batch_size=8, num_workers=1)
'''

CAUSE = Cause("short_prefetch", Harm.WAIT_FOR_CAPACITY, rule, SAMPLE)
