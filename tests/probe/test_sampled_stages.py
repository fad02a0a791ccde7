"""Once a trial is no longer young, only some batches have their stages timed, and they stand for the others."""

import multiprocessing
import threading
import time
from collections import Counter
from types import SimpleNamespace

import pytest
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from dltui.datasets.transforms import Compose
from dltui.frameworks.torch.timing.fetch import FetchMeter, time_fetches
from dltui.frameworks.torch.timing.prefetch import time_receiving
from dltui.probe.measure.spans import open_stage, sampled_span, span
from dltui.probe.transport.reporter import Reporter

BATCHES, SIZE, LONGEST_STRIDE = 200, 8, 30


def flip(number):
    return -number


class Images:
    def __init__(self):
        self.transform, self.open_stages = Compose([flip]), set()

    def __getitem__(self, index):
        with sampled_span("read"):
            self.open_stages.add(open_stage(threading.get_ident()))
        with span("own"):
            time.sleep(0.0002)
        return self.transform(index)


def reporter_and_spans(is_young):
    connection = SimpleNamespace(reporters=[], is_young=is_young, lost=False, guarded=lambda action: action())
    reporter, spans = Reporter(connection, "key"), []
    reporter.add_span = spans.append
    return reporter, spans


def timed_and_counted(spans):
    counted = Counter()
    for name, *_, calls, weight in spans:
        counted[name] += calls * weight
    return Counter(name for name, *_ in spans), counted


@pytest.mark.parametrize("is_young", [True, False])
def test_the_stages_of_a_fetch(is_young):
    (reporter, spans), dataset = reporter_and_spans(is_young), Images()
    meter, fetcher = FetchMeter(reporter, dataset, 1.0), _MapDatasetFetcher(dataset, True, list, False)
    meter.tracer.is_off = True
    time_fetches(fetcher, meter)
    assert all(fetcher.fetch([-1] * SIZE) == [1] * SIZE for _ in range(BATCHES))
    timed, counted = timed_and_counted(spans)
    assert timed["own"] == BATCHES * SIZE and dataset.open_stages == {"read"}
    assert timed["fetch"] == BATCHES if is_young else timed["fetch"] < BATCHES
    assert counted["fetch"] == counted["read"] == counted["flip"] == SIZE * counted["collate"]
    assert BATCHES - LONGEST_STRIDE <= counted["collate"] <= BATCHES


@pytest.mark.parametrize("is_young", [True, False])
def test_receiving_and_pinning(is_young):
    (reporter, spans), queue = reporter_and_spans(is_young), multiprocessing.Queue()
    time_receiving(queue, reporter, pins=True)
    for message in [*((number, "batch") for number in range(BATCHES)), "the end"]:
        queue.put(message)
        assert queue.get(timeout=60) == message
    timed, counted = timed_and_counted(spans)
    assert timed["receive"] == BATCHES if is_young else timed["receive"] < BATCHES
    assert BATCHES - LONGEST_STRIDE <= counted["receive"] == counted["pin"] <= BATCHES
