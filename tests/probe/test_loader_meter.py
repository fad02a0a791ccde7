"""The one meter, on a clock that only the test moves."""

import contextlib
import sys
from types import SimpleNamespace

import pytest
from jobs import watched
from support import bench, newest_session, write
from warm import warm_processes  # noqa: F401

from dltui.probe.measure import loader_meter
from dltui.probe.measure.loader_meter import LoaderMeter
from dltui.probe.measure.warmup import Warmup
from dltui.probe.transport.reporter import Reporter

MS = 10**6


class Consumer:
    def __init__(self, monkeypatch, warmup):
        self.now, self.sent = MS, []
        monkeypatch.setattr(loader_meter, "perf_counter_ns", lambda: self.now)
        connection = SimpleNamespace(
            reporters=[], is_young=True, hurry=lambda: None, send=lambda record, *_: self.sent.append(record)
        )
        self.meter = LoaderMeter(Reporter(connection, "key"), 0.01, pytest.fail)
        self.meter.warmup = warmup

    def take(self, batches, step_ms=3, to_the_end=True):
        """Each call takes a millisecond."""

        def advance(iterator):
            self.now += MS
            return next(iterator)

        iterator = iter([{"index": [index]} for index in batches])
        with contextlib.suppress(StopIteration):
            for _ in range(len(batches) + to_the_end):
                self.meter.timed(advance, iterator)
                self.now += step_ms * MS

    def epoch(self, length, **options):
        self.meter.begin_epoch(self.now, self.now)
        self.take(range(length), **options)

    def records(self, kind):
        self.meter.finish()
        return [record for record in self.sent if record["type"] == kind]

    def calls(self, warmup):
        return sum(sum(record["latency"][4]) for record in self.records("calls") if record["warmup"] == warmup)


@pytest.mark.parametrize(
    ("warmup", "length", "step_ms", "left_out"),
    [
        (Warmup.usual(), 20, 3, 3),
        (Warmup.usual(prefetched=8), 20, 3, 8),
        (Warmup.usual(prefetched=8), 5, 3, 5),
        (Warmup.usual(prefetched=8), 20, 2000, 4),
        (Warmup(calls=8), 5, 2000, 8),
        (Warmup(epochs=2), 5, 3, 10),
    ],
)
def test_the_warm_up(monkeypatch, warmup, length, step_ms, left_out):
    consumer = Consumer(monkeypatch, warmup)
    for _ in range(3):
        consumer.epoch(length, step_ms=step_ms)
    assert (consumer.calls(warmup=True), consumer.calls(warmup=False)) == (left_out, 3 * length - left_out)


@pytest.mark.parametrize(("to_the_end", "epoch_ms"), [(True, 41), (False, 37)])
def test_only_whole_epochs_count_also_if_the_job_stops_at_their_length(monkeypatch, to_the_end, epoch_ms):
    consumer = Consumer(monkeypatch, Warmup.usual())
    consumer.meter.epoch_length = 10
    for _ in range(3):
        consumer.epoch(10, to_the_end=to_the_end)
        consumer.now += 500 * MS  # validation
    consumer.epoch(4, to_the_end=False)
    assert [record["whole"] for record in consumer.records("epochs")] == [(2, 2 * epoch_ms * MS)]


def test_a_meter_that_starts_in_mid_epoch_claims_nothing_of_that_epochs_start_length_or_order(monkeypatch):
    consumer = Consumer(monkeypatch, Warmup())
    consumer.meter.begin_measuring()
    consumer.meter.join_epoch(calls_made=6)
    consumer.take(range(6, 10))
    assert consumer.calls(warmup=False) == 4
    assert [consumer.records(kind) for kind in ("first_sample", "epochs", "order")] == [[], [], []]
    consumer.epoch(10)
    assert consumer.records("epochs")[0]["whole"] == (1, 41 * MS) and consumer.records("order")[0]["sums"][0] == 10


@pytest.mark.parametrize(
    ("imports", "loader"),
    [
        ("dltui, torch", "torch.utils.data.DataLoader(range(80), 2, num_workers=2, prefetch_factor=3)"),
        ("dltui", "[[0, 1]] * 40"),
    ],
)
@pytest.mark.slow
def test_a_trial_and_a_job_count_the_same_loader_alike(imports, loader):
    code = f"""
        import {imports}
        loader = {loader}
        if __name__ == "__main__":
            for epoch in range(3):
                list(dltui.watch(loader))
    """

    left_to_chance = {"gc", "workers", "contents", "step"}  # so short a run may have no reading of these

    def counted():
        trial = newest_session().entries()[0].trial
        totals, kinds = trial.totals(), {name.partition(".")[0] for name in trial.totals().counts}
        return trial.warmup_calls, totals.calls, totals.samples, totals.order.n > 0, kinds - left_to_chance

    watched(sys.executable, script := write("both.py", code))
    in_the_job = counted()
    bench(f"{script}:loader", "--calls", in_the_job[1])
    assert counted() == in_the_job and sum(in_the_job[:2]) == 120
