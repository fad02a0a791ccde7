"""A consumer's wall time, split so that nothing is dropped and nothing is counted twice."""

from __future__ import annotations

import math
from collections import Counter

from dltui.analysis.job import Job
from dltui.analysis.measures import Measures, fraction
from dltui.model.loader_names import TEST, VALIDATION, LoaderName
from dltui.session.reading import Entry

_LEAST_SHARE = 0.0005


class _Split:
    """Hands out a stretch of time. Measurements overlap a little, so none gets more than is left."""

    def __init__(self, parts: dict[str, float], ns: float) -> None:
        self._parts, self.left = parts, max(0.0, ns)

    def give(self, name: str, ns: float = math.inf) -> None:
        """By default, all that is left."""
        ns = min(max(ns, 0), self.left)
        self._parts[name] = self._parts.get(name, 0) + ns
        self.left -= ns

    def share_out(self, weights: dict[str, float]) -> None:
        whole, total = self.left, sum(weights.values())
        for name, weight in weights.items():
            self.give(name, fraction(whole * weight, total))


def _split_wait(facts: Measures, wait: _Split) -> None:
    totals, count = facts.totals, facts.totals.count
    collate, receive, pin = (facts.stage(name).wall_ns for name in ("collate", "receive", "pin"))
    gc = min(count("gc.loading"), facts.wall - collate)
    loading = {"fetch": facts.wall - collate - gc, "collate": collate, "garbage collection": gc}
    wait.give("sampler", count("sampler.wall") + count("sampler.starts"))
    if totals.epoch_starts.count and facts.workers:
        wait.give("epoch starts", totals.epoch_starts.ns + count("epoch.ending") - count("sampler.starts"))
    else:
        wait.give("epoch starts", facts.between_epochs_ns)
    wait.give("copying to the GPU", facts.stage("to_device").wall_ns)
    if not facts.workers:
        for name, ns in loading.items():
            wait.give(name, ns)
        if count("fetch.wall") > 0:  # Only a DataLoader's fetches are timed.
            wait.give("pinning" if facts.number("pin_memory") else "the DataLoader itself")
    elif facts.is_pinned and (receive + pin) / totals.ns > facts.worker_load:
        wait.share_out({"receiving": receive, "pinning": pin})
    else:
        if not facts.is_pinned:
            wait.give("receiving", facts.receiving_ns)
        wait.share_out(loading | {"hand-off": facts.stage("handoff").wall_ns})
    wait.give("fetch")


def _split_pauses(job: Job, facts: Measures, gaps: _Split) -> None:
    """Pauses are counted for the whole run, so those of these minutes are taken to be like the others."""
    seconds = Counter[str]()
    for each in (facts.entry, *job.other_loaders(facts.entry)):
        if each.trial.loop and not job.feeding(each):
            seconds.update({name: pause.seconds for name, pause in each.trial.loop.pauses.items()})
    all_calls = facts.trial.loop.calls if facts.trial.loop else 0
    of_these_calls = fraction(facts.totals.calls, all_calls)
    own_ns = max(facts.totals.count("step.paused"), seconds.total() * of_these_calls * 1e9)
    for name, own in seconds.items():
        gaps.give(name, own_ns * fraction(own, seconds.total()))
    gaps.give("other ranks", facts.paused_ns - own_ns)


def _unfinished(job: Job, facts: Measures) -> dict[str, float]:
    """A call or a step is measured when it ends, so one that hangs is in no other figure."""
    trial = facts.trial
    name, since = "unfinished call", trial.waiting_since
    if since is None:
        name, since = "unfinished step", trial.stepping_since
    has_gone_on = any((each.trial.last_call or 0) > (since or 0) for each in job.other_loaders(facts.entry))
    if since is None or has_gone_on or not facts.is_job:
        return {}
    return {name: max(0.0, trial.last_seen_stuck - since) * 1e9}


def time_shares(job: Job, entry: Entry) -> dict[str, float]:
    """The shares of the wall time since this loader's warm-up. Those of the loading are the consumer's wait for it."""
    entry = job.outer_loader(entry)
    if feeding := job.feeding(entry):  # Its consumer's time is not the training's.
        if feeding.wait is None:
            return {}
        shares = {"fetch": feeding.wait, "step": 1 - feeding.wait}
        return {name: share for name, share in shares.items() if share >= _LEAST_SHARE}
    facts, parts = job.measures(entry), dict[str, float]()
    totals, count = facts.totals, facts.totals.count
    if not totals.calls or not totals.ns:
        return {}
    roles = {LoaderName.parse(each.trial.loader).role for each in job.other_loaders(entry)}
    elsewhere = "validation" if roles <= {VALIDATION, TEST} else "other loaders"
    _split_wait(facts, _Split(parts, totals.wait_ns))

    step = _Split(parts, totals.ns - totals.wait_ns)
    step.give(elsewhere, count("step.away"))
    step.give("garbage collection", count("gc.step"))
    in_collectives_ns = 0.0
    if loop := facts.trial.loop:
        in_collectives_ns = fraction(loop.ranks_s, loop.calls) * totals.calls * 1e9
    step.give("other ranks", max(in_collectives_ns, (job.loss(entry).on_host - facts.wait) * totals.ns))
    if facts.gpu_idle_in_step is not None:  # CPU time says nothing here, as CUDA waits by spinning.
        step.give("step, GPU idle", facts.gpu_idle_in_step * totals.ns - count("gc.step"))
        step.give("step, GPU busy")
    elif facts.step_shares and facts.knows_delay:
        computing, delayed = (share * facts.step_ns for share in facts.step_shares)
        step.give("step on the CPU", computing - count("gc.step"))
        step.give("step waiting for a core", delayed)
        step.give("step blocked")
    else:
        step.give("step")

    if facts.is_job:
        gaps = _Split(parts, count("gap.wall"))
        gaps.give(elsewhere, count("gap.away"))
        _split_pauses(job, facts, gaps)
        gaps.give("between epochs")
    parts |= _unfinished(job, facts)
    whole = sum(parts.values())
    kept = {name: ns for name, ns in parts.items() if ns >= _LEAST_SHARE * whole}
    return {name: ns / sum(kept.values()) for name, ns in kept.items()}
