"""What the probe keeps of a step that does not end."""

from itertools import count
from threading import RLock
from types import SimpleNamespace

from dltui.probe.measure import loop, spans


def test_a_step_with_ever_new_spans_keeps_a_report_small_and_keeps_its_main_line(monkeypatch):
    records, seconds = [], count(1)
    keys = (key for step in count() for key in ("main", f"step {step}"))
    monkeypatch.setattr(spans.current, "loop", None)
    monkeypatch.setattr(loop, "perf_counter_ns", lambda: next(seconds) * 10**9)
    monkeypatch.setattr(loop, "look_at_step", lambda *_: (next(keys), []))
    reporter = SimpleNamespace(gauges=[], stack_readers=[], lock=RLock(), emit=records.append, measuring=True)
    gauge = loop.LoopGauge(reporter, SimpleNamespace(in_call_since=None, last_end=2, between_epochs=True))
    gauge.take_turn(1)
    for _ in range(2000):
        reporter.stack_readers[0]()
        gauge.sample()
    reporter.before_calls(None)
    looks = records[-1]["unfinished"]["looks"]
    assert len(looks) < 200 and looks["main"] == 1000 * 10**9
