"""Why the consumer waits. A specific cause claims its share of the wait; the general one gets what is left."""

from __future__ import annotations

from dltui.analysis.findings import capacity
from dltui.analysis.findings.evidence import Evidence, Finding
from dltui.analysis.stages import HARDLY_WAITS
from dltui.model.histogram import bucket_value
from dltui.model.units import duration, number, percent, plural, size

_WORTH_NAMING = 0.25
_SPECIFIC_FIRST = 1.25
_SLOW_TIMES_MEDIAN = 8
_FEW = 0.12
_MANY_TENSORS = 16
_PLAIN_RECEIVE_NS = 3e6  # what taking any batch from a worker costs

Claim = tuple[float, Finding]


def slowing(e: Evidence) -> list[Finding]:
    unavoidable = min(e.stage("receive").wall_ns, _PLAIN_RECEIVE_NS * e.totals.calls) / e.totals.ns
    if e.wait - min(unavoidable, HARDLY_WAITS) < HARDLY_WAITS:
        waits = f"The consumer waits {percent(e.wait)} of the time"
        waits += f", {percent(unavoidable)} just to receive batches." if e.wait >= HARDLY_WAITS else "."
        return [Finding("healthy", "consumer", waits, "The loader is not the problem; look at the training step.")]
    restart = _pipeline_restart(e) if e.trial.flow else _epoch_restart(e)
    rest = 1 - (restart[0] if restart else 0)
    within = [
        (rest * share, finding) for share, finding in filter(None, (_handoff(e), _slow_collate(e), _slow_samples(e)))
    ]
    claims = [claim for claim in (restart, *within) if claim and claim[0] >= _WORTH_NAMING]
    left = max(0.0, 1 - sum(share for share, _ in claims))
    general = [each for each in capacity.limits(e) if left >= _WORTH_NAMING or each.cause == "cpu_saturated"]
    costs = [(share * _SPECIFIC_FIRST, finding) for share, finding in claims] + [(left, finding) for finding in general]
    return [finding for _, finding in sorted(costs, key=lambda cost: -cost[0])]


def _epoch_restart(e: Evidence) -> Claim | None:
    totals, starts = e.totals, e.totals.epoch_starts
    if not (e.workers and starts.count and totals.wait_ns):
        return None
    persistent = bool(e.number("persistent"))
    first_batches = starts.count * e.wall / max(1, e.count("fetch.batches"))
    # Workers that have kept up all epoch are caught out by its start alone, first batch included.
    keeping_up = e.wait < 0.6 and starts.ns > 0.7 * totals.wait_ns
    lost = max(e.between_epochs_ns, starts.ns - first_batches * (not keeping_up))
    if persistent and not keeping_up:
        return None
    share = min(1.0, lost / totals.wait_ns)
    evidence = (
        f"Each epoch takes {duration(starts.ns / starts.count)} to give its first batch; starts cost "
        f"{percent(share * e.wait)} of the time."
    )
    advice = "Make epochs longer, with a sampler that repeats." if persistent else "Set persistent_workers=True."
    return share, Finding("epoch_restart", "epoch start", evidence, advice, e.gain_without(share * e.wait))


def _pipeline_restart(e: Evidence) -> Claim | None:
    if not (e.totals.epoch_starts.count and e.totals.wait_ns):
        return None
    share = e.between_epochs_ns / e.totals.wait_ns
    evidence = (
        f"Ending one pipeline and starting the next takes {duration(e.between_epochs_ns / e.totals.epoch_starts.count)}"
        f" an epoch, {percent(share * e.wait)} of the time."
    )
    advice = "Keep one running, with add_source(..., continuous=True)."
    return share, Finding("epoch_restart", "epoch start", evidence, advice, e.gain_without(share * e.wait))


def _handoff(e: Evidence) -> Claim | None:
    sent, received, batches = e.stage("handoff"), e.stage("receive"), e.count("handoff.batches")
    if not (batches and received.calls):
        return None
    # Receiving takes long whenever workers or cores are busy, so its wall time counts only when they are not.
    moving = sent.cpu_ns + received.cpu_ns
    share = moving / (moving + max(e.wall - e.delay, 1))
    if e.worker_load < 0.7 and not e.saturated:
        share = max(share, min(1.0, received.wall_ns / e.totals.wait_ns) * (1 - e.worker_load / 2))
    tensors, pickled = e.count("handoff.tensors") / batches, e.count("handoff.pickled") / batches
    if tensors > _MANY_TENSORS:
        what, advice = f"{number(tensors)} tensors", "Stack them into a few large tensors in collate."
    elif pickled > 1 << 16:
        what, advice = f"{size(pickled)} that is pickled", "Return torch tensors, which go through shared memory."
    else:
        what = size(e.count("handoff.bytes") / batches + pickled)
        small = e.count("handoff.bytes") / batches < 1 << 20
        advice = "Use larger batches, or no workers at all." if small else "Send uint8 and convert on the GPU."
    evidence = f"Receiving a batch of {what} takes the consumer {duration(received.wall_ns / received.calls)}."
    return share, Finding("handoff", "receive", evidence, advice, e.gain_without(share))


def _slow_collate(e: Evidence) -> Claim | None:
    collate = e.stage("collate")
    if not (collate.calls and e.wall):
        return None
    share = min(1.0, collate.wall_ns / e.wall)
    evidence = f"Collating takes {duration(collate.wall_ns / collate.calls)} a batch, {percent(share)} of the loading."
    advice = "Give it less to copy, such as uint8, or vectorise your own collate_fn."
    return share * min(1.0, 2 * e.worker_load), Finding(
        "slow_collate", "collate", evidence, advice, e.gain_without(share)
    )


def _slow_samples(e: Evidence) -> Claim | None:
    times = e.totals.sample_times
    if times.count < 30 or not e.trial.slowest or not e.wall:
        return None
    [median] = times.quantiles(0.5)
    # To hold batches back, a sample must cost a good part of one.
    threshold = median * max(_SLOW_TIMES_MEDIAN, e.totals.samples / e.totals.calls / 2)
    slow = {bucket_value(bucket): count for bucket, count in times.buckets.items() if bucket_value(bucket) > threshold}
    count, spent = sum(slow.values()), sum(ns * count for ns, count in slow.items())
    # Waiting for a core also falls on a few samples, but on any.
    unlucky = min(0.95, e.delay / e.wall)
    share = (
        (min(1.0, spent / times.total) - unlucky) / (1 - unlucky) * max(0.0, 1 - e.stage("collate").wall_ns / e.wall)
    )
    if not 0 < count <= _FEW * times.count or share <= 0:
        return None
    named = [each for each in e.trial.slowest[:3] if each.ns > threshold] or e.trial.slowest[:1]
    places = ", ".join(f"index {each.index}" + (f" ({each.path})" if each.path else "") for each in named)
    evidence = (
        f"{plural(count, 'sample')} of {times.count:,} took {percent(share)} of the loading: up to "
        f"{duration(named[0].ns)}, where {duration(median)} is usual. The slowest: {places}."
    )
    advice = "Shrink or drop them" + (
        ", or set in_order=False so that they hold no others back." if e.workers > 1 else "."
    )
    return share * min(1.0, 1.25 * e.worker_load * max(e.workers, 1)), Finding(
        "slow_samples", f"index {named[0].index}", evidence, advice, e.gain_without(share)
    )
