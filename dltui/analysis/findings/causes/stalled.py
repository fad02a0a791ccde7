"""No batch has come for a long time."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.model.units import seconds
from dltui.protocol.events import CONSUMER
from dltui.session.state import Trial

_LEAST_STALL_S, _LEAST_FIRST_STALL_S = 3, 8
_TIMES_THE_LONGEST = 3
_NAMED_STACKS = 4


def rule(facts: Evidence) -> Iterator[Claim]:
    trial = facts.trial
    if trial.waiting_since is None or trial.status == "done":
        return
    waited_s = facts.now - trial.waiting_since
    if trial.last_call is None:  # a first batch may take long, as long as some process is working on it
        is_busy = sum(float(row.get("cpu") or 0) for row in trial.processes) > 0.2
        is_stalled = not is_busy and waited_s >= _LEAST_FIRST_STALL_S
    else:
        longest_s = max(facts.totals.latency.high / 1e9, *trial.first_samples_s, 0)
        is_stalled = waited_s >= max(_LEAST_STALL_S, _TIMES_THE_LONGEST * longest_s)
    if is_stalled:
        where = next((name for name in sorted(trial.stacks) if name != CONSUMER), CONSUMER)
        evidence = f"No batch has come for {seconds(waited_s)}{where_stuck(trial)}."
        yield Claim(where, evidence, "Give that call a timeout; if it is a lock, start workers by spawn.")


def where_stuck(trial: Trial) -> str:
    """The consumer only waits for its workers, so it is named only where there are none."""
    stacks = {name: stack for name, stack in trial.stacks.items() if name != CONSUMER} or trial.stacks
    named = sorted(stacks.items())[:_NAMED_STACKS]
    return "".join(f"; {name} stands at {', called from '.join(stack[:2])}" for name, stack in named)


SAMPLE = '''\
"""A worker waits for an answer that never comes."""

import threading

from torch.utils.data import DataLoader, Dataset


class Hanging(Dataset):
    def __init__(self, timeout):
        self.timeout = timeout

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        if index == 300:
            threading.Event().wait(0.05 if self.timeout else None)
        return index


def loader(timeout=False, step_ms=30.0):
    """Cure: timeout=true."""
    return DataLoader(Hanging(timeout), batch_size=8, num_workers=2)
'''

CAUSE = Cause("stalled", Harm.STOPS_IT, rule, SAMPLE)
