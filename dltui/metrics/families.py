"""The metrics' names and labels. Scripts and dashboards depend on them, and docs/metrics.md lists them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from dltui.metrics.counters import Counts, Lane
from dltui.metrics.jobs import JobFigures
from dltui.model.text import printable

_MIB = 1 << 20
_LANE_LABELS = ("pid", "rank", "loader")
_STARVED = {"starved": 1, "keeping_up": 0}


class _OfAJob(NamedTuple):
    name: str
    help: str
    read: Callable[[JobFigures], float | None]


class _OfALoader(NamedTuple):
    name: str
    help: str
    read: Callable[[Counts], float]


def _in_bytes(mebibytes: float | None) -> int | None:
    return None if mebibytes is None else round(mebibytes * _MIB)


_GAUGES = (
    _OfAJob(
        "dltui_job_start_time_seconds",
        "When the job's process started, in seconds since 1970.",
        lambda job: round(time.time() - job.row.age_s),
    ),
    _OfAJob(
        "dltui_starved",
        "1 if the job waits for data, and 0 if its loaders keep up. Absent where that is unclear.",
        lambda job: _STARVED.get(job.row.state),
    ),
    _OfAJob(
        "dltui_lost_ratio",
        "The share of its last minutes that the job lost to waiting for data, less what kept its GPU busy.",
        lambda job: job.lost_share,
    ),
    _OfAJob(
        "dltui_batches_per_second",
        "Batches a second over this machine's ranks, as counted from outside in the last seconds.",
        lambda job: job.row.batches_per_s,
    ),
    _OfAJob("dltui_ranks_seen", "The job's ranks on this machine.", lambda job: job.row.ranks),
    _OfAJob("dltui_world_size", "The job's ranks on all machines.", lambda job: job.row.world_size),
    _OfAJob("dltui_workers", "The worker processes of the loaders in use.", lambda job: job.row.workers),
    _OfAJob("dltui_cpu_cores", "The cores that the job's processes keep busy.", lambda job: job.row.cpu_cores),
    _OfAJob(
        "dltui_memory_bytes",
        "The memory of the job's processes, with what they share counted once.",
        lambda job: _in_bytes(job.row.memory_mb or None),
    ),
    _OfAJob(
        "dltui_disk_read_bytes_per_second",
        "What the job's processes read from disk, and not from the page cache.",
        lambda job: _in_bytes(job.row.disk_mb_per_s),
    ),
    _OfAJob("dltui_gpu_busy_ratio", "The mean utilisation of the job's GPUs.", lambda job: job.row.gpu_busy),
)
_COUNTERS = (
    _OfALoader("dltui_batches_total", "Batches that the loader has delivered.", lambda counts: counts.batches),
    _OfALoader("dltui_samples_total", "Samples in those batches.", lambda counts: counts.samples),
    _OfALoader("dltui_wait_seconds_total", "Time spent waiting for the loader.", lambda counts: counts.wait_s),
    _OfALoader("dltui_failures_total", "Errors that were seen in the loading.", lambda counts: counts.failures),
    _OfALoader(
        "dltui_unrecorded_seconds_total",
        "Time whose records were lost, and which the other counters lack.",
        lambda counts: counts.missing_s,
    ),
)


def _labels_of(job: JobFigures, lane: Lane) -> list[str]:
    return [str(job.row.pid), str(lane.rank), lane.loader]


def _of_jobs(jobs: list[JobFigures]) -> Iterator[Metric]:
    about = "A job, with its user, and how it is seen: outside, stacks or inside."
    info = GaugeMetricFamily("dltui_job_info", about, labels=["pid", "user", "level"])
    for job in jobs:
        info.add_metric([str(job.row.pid), printable(job.row.user), job.level], 1)
    yield info
    for gauge in _GAUGES:
        family = GaugeMetricFamily(gauge.name, gauge.help, labels=["pid"])
        for job in jobs:
            if (value := gauge.read(job)) is not None:
                family.add_metric([str(job.row.pid)], value)
        yield family


def _of_loaders(jobs: list[JobFigures]) -> Iterator[Metric]:
    for counter in _COUNTERS:
        family = CounterMetricFamily(counter.name, counter.help, labels=_LANE_LABELS)
        for job in jobs:
            for lane, counts in job.counts.items():
                family.add_metric(_labels_of(job, lane), counter.read(counts))
        yield family
    about = "How long the job has been waiting for its next batch. It is 0 under two seconds."
    waits = GaugeMetricFamily("dltui_current_wait_seconds", about, labels=_LANE_LABELS)
    for job in jobs:
        for lane, seconds in job.unfinished_waits_s.items():
            waits.add_metric(_labels_of(job, lane), seconds)
    yield waits


def families_of(jobs: list[JobFigures]) -> list[Metric]:
    return [family for family in (*_of_jobs(jobs), *_of_loaders(jobs)) if family.samples]
