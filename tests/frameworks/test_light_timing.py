"""Calls that are timed lightly, or only now and then, still add up. The clock moves only with the test."""

from types import SimpleNamespace

import pytest

from dltui.frameworks.tfdata.python_calls import InPython, PythonCalls
from dltui.probe.job.plain_calls import PlainCalls
from dltui.probe.job.steps import StepTimer
from dltui.probe.measure.loader_meter import LoaderMeter
from dltui.probe.measure.thread_times import PipelineThreads
from dltui.probe.transport.reporter import Reporter

MS = 10**6


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=MS, cpu=0)
    modules = ("measure.sampling", "measure.loader_meter", "job.plain_calls")
    for module in (*(f"probe.{each}" for each in modules), "frameworks.tfdata.python_calls"):
        monkeypatch.setattr(f"dltui.{module}.perf_counter_ns", lambda: clock.now)
    monkeypatch.setattr("dltui.frameworks.tfdata.python_calls.thread_time_ns", lambda: clock.cpu)
    return clock


def test_batches_of_an_unknown_class_get_plain_calls_and_exact_counts(clock):
    connection = SimpleNamespace(
        reporters=[], is_young=False, hurry=lambda: None, send=lambda *_: None, report_fault=pytest.fail
    )
    reporter = Reporter(connection, "key")
    meter = LoaderMeter(reporter, 0.002, pytest.fail, count=len)
    plain = PlainCalls(meter, StepTimer(reporter), None)
    plain.takes_any_batch = reporter.measuring = True
    sizes, plain_calls = [3 if step % 50 == 49 else 8 for step in range(300)], 0
    for size in sizes:
        clock.now += 10 * MS
        if meter.calls_in_epoch < meter.plain_until:
            plain_calls += 1
            plain.plain_call(range, size)
        else:
            plain.allow_after(meter.timed(range, size), began=clock.now - MS // 10)
    assert reporter.calls.buffer[2::3] == sizes
    assert plain_calls > 200


def test_the_timed_calls_of_a_graph_into_python_stand_for_all(clock):
    calls, part = PythonCalls(), InPython(SimpleNamespace(facts={}), PipelineThreads())
    calls.by_token["token"] = part

    def load(functions, token):
        clock.now += MS
        clock.cpu += MS

    cpu_ns = 0
    for _ in range(40):
        for _ in range(50):
            calls.call(load, None, "token")
        cpu_ns += part.take_cpu(50 * MS)
    assert cpu_ns == pytest.approx(2000 * MS, rel=0.02)
    assert part.sampling.calls == 2000 and not calls.by_thread
