"""One trial's recent measurements, as the quantities that the model and the findings reason with."""

from __future__ import annotations

import contextlib
import functools
import re
from dataclasses import replace

from dltui.analysis.stages import HARDLY_WAITS
from dltui.protocol.events import ProcessRow
from dltui.session.reading import Entry
from dltui.session.totals import StageTotals, Totals

BUSY = 0.7
SEVERAL_THREADS = 1.2  # cores, which one thread cannot keep busy
RECEIVE_OVER_ITS_CPU = 3
_LEAST_GPU_S = 1.0
_MOST_PAUSED = 0.999


def fraction(part: float, whole: float) -> float:
    """`part / whole`, or 0 where there is no whole."""
    return part / whole if whole else 0.0


def gain_of_the_whole(share: float, speed_up: float) -> float:
    """What a job gains if this share of its time goes so many times as fast. 0.5 is half as fast again."""
    return 1 / (1 - share * (1 - 1 / speed_up)) - 1


@functools.lru_cache(256)
def _cpus_in(ranges: str) -> frozenset[int]:
    spans = re.findall(r"(\d{1,4})(?:-(\d{1,4}))?", ranges)
    return frozenset(cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1))


def _loading_rows(entry: Entry) -> list[ProcessRow]:
    rows = entry.trial.last_with_workers or entry.trial.processes
    return rows[1:] or rows


def cpus_of(entry: Entry) -> frozenset[int]:
    """Those that the processes which do the loading may run on. It is empty if that is unknown."""
    return frozenset().union(*(_cpus_in(str(row.get("affinity", ""))) for row in _loading_rows(entry)))


def lacks_records(entry: Entry) -> bool:
    """Whether what is missing of the session could change a verdict on this trial."""
    trial, totals = entry.trial, entry.trial.recent()
    if entry.lacks_peers or entry.node.lost_its_header or trial.is_in_doubt:
        return True
    missing_ns = totals.missing_ns + trial.unsettled_s * 1e9
    if not (missing_ns and totals.ns):
        return False
    # The consumer may have waited for all of the missing time, or for none of it.
    least, most = totals.wait_ns, totals.wait_ns + missing_ns
    return least < HARDLY_WAITS * (totals.ns + missing_ns) <= most


def paused_ns(totals: Totals, share_of_peers: float = 0) -> float:
    """A rank that is in step with others stands still in their pauses too, although its stack may not show it."""
    in_steps = max(0.0, totals.ns - totals.wait_ns - totals.count("step.away"))
    return min(max(totals.count("step.paused"), share_of_peers * totals.ns), _MOST_PAUSED * in_steps)


def _without_pauses(totals: Totals, ns: float) -> Totals:
    """No faster step or loader shortens a pause, so it counts like the time between two epochs."""
    if not ns:
        return totals
    counts = totals.counts | {"gap.wall": totals.count("gap.wall") + ns}
    step_times = totals.step_times.without_longest(int(totals.count("step.pauses")))
    return replace(totals, ns=totals.ns - ns, counts=counts, step_times=step_times)


