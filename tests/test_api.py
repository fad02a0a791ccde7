"""`dltui.profile`, and through it the timing loop and the user's own objects."""

import collections
import itertools
import time

import numpy as np
import pytest
import torch
from support import named, ticker
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
from warm import warm_processes  # noqa: F401

import dltui
from dltui.probe.measure.batches import count_samples

Pair = collections.namedtuple("Pair", "x y")


@pytest.mark.parametrize(
    "batch",
    [
        torch.zeros(5, 3),
        np.zeros((5, 3)),
        (torch.zeros(5, 3), torch.zeros(5)),
        [torch.zeros(5, 3), torch.zeros(5, 3)],
        Pair(torch.zeros(5), ["a"] * 5),
        {"meta": "x", "image": torch.zeros(5, 3), "nested": {"label": torch.zeros(5)}},
        [torch.zeros(3, size) for size in range(1, 6)],
        [{"x": 1}] * 5,
        ["text"] * 5,
    ],
)
def test_samples_are_counted_in_any_shape_of_batch(batch):
    assert count_samples(batch) == 5


@pytest.mark.slow
def test_a_dataloader_keeps_its_own_settings_and_is_left_as_it_was():
    loader = DataLoader(TensorDataset(torch.arange(50)), batch_size=8, num_workers=1)
    methods = dict(vars(torch.utils.data.dataloader._BaseDataLoaderIter))
    result = dltui.profile(loader, epochs=2, workers=[0, 1])
    assert [(trial["calls"], trial["samples"], trial["order_correlation"]) for trial in result["trials"]] == [
        (14, 100, 1)
    ] * 2
    assert result["knobs"]["batch_size"] == 8 and loader.num_workers == 1
    assert result["samples_per_s"] == max(trial["samples_per_s"] for trial in result["trials"])
    assert dict(vars(torch.utils.data.dataloader._BaseDataLoaderIter)) == methods


@pytest.mark.slow
def test_an_iterable_dataset_gets_a_dataloader():
    class Counting(IterableDataset):
        def __iter__(self):
            return ({"index": index} for index in reversed(range(40)))

    result = dltui.profile(Counting(), epochs=1, batch_size=10)
    assert (result["samples"], result["order_correlation"]) == (40, -1)


@pytest.mark.slow
def test_latencies_hold_the_loaders_own_stopwatch():
    inside = []

    def timed():
        for pause in itertools.cycle([0.002, 0.002, 0.02]):
            began = time.perf_counter()
            time.sleep(pause)
            inside.append((time.perf_counter() - began) * 1000)
            yield 0

    result = dltui.profile(timed, calls=30, warmup=3)
    latency = result["latency_ms"]
    assert len(inside) == 33 and result["calls"] == 30
    assert latency["p50"] >= np.median(inside[3:]) * 0.99 and latency["max"] >= max(inside[3:])
    assert latency["mean"] * 30 == pytest.approx(result["wait_share"] * result["seconds"] * 1000)


@pytest.mark.slow
def test_warm_up_is_left_out():
    def slow_start():
        time.sleep(1.5)
        yield from itertools.repeat(0)

    result = dltui.profile(slow_start, calls=5, warmup=1)
    assert result["first_sample_s"] >= 1.5 > result["seconds"]


@pytest.mark.slow
def test_the_simulated_step_is_not_waiting():
    result = dltui.profile(itertools.repeat(0), calls=30, step_ms=20)
    assert result["wait_share"] < 0.5 and result["seconds"] >= 0.58


@pytest.mark.slow
def test_what_was_not_measured_is_null():
    result = dltui.profile(itertools.repeat(0), calls=2)
    assert [result[name] for name in ("epoch_s", "order_correlation", "samples_per_s_interval")] == [None] * 3
    assert result["stages"] == result["queues"] == []


@pytest.mark.slow
def test_nested_spans_are_stages_that_do_not_overlap():
    def staged():
        while True:
            with dltui.span("outer"), dltui.span("inner"):
                time.sleep(0.01)
            yield 0

    stages = named(dltui.profile(staged, calls=10)["stages"])
    assert stages["inner"]["calls"] == 10 and stages["inner"]["mean_ms"] >= 10 > stages["inner"]["cpu_ms"]
    assert stages["outer"]["share"] < 0.5


def test_a_span_outside_a_session_does_nothing():
    with dltui.span("idle") as value:
        assert value is None


@pytest.mark.slow
def test_a_source_by_name_sweeps_its_parameters():
    result = dltui.profile(ticker(), calls=5, size=[2, 6], repeat=2)
    assert [trial["samples"] for trial in result["trials"]] == [10, 30, 10, 30]


@pytest.mark.slow
def test_a_failing_loader_is_a_failed_trial_and_a_bad_knob_raises():
    assert dltui.profile(lambda: (1 / 0 for _ in "x"), calls=1)["error"] == "ZeroDivisionError: division by zero"
    with pytest.raises(ValueError, match="did you mean 'step_ms'"):
        dltui.profile(range(9), calls=1, stepms=1)
