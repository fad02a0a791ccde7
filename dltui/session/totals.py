"""What was measured over a stretch of time. Two stretches add up field by field."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from dltui.model.histogram import Histogram
from dltui.model.order import OrderSums
from dltui.protocol.counters import CounterName

Amount = int | float
"""msgspec would turn a whole number into a plain `float`, and an export would then show 8.0 for 8."""

_LEAST_STACKS = 40


@dataclass
class StageTotals:
    calls: Amount = 0
    failures: int = 0
    wall_ns: Amount = 0
    cpu_ns: Amount = 0
    cpu_slices: int = 0
    """How often CPU time was reported; 0 where it cannot be measured."""
    times: Histogram = field(default_factory=Histogram)


@dataclass
class QueueTotals:
    """Levels are multiplied by the seconds that they held."""

    seconds: float = 0
    level_s: float = 0
    capacity_s: float = 0
    occupied_s: float = 0
    puts: Amount = 0
    put_ns: Amount = 0
    gets: Amount = 0
    get_ns: Amount = 0

    @property
    def mean_fill(self) -> float | None:
        if not self.capacity_s:
            return None
        return min(1.0, self.level_s / self.capacity_s)


@dataclass
class UsageTotals:
    seconds: float = 0
    cpu_s: float = 0
    consumer_cpu_s: float = 0
    machine_cpu_s: float = 0
    """Spent by any process on the cores that the workload may use."""
    throttled_s: float = 0
    stolen_s: float = 0
    """Taken from those cores by a hypervisor."""
    gpu_seconds: float = 0
    """For how long the utilisation of the consumer's GPUs was known."""
    gpu_busy_s: float = 0

    @property
    def stolen_share(self) -> float | None:
        if not self.seconds:
            return None
        return self.stolen_s / max(self.seconds, self.machine_cpu_s)


@dataclass
class Tally:
    count: int = 0
    ns: Amount = 0

    @property
    def mean_s(self) -> float | None:
        if not self.count:
            return None
        return self.ns / self.count / 1e9


@dataclass
class Totals:
    ns: Amount = 0
    wait_ns: Amount = 0
    samples: int = 0
    failures: int = 0
    latency: Histogram = field(default_factory=Histogram)
    sample_times: Histogram = field(default_factory=Histogram)
    batch_times: Histogram = field(default_factory=Histogram)
    step_times: Histogram = field(default_factory=Histogram)
    stages: dict[str, StageTotals] = field(default_factory=dict)
    queues: dict[str, QueueTotals] = field(default_factory=dict)
    counts: dict[str, Amount] = field(default_factory=dict)
    lines: dict[str, Amount] = field(default_factory=dict)
    """Stack samples by line of user code."""
    stacks: dict[str, Amount] = field(default_factory=dict)
    """Stack samples by `StackSample.key`."""
    usage: UsageTotals = field(default_factory=UsageTotals)
    order: OrderSums = field(default_factory=OrderSums)
    labels: OrderSums = field(default_factory=OrderSums)
    """In place of `order`, where batches tell no indices."""
    epochs: Tally = field(default_factory=Tally)
    epoch_starts: Tally = field(default_factory=Tally)
    missing_ns: Amount = 0
    """The time whose calls were lost. It is no part of `ns`."""
    doubtful_ns: Amount = 0
    """The time of which any other figure may have been lost."""

    def count(self, name: CounterName) -> float:
        return self.counts.get(name, 0)

    @property
    def calls(self) -> int:
        return self.latency.count

    @property
    def seconds(self) -> float:
        return self.ns / 1e9

    @property
    def span_ns(self) -> float:
        """The time that these cover, at any level."""
        return self.ns or self.count("seen.watched")

    @property
    def batches_per_s(self) -> float | None:
        batches: float = self.calls
        ns = self.ns
        if not ns:
            batches, ns = self.count("seen.batches"), self.count("seen.ns")
        if not (batches and ns):
            return None
        return batches / ns * 1e9

    def _per_sample(self, amount: CounterName, samples: CounterName) -> float | None:
        if not (self.count(amount) and self.count(samples)):
            return None
        return self.count(amount) / self.count(samples)

    @property
    def bytes_per_sample(self) -> float | None:
        return self._per_sample("weighed.bytes", "weighed.samples")

    @property
    def tokens_per_sample(self) -> float | None:
        """The tokens in a sample, without padding. A few batches that only looked like tokens do not count."""
        if 2 * self.count("weighed.token_samples") <= self.count("weighed.samples"):
            return None
        return self._per_sample("weighed.tokens", "weighed.token_samples")

    @property
    def padding_share(self) -> float | None:
        if self.tokens_per_sample and self.count("weighed.slots"):  # Sessions of earlier releases have this counter.
            return 1 - self.count("weighed.tokens") / self.count("weighed.slots")
        if self.count("tokens.slots"):
            return 1 - self.count("tokens.real") / self.count("tokens.slots")
        return None

    @property
    def wait_share(self) -> float | None:
        if self.ns:
            return min(1.0, self.wait_ns / self.ns)
        stacks = self.count("spied.stacks")
        if stacks < _LEAST_STACKS:
            return None
        return self.count("spied.waiting") / stacks

    @property
    def step_ns(self) -> float | None:
        """The consumer's own time for each call."""
        if not self.calls:
            return None
        return max(0.0, self.ns - self.wait_ns) / self.calls

    @property
    def cpu_cores(self) -> float | None:
        # The kernel counts CPU time in hundredths of a second.
        if self.usage.seconds < 0.1:
            return None
        return self.usage.cpu_s / self.usage.seconds


def add_into(total: Any, part: Any, sign: int = 1) -> Any:
    """Taking a part away leaves a histogram its count and total, and no percentiles."""
    if isinstance(total, (int, float)):
        return total + sign * part
    if isinstance(total, Histogram) and sign < 0:
        return Histogram(count=total.count - part.count, total=total.total - part.total)
    if isinstance(total, Histogram):
        total.merge(part)
    elif isinstance(total, dict):
        for name, value in part.items():
            if name not in total:
                total[name] = type(value)()
            total[name] = add_into(total[name], value, sign)
    elif names := getattr(total, "__dataclass_fields__", None):  # `dataclasses.fields` takes longer than the adding.
        for name in names:
            setattr(total, name, add_into(getattr(total, name), getattr(part, name), sign))
    else:
        return total + sign * part
    return total


def added(*parts: Totals) -> Totals:
    total = Totals()
    for part in parts:
        add_into(total, part)
    return total
