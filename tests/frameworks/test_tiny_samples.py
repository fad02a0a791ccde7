"""Samples that are too quick for the budget: their hooks rest, and their figures still add up."""

import inspect
import sys
import traceback
from types import SimpleNamespace

import pytest
import tiny_samples
from jobs import watched
from measurements import S, measured
from real_frameworks import result_in

from dltui.analysis.findings import findings_of
from dltui.frameworks import Stages
from dltui.frameworks.grain.spec import Grain
from dltui.frameworks.looks import SampleHooks
from dltui.frameworks.timed_loader import traits_of
from dltui.model.histogram import Histogram
from dltui.probe.measure.stacks import StackGauge
from dltui.probe.safety.compiling import HOOK_FILE
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.transport.reporter import Reporter
from dltui.session.totals import StageTotals

US, BATCH_SIZE = 1000, 100


class Pipeline:
    """A batch stage over a source stage, on a clock that only the samples move."""

    def __init__(self, hooks, clock):
        pipeline = self

        class Source:
            def __getitem__(self, index, scale=1):
                clock.now += pipeline.sample_ns
                pipeline.hooked_samples += sys._getframe(1).f_code.co_filename == HOOK_FILE
                pipeline.in_sample()
                return index * scale

        self.sample_ns, self.hooked_samples = 2 * US, 0
        self.in_sample, self.sent = lambda: None, []
        connection = SimpleNamespace(reporters=[], lost=False, running=True, start=lambda: None)
        connection.guarded, connection.send = lambda action: action(), lambda record, key: self.sent.append(record)
        self.stages, self.source = Stages(Reporter(connection, "1")), Source()
        reading, self._batching = self.stages.add("source"), self.stages.add("batch")
        hooks.wrap(Patches(), Source, "__getitem__", transparent(lambda original, *args: reading.run(original, *args)))
        self.stages.of_nodes.set(self.source, reading)
        self.stages.rest_when_quick(hooks)

    def read(self, batches=1):
        for _ in range(batches):
            batch = self.stages.call(self._batching.run, lambda _: [self.source[at] for at in range(BATCH_SIZE)], None)
            assert batch == list(range(BATCH_SIZE))

    def read_until_it_rests(self):
        while not self.stages.looks.is_resting:
            self.read()

    def records(self, kind):
        self.stages.reporter.flush()
        return [each for each in self.sent if each["type"] == kind]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=int(S))
    for module in ("probe.measure.spans", "probe.measure.stacks", "frameworks.stage", "frameworks.looks"):
        monkeypatch.setattr(f"dltui.{module}.perf_counter_ns", lambda: clock.now)
    return clock


@pytest.fixture
def hooks():
    return SampleHooks()


@pytest.fixture
def pipeline(hooks, clock):
    return Pipeline(hooks, clock)


def test_few_tiny_samples_pass_a_hook_and_they_stand_for_all(pipeline, clock):
    pipeline.sample_ns = 50 * US
    began = clock.now
    pipeline.read(2000)
    samples = (clock.now - began) / pipeline.sample_ns
    [work] = pipeline.records("work")
    [(calls, wall_ns)] = [(calls, wall) for name, calls, wall, *_ in work["stages"] if name == "source"]
    assert pipeline.hooked_samples < 0.1 * samples
    assert calls == pytest.approx(samples, rel=0.1) and wall_ns == pytest.approx(clock.now - began, rel=0.1)


def test_samples_that_turn_slow_are_all_seen_again_and_are_not_multiplied(pipeline, clock):
    began = clock.now
    pipeline.read_until_it_rests()
    pipeline.read(500)
    pipeline.sample_ns = 10_000 * US
    pipeline.read(4)
    pipeline.hooked_samples = 0
    pipeline.read(20)
    [work] = pipeline.records("work")
    assert pipeline.hooked_samples == 20 * BATCH_SIZE
    assert sum(stage[2] for stage in work["stages"]) == pytest.approx(clock.now - began, rel=0.1)


