"""Resources that will run out."""

from __future__ import annotations

from itertools import pairwise
from statistics import median

from dltui.analysis.findings.evidence import Evidence, Finding
from dltui.model.units import number, percent, seconds, size
from dltui.session.series import Trend

_MIB = 1 << 20
_LEAST_POINTS, _LEAST_S = 6, 4
_HORIZON_S = 14 * 86400
_NEARLY_FULL = 0.7
_COPIED_BYTES = 128 * _MIB
_LEAST_RISE = 12 * _MIB
_SLACK_BATCHES, _SLACK_OF_EACH = 8, 0.25


def steady_slope(points: list[tuple[float, float]], least: float) -> float | None:
    """Growth a second, if a level has risen by `least`, beyond its noise, and rises still. A full cache does not."""
    points = points[len(points) // 4 :]  # the start is when everything is first allocated
    if len(points) < _LEAST_POINTS or points[-1][0] - points[0][0] < _LEAST_S:
        return None
    thirds = (points[len(points) * part // 3 : len(points) * (part + 1) // 3] for part in range(3))
    middles = [(median(t for t, _ in third), median(level for _, level in third)) for third in thirds]
    if any(later[0] <= earlier[0] for earlier, later in pairwise(middles)):
        return None
    first, second = ((b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(middles))
    slope = (middles[2][1] - middles[0][1]) / (middles[2][0] - middles[0][0])
    risen = slope * (points[-1][0] - points[0][0])
    noise = median(abs(b[1] - a[1] - slope * (b[0] - a[0])) for a, b in pairwise(points))
    (t, level), earlier = points[-1], (points[-2], points[-max(3, len(points) // 4)])
    still = min((level - then + 3 * noise) / max(t - at, 1e-9) for at, then in earlier)
    return slope if risen >= max(least, 6 * noise) and min(first, second, still) >= 0.5 * slope else None


def _allocator_slack(e: Evidence, slope: float) -> float:
    """How far a rise this slow can go with no leak: a heap fragments by a part of each batch, up to several batches."""
    batch = (e.count("handoff.bytes") + e.count("handoff.pickled")) / max(1, e.count("handoff.batches"))
    is_slow = slope * e.totals.seconds < _SLACK_OF_EACH * batch * e.totals.calls
    return _SLACK_BATCHES * batch * e.workers if is_slow else 0


def growing(e: Evidence) -> list[Finding]:
    """The one that ends the job soonest comes first."""

    def slope(name: str, least: float) -> float | None:
        return steady_slope(e.trial.trends[name].points, least) if name in e.trial.trends else None

    system, found = e.entry.node.system, []
    memory, shared = slope("memory", _LEAST_RISE), slope("shm", _LEAST_RISE)
    memory = memory and slope("memory", _allocator_slack(e, memory))
    shm_size, shm_used = system.get("shm_size", 0), system.get("shm_used", 0)
    peak = max((level for _, level in e.trial.trends.get("shm", Trend()).points), default=0)
    # /dev/shm is everyone's. Its growth is the workload's own if its memory or its descriptors grow too.
    if shared and shm_size and (memory or slope("files", 8)):
        left = (shm_size - shm_used) / shared
        evidence = f"/dev/shm grows by {size(shared)}/s and will be full in {seconds(left)}."
        found.append(
            (
                min(left, 1),
                Finding(
                    "shm_pressure", "/dev/shm", evidence, "Something keeps batches alive: clone what you keep of them."
                ),
            )
        )
    elif shm_size and e.workers and peak > _NEARLY_FULL * shm_size:
        evidence = f"/dev/shm has been {percent(peak / shm_size)} full, of {size(shm_size)}; at 100% workers die."
        found.append(
            (0, Finding("shm_pressure", "/dev/shm", evidence, "Enlarge it (docker --shm-size), or lower prefetch."))
        )
    if memory and not (shared and shared > 0.6 * memory):
        left = system.get("available", e.machine.memory) / memory
        in_consumer = not e.workers or (slope("consumer_private", 0) or 0) > 0.5 * memory
        where = "the consumer" if in_consumer else "the workers"
        evidence = f"Memory grows by {size(memory)}/s in {where}, and will run out in {seconds(left)}."
        advice = (
            "Find the list or cache that only grows."
            if in_consumer
            else "Bound what the dataset keeps, and hold large Python lists as numpy arrays."
        )
        found.append((left, Finding("memory_growth", where, evidence, advice)))
    elif (copied := median([float(row.get("copied") or 0) for row in e.loading] or [0])) > _COPIED_BYTES:
        evidence = f"Each worker has copied {size(copied)} of the consumer's memory just by reading it."
        found.append(
            (
                _HORIZON_S - 1,
                Finding(
                    "memory_growth",
                    "the workers",
                    evidence,
                    "Hold large Python lists and dicts as numpy or Arrow arrays.",
                ),
            )
        )
    if (files := slope("files", 16)) and e.trial.processes:
        row = max(e.trial.processes, key=lambda row: float(row.get("files") or 0))
        open_now, limit = float(row.get("files") or 0), float(row.get("files_limit") or 0)
        left = max(0, limit - open_now) / files if limit > 0 else _HORIZON_S - 1
        evidence = f"Open files grow by {number(files)} a second in {row.get('name')}"
        evidence += f", and will reach the limit of {number(limit)} in {seconds(left)}." if limit > 0 else "."
        advice = "Close what each sample opens; a tensor kept from a worker's batch holds a descriptor too."
        found.append((left, Finding("fd_growth", str(row.get("name")), evidence, advice)))
    return [finding for left, finding in sorted(found, key=lambda each: each[0]) if left < _HORIZON_S]