class Measures:
    def __init__(self, entry: Entry, paused_share_of_peers: float = 0) -> None:
        self.entry = entry
        self.trial = entry.trial
        self.machine = entry.node.machine
        self.is_job = entry.node.mode == "run"
        self.now = entry.trial.ended or entry.node.t
        self.paused_ns = paused_ns(entry.trial.recent(), paused_share_of_peers)
        totals = self.totals = _without_pauses(entry.trial.recent(), self.paused_ns)
        self.wait = totals.wait_share or 0.0
        """The share of its time that this consumer spends in calls. That need not be what the job loses."""
        self.lacks_records = lacks_records(entry)
        is_long_enough = (totals.seconds >= 0.75 and totals.calls >= 8) or (totals.seconds >= 5 and totals.calls >= 3)
        self.is_enough = is_long_enough and not self.lacks_records
        self.workers = int(self.number("workers", "num_workers"))
        self.prefetch = int(self.number("prefetch", "prefetch_factor")) or 2
        self.loading = _loading_rows(entry)
        """The rows of the processes that do the loading."""
        self.cores = min(entry.trial.cores or self.machine.cores, len(cpus_of(entry)) or self.machine.cores)
        self.cpu = totals.cpu_cores or 0.0
        self.machine_cpu = fraction(totals.usage.machine_cpu_s, totals.usage.seconds)

        # What the loading took, in nanoseconds over all workers.
        count = totals.count
        self.wall, self.delay = count("fetch.wall"), count("fetch.delay")
        self.knows_delay = "schedstat" not in self.machine.withheld
        """Where it does not, `delay` is 0, and `blocked` includes the wait for a core."""
        self.disk_bytes = count("fetch.disk")
        self.own_cpu, self.all_cpu = count("fetch.own_cpu"), count("fetch.cpu")
        if not self.wall and count("call.wall"):
            self._take_times_of_calls()
        elif not self.wall and not self.is_job:  # in a trial, all CPU time is the loading's
            self.wall, self.all_cpu = totals.wait_ns, self.cpu * totals.ns
            self.own_cpu = count("consumer.own_cpu") or self.all_cpu
            self.delay = min(count("consumer.delay"), self.wall)

    def _take_times_of_calls(self) -> None:
        """A loader that is no DataLoader loads in the consumer's calls, and in its child processes."""
        totals, usage = self.totals, self.totals.usage
        count = totals.count
        scale = totals.wait_ns / count("call.wall")
        children = fraction(max(0.0, usage.cpu_s - usage.consumer_cpu_s), usage.seconds)
        self.wall, self.delay = totals.wait_ns, min(count("call.delay") * scale, totals.wait_ns)
        self.own_cpu, self.all_cpu = count("call.own_cpu") * scale, count("call.cpu") * scale + children * totals.ns
        self.disk_bytes = count("call.disk")

    def number(self, *knobs: str) -> float:
        for knob in knobs:
            with contextlib.suppress(KeyError, TypeError, ValueError):
                return float(self.trial.knobs[knob])
        return 0

    def stage(self, name: str) -> StageTotals:
        return self.totals.stages.get(name) or StageTotals()

    def mean_s(self, stage: str) -> float:
        return self.stage(stage).wall_ns / max(self.stage(stage).calls, 1) / 1e9

    def mean_cpu_s(self, stage: str) -> float:
        return self.stage(stage).cpu_ns / max(self.stage(stage).calls, 1) / 1e9

    @property
    def is_pinned(self) -> bool:
        """Whether torch's pin thread receives the batches, and not the consumer."""
        return self.stage("pin").calls > 0

    @property
    def cycle_ns(self) -> float:
        """From one call to the next."""
        return self.totals.ns / max(self.totals.calls, 1)

    @property
    def between_epochs_ns(self) -> float:
        """The consumer's waits that gave no item: in `iter()`, and for an epoch's end."""
        return max(0.0, self.totals.wait_ns - self.totals.latency.total)

    @property
    def batches(self) -> float:
        """How many were made. That is more than the calls if the job throws some away."""
        return max(1, self.totals.count("fetch.batches") or self.totals.calls)

    @property
    def batch_s(self) -> float:
        """What one worker takes for one batch."""
        return self.wall / self.batches / 1e9

    @property
    def batch_bytes(self) -> float:
        count = self.totals.count
        sent = (count("handoff.bytes") + count("handoff.pickled")) / max(1, count("handoff.batches"))
        return sent or count("contents.bytes") / max(1, count("contents.batches"))

    @property
    def working(self) -> float:
        """The loading's time, less that in which it waited for a core."""
        return max(self.wall - self.delay, 1)

    @property
    def blocked(self) -> float:
        """The loading's time in which it was neither on a core nor waiting for one."""
        return max(0.0, self.working - max(self.own_cpu, min(self.all_cpu, self.working)))

    @property
    def cores_to_win(self) -> float:
        """What the loading could take from other processes: a thread that asks for a core gets its fair share."""
        if not (self.own_cpu and self.totals.ns):
            return 0.0
        fair_share = self.own_cpu / (self.own_cpu + self.delay)
        return max(0.0, min(fair_share - self.all_cpu / self.totals.ns, self.cores - self.cpu))

    @property
    def computing_threads(self) -> float:
        """How many cores a fetch keeps busy while it computes."""
        return max(1.0, self.all_cpu / max(self.working - self.blocked, 1))

    @property
    def active_workers(self) -> float:
        """How many still have data, on average. An iterable dataset's workers each end when their own runs out."""
        if readings := self.totals.count("workers.readings"):
            return self.totals.count("workers.active") / readings
        return self.workers

    @property
    def worker_load(self) -> float:
        """The share of their time that workers with data spend fetching."""
        if not (self.workers and self.totals.count("fetch.wall") and self.totals.span_ns):
            return 1.0
        return min(1.0, self.wall / (max(self.active_workers, 1) * self.totals.span_ns))

    @property
    def receiving_ns(self) -> float:
        """Receiving from a busy worker mostly waits for that worker's GIL, which is the loading's time."""
        received = self.stage("receive")
        if self.worker_load < BUSY:
            return received.wall_ns
        return min(received.wall_ns, RECEIVE_OVER_ITS_CPU * received.cpu_ns)

    @property
    def extra_threads(self) -> float:
        """The threads of the loading processes, beyond those that torch and the probe need."""
        usual = 4 if self.workers else 2
        return sum(max(0, float(row.get("threads") or 0) - usual) for row in self.loading)

    @property
    def helpers_share(self) -> float:
        """The part of the fetches' CPU time that went to other threads than the fetching one."""
        return fraction(max(0.0, self.all_cpu - self.own_cpu), self.all_cpu)

    @property
    def step_ns(self) -> float:
        """All of the consumer's own time, less what went to its other loaders."""
        return max(0.0, self.totals.ns - self.totals.wait_ns - self.totals.count("step.away"))

    @property
    def step_shares(self) -> tuple[float, float] | None:
        """The parts of a job's step that are spent on a core, and waiting for one."""
        count, wall = self.totals.count, self.totals.count("step.wall")
        if not wall:
            return None
        computing = min(1.0, count("step.own_cpu") / wall)
        return computing, min(1 - computing, count("step.delay") / wall)

    @property
    def step_cores_wanted(self) -> float:
        """How many cores the job's process keeps busy during a step, if it gets them. A model on the CPU takes many."""
        _, delayed = self.step_shares or (0, 0)
        return fraction(self.totals.count("step.cpu"), self.totals.count("step.wall") * (1 - delayed))

    @property
    def gpu_idle(self) -> float | None:
        """The share of the time in which its GPU stood idle: in its calls if events timed that, or else at all."""
        count = self.totals.count
        if count("gpu.wait"):
            in_calls = self.totals.latency.total * count("gpu.idle") / count("gpu.wait")
            return min(1.0, (in_calls + self.between_epochs_ns) / max(self.totals.ns, 1))
        if self.gpu_busy is None:
            return None
        return 1 - self.gpu_busy

    @property
    def gpu_busy(self) -> float | None:
        """The share of the time in which its GPU worked for it, by NVML."""
        usage = self.totals.usage
        if usage.gpu_seconds < _LEAST_GPU_S:
            return None
        return min(1.0, usage.gpu_busy_s / usage.gpu_seconds)

    @property
    def gpu_idle_in_step(self) -> float | None:
        """The share of the time in which the GPU is idle although the job has its batch. It is the least it can be."""
        if self.gpu_busy is None or self.gpu_idle is None:
            return None
        return max(0.0, 1 - self.gpu_busy - min(self.wait, self.gpu_idle))