def test_hooks_stay_on_for_a_slower_loader_that_is_in_use(pipeline, hooks, clock):
    pipeline.read_until_it_rests()
    assert hooks.are_off
    Pipeline(hooks, clock).read()
    assert not hooks.are_off


def test_hooks_come_back_when_the_job_leaves_the_loader(pipeline, hooks, clock):
    pipeline.read_until_it_rests()
    clock.now += int(2 * S)
    pipeline.stages.report(pipeline.stages.reporter)
    assert not hooks.are_off


def test_a_failure_in_a_rest_is_reported_once_with_its_stage(pipeline):
    pipeline.read_until_it_rests()
    pipeline.in_sample = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        pipeline.read()
    [record] = pipeline.records("failures")
    assert [each["stage"] for each in record["failures"]] == ["source"]
    assert not pipeline.stages.looks.is_resting


def test_a_thread_that_hangs_in_a_rest_is_named_with_its_stage(pipeline, clock, monkeypatch):
    def hang():
        clock.now += int(3 * S)
        frames = [(frame, 0) for frame, _ in traceback.walk_stack(sys._getframe())]
        monkeypatch.setattr("dltui.probe.measure.stacks.take_snapshot", lambda: {255: frames})
        StackGauge(lambda: S).report(pipeline.stages.reporter)
        pipeline.in_sample = lambda: None

    pipeline.read_until_it_rests()
    pipeline.in_sample = hang
    pipeline.read()
    [record] = pipeline.records("waiting")
    assert record["stacks"]["source (thread ff)"][0].endswith("in hang")


@pytest.mark.parametrize("off", [False, True])
def test_a_switch_leaves_the_class_and_the_signature_as_they_are(pipeline, hooks, off):
    method = type(pipeline.source).__getitem__
    hooks.switch(off)
    assert type(pipeline.source).__getitem__ is method and method(pipeline.source, 2, scale=3) == 6
    assert inspect.getfullargspec(method).args == ["self", "index", "scale"]
    assert pipeline.hooked_samples == (not off)


def threaded(stage_cpu_s=0.5, blocked_us=0, background_s=4, call_s=5):
    entry = measured(workers=0, wait=0.9)
    trial, totals = entry.trial, entry.trial.current
    trial.flow, trial.knobs = {"source": 16}, {}
    totals.samples = 20_000
    trial.traits = {"loads_in_background": True, "stages": {"source": {"setting": "num_threads"}}, **traits_of(Grain())}
    each_ns = int(stage_cpu_s * S / 20_000) + blocked_us * US
    totals.stages = {"source": StageTotals(20_000, 0, each_ns * 20_000, stage_cpu_s * S, 1)}
    totals.stages["source"].times = Histogram.of([each_ns] * 100)
    totals.counts = {"pipeline.background_cpu": background_s * S, "call.own_cpu": call_s * S}
    return entry


def test_samples_that_cost_less_than_their_handover_are_best_loaded_without_threads():
    finding = findings_of(threaded())[0]
    assert (finding.cause, finding.gain_basis) == ("handoff", "ceiling")
    assert finding.setting == "grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)"


def test_samples_that_wait_keep_their_threads():
    finding = findings_of(threaded(blocked_us=1000))[0]
    assert finding.advice.startswith("Hand over larger pieces.") and "num_threads=0" not in finding.advice


@pytest.mark.parametrize(
    "job", [{"stage_cpu_s": 6}, {"background_s": 0}, {"blocked_us": 7900}, {"background_s": 1, "call_s": 1}]
)
def test_the_handover_is_not_blamed_for_other_waits(job):
    assert "handoff" not in [each.cause for each in findings_of(threaded(**job))]


@pytest.mark.slow
def test_real_nodes_give_the_same_batches_and_their_stages():
    pytest.importorskip("torchdata.nodes")
    done, [trial] = watched(sys.executable, tiny_samples.__file__, "nodes-unthreaded", "3000")
    assert result_in(done.stdout) == tiny_samples.train("nodes-unthreaded", 3000)
    assert trial["samples"] == trial["calls"] * tiny_samples.BATCH_SIZE > 0
    assert "load" in [stage["name"] for stage in trial["stages"]]
