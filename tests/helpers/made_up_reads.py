"""Workers that read from made-up storage, on a made-up clock."""

import heapq
import random

from measurements import S, measured

from dltui.engine.recording.reads import ReadComparer

HOST = {"name": "store.example", "file_system": None, "is_disk": False}
BYTES, BATCH = 100_000, 4
WORK_S = 0.002


def reads_from(latency_s, link=None, own_link=None, workers=2, spread=0.5, noise_s=0.001, seed=0):
    """Ten seconds of them. `link` is the bytes a second that all share, and `own_link` those of each connection."""
    chance = random.Random(seed)
    reads, link_is_free = [], 0
    starts = sorted(chance.uniform(0, 0.05) for _ in range(workers))
    while (start := heapq.heappop(starts)) < 10:
        size = round(BYTES * chance.uniform(1 - spread, 1 + spread))
        end = start + latency_s + (size / own_link if own_link else 0)
        if link:
            end = link_is_free = max(end, link_is_free) + size / link
        end += chance.expovariate(1 / noise_s)
        reads.append((round(start * S), round((end - start) * S), size))
        heapq.heappush(starts, end + WORK_S * chance.uniform(0.5, 1.5))
    return reads


def reading(reads, workers=2, unanswered=1.0, place=HOST):
    """A starved trial that made these reads. `unanswered` is the share of their time before the first byte."""
    entry = measured(workers=workers, computing=0.04)
    totals, batches = entry.trial.current, len(reads) // BATCH
    totals.latency = type(totals.latency).of([int(9 * S / batches)] * batches)
    totals.samples = BATCH * batches
    totals.counts |= {"fetch.batches": batches, "storage.batches": batches}
    size, waited = sum(read[2] for read in reads), sum(read[1] for read in reads)
    if place is HOST:
        totals.counts |= {"storage.received": size, "storage.request_wall": waited}
        totals.counts |= dict.fromkeys(("storage.requests", "storage.timed_requests"), len(reads))
        totals.counts |= {"storage.looks": 200, "storage.unanswered": 190 * unanswered}
    else:
        totals.counts |= {"storage.file_bytes": size, "storage.file_reads": len(reads)}
    comparer = ReadComparer()
    for second in range(10):
        part = [read for read in reads if second * S <= read[0] < (second + 1) * S]
        comparer.take({"type": "reads", "reads": part, "places": [place]}, (second + 1) * S, 0)
        for name, amount in comparer.take_counts().items():
            totals.counts[name] = totals.count(name) + amount
    entry.trial.traits = {"places_read": comparer.places_if_new(), "changeable": ["workers", "prefetch"]}
    return entry
