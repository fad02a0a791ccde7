"""Stored samples that change from visit to visit, and what only looks like that."""

import copy
import inspect
import json
import random
import weakref
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from measurements import measured
from torch.utils.data import ConcatDataset, Subset, default_collate
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from dltui.analysis.findings import findings_of
from dltui.engine.recording.drift import DriftFinder
from dltui.frameworks.torch.timing import rewrites, write_tracer
from dltui.frameworks.torch.timing.fetch import FetchMeter, time_fetches
from dltui.probe.safety.tracers import is_anyone_tracing
from dltui.probe.transport.reporter import Reporter

pytestmark = pytest.mark.skipif(is_anyone_tracing(), reason="nothing is traced beside another tracer")
LENGTH, BATCH = 16, 4


@pytest.fixture(autouse=True)
def with_time_enough(monkeypatch):
    monkeypatch.setattr(rewrites, "_RESERVE_NS", 10**12)
    monkeypatch.setattr(rewrites, "_FIRST_NS", 10**12)
    monkeypatch.setattr(write_tracer, "_MOST_NS", 10**12)


class Stored:
    def __init__(self, load):
        self.load, self.epoch, self.random = load, 0, np.random.default_rng(0)
        self.images = self.random.random((LENGTH + 4, 3, 12, 12), dtype="float32")
        self.rows = [
            {"boxes": torch.tensor([[50.0, 60, 90, 99 + at]]), "tokens": [5, 6, 7, at], "text": "Why?", "price": 7.3}
            for at in range(LENGTH)
        ]
        self.paths = [f"photo {at}.png" for at in range(LENGTH)]
        self.people = list(range(70_000, 70_000 + LENGTH))
        self.cache = {}
        self.visits = np.full(LENGTH, 7)
        self.scratch = self.images.copy()

    def __len__(self):
        return LENGTH

    def __getitem__(self, index):
        return self.load(self, index)

    def noise(self):
        return self.random.normal(0, 0.05, self.images.shape[1:]).astype("float32")


def drift_in(dataset, collate=list, step=None, between=None, anew=False, epochs=4):
    """The first hazard's facts. With `anew`, each epoch has its own copy of the dataset, as new workers have."""
    records, order = [], random.Random(0)
    connection = Mock(reporters=[], lost=False, is_young=True, guarded=lambda action: action())
    connection.report_fault = lambda error: pytest.fail(repr(error))
    connection.send = lambda record, *_: records.append(json.loads(json.dumps(record)))
    meter = None
    for epoch in range(epochs):
        own = copy.deepcopy(dataset) if anew else dataset
        if anew or meter is None:
            meter = FetchMeter(Reporter(connection, "loader"), own, 1.0)
        own.epoch = epoch
        fetcher = _MapDatasetFetcher(own, True, collate, False)
        time_fetches(fetcher, meter)
        indices = order.sample(range(LENGTH), LENGTH)
        for start in range(0, LENGTH, BATCH):
            batch = fetcher.fetch(indices[start : start + BATCH])
            if step:
                step(batch)
        if between:
            between(own)
    finder = DriftFinder()
    hazards = [finder.take(record) for record in records if record["type"] == "rewrite"]
    return next((hazard["facts"] for hazard in hazards if hazard), None)


def normalised(data, index):
    image = torch.from_numpy(data.images[index])
    image.sub_(0.5).div_(0.25)  # here
    return image + torch.from_numpy(data.noise())


def moved_boxes(data, index):
    boxes = data.rows[index]["boxes"]
    boxes -= data.random.integers(-9, 9)  # here
    return boxes


def appended(data, index):
    tokens = data.rows[index]["tokens"]
    tokens.append(2)  # here
    return torch.tensor(tokens)


def prompted(data, index):
    row = data.rows[index]
    row["text"] = "Question: " + row["text"]  # here
    return row["text"]


def noise_written_back(data, index):
    data.images[index] = data.images[index] + data.noise()  # here
    return data.images[index].copy()


def masked(data, index):
    image = data.images[index]
    image[data.noise() > 0.05] = 0  # here
    return image


def faded_in_a_cache(data, index):
    image = data.cache.setdefault(data.paths[index], data.noise())
    image *= 0.9  # here
    return image


def faded_under_a_persons_number(data, index):
    image = data.cache.setdefault(data.people[index], data.noise())
    image *= 0.9  # here
    return image


def overlapping_windows(data, index):
    window = data.images[index : index + 4]
    window *= 0.9  # here
    return window


def scaled_target(data, index):
    row = data.rows[index]
    row["price"] = row["price"] / 10  # here
    return torch.tensor(row["price"])


def line_of(function):
    lines, first = inspect.getsourcelines(function)
    return f"test_drift.py:{first + next(at for at, line in enumerate(lines) if '# here' in line)}"


@pytest.mark.parametrize(
    ("load", "name"),
    [
        (normalised, "dataset.images[{}]"),
        (moved_boxes, "dataset.rows[{}]['boxes']"),
        (appended, "dataset.rows[{}]['tokens']"),
        (prompted, "dataset.rows[{}]['text']"),
        (noise_written_back, "dataset.images[{}]"),
        (masked, "dataset.images[{}]"),
        (faded_in_a_cache, "dataset.cache[...]"),
        (faded_under_a_persons_number, "dataset.cache[...]"),
        (overlapping_windows, "dataset.images[{}]"),
        (scaled_target, "dataset.rows[{}]['price']"),
    ],
)
def test_a_drift_is_found_at_its_line(load, name):
    facts = drift_in(Stored(load))
    assert (facts["name"], facts["line"]) == (name.format(facts["index"]), line_of(load))


def augmented(data, index):
    image = data.images[index].copy()
    image *= data.random.random() + data.epoch
    return image


def centred(data, index):
    image = data.images[index]
    image -= image.mean()
    image /= image.std() + 1e-5
    return image


def counted(data, index):
    data.visits[index] += 1
    data.rows[index].setdefault("seen", 0.5)
    data.rows[index]["seen"] += 0.37
    return data.images[index], int(data.visits[index])


def cached(data, index):
    return data.cache.setdefault(index, data.noise())


def kept_beside_its_source(data, index):
    data.rows[index]["image"] = data.images[index] * (1 + data.epoch)
    return data.rows[index]


def made_in_a_buffer(data, index):
    data.scratch[index] = data.images[index]
    data.scratch[index] += data.noise()
    return data.scratch[index]


def made_in_a_buffer_on_one_line(data, index):
    return torch.from_numpy(data.scratch[index]).copy_(plain(data, index)).add_(torch.from_numpy(data.noise()))


def made_in_a_cleared_buffer(data, index):
    data.scratch[index] *= 0
    data.scratch[index] += data.images[index] + data.noise()
    return data.scratch[index]


def shuffled(data, index):
    data.random.shuffle(data.images[index].reshape(-1))
    return data.images[index]


def clipped(data, index):
    return np.clip(data.images[index], 0, 0.9, out=data.images[index])


def with_a_history(data, index):
    data.cache.setdefault(index, []).append(data.epoch + 5)
    return data.images[index] + data.noise()


@pytest.mark.parametrize(
    "load",
    [
        augmented,
        centred,
        counted,
        cached,
        kept_beside_its_source,
        made_in_a_buffer,
        made_in_a_buffer_on_one_line,
        made_in_a_cleared_buffer,
        shuffled,
        with_a_history,
    ],
)
def test_a_sound_dataset_does_not_drift(load):
    assert drift_in(Stored(load)) is None


def test_a_buffer_that_begins_with_rubbish_does_not_drift():
    dataset = Stored(made_in_a_buffer)
    dataset.scratch = dataset.random.normal(0, 9, dataset.images.shape)
    assert drift_in(dataset) is None


def test_a_refilled_buffer_does_not_drift():
    def refill(data):
        data.images[:] = data.random.random(data.images.shape)

    assert drift_in(Stored(clipped), between=refill) is None


def test_new_workers_begin_afresh_unless_samples_overlap():
    assert drift_in(Stored(normalised), anew=True) is None
    assert drift_in(Stored(overlapping_windows), anew=True)["line"] == line_of(overlapping_windows)


def plain(data, index):
    return torch.from_numpy(data.images[index])


def test_a_collate_function_that_writes_through():
    def collate(images):
        for image in images:
            image /= 2  # here
        return torch.stack(images)

    assert drift_in(Stored(plain), collate)["line"] == line_of(collate)


def test_a_loop_that_writes_through():
    def step(images):
        for image in images:
            image /= 2

    assert drift_in(Stored(plain), step=step)["is_by_the_loop"]
    assert drift_in(Stored(plain), default_collate, step=step) is None


@pytest.mark.parametrize("keep", [torch.Tensor.requires_grad_, lambda table: list(map(torch.nn.Parameter, table))])
def test_values_that_are_learnt_for_each_sample_do_not_drift(keep):
    @torch.no_grad()
    def step(codes):
        for code in codes:
            code *= 0.9

    dataset = Stored(lambda data, index: data.codes[index])
    dataset.codes = keep(torch.rand(LENGTH, 8))
    assert drift_in(dataset, step=step) is None


def test_a_curriculum_that_the_loop_applies_to_the_store_is_no_drift():
    def harden(data):
        data.images *= 0.9

    assert drift_in(Stored(plain), default_collate, between=harden) is None


def test_the_store_is_found_behind_torchs_wrappers():
    dataset = ConcatDataset([Subset(Stored(cached), [0, 1]), Subset(Stored(normalised), range(15, 1, -1))])
    assert drift_in(dataset)["name"].startswith("dataset.datasets[1].dataset.images[")


def test_nothing_of_the_dataset_is_kept():
    dataset = Stored(normalised)
    watch, images = rewrites.RewriteWatch(Mock(), is_in_consumer=True), weakref.ref(dataset.images)
    fetcher = SimpleNamespace(dataset=dataset)
    visit = watch.before(fetcher, [3, 4], Mock(added_ns=0))
    watch.after(fetcher, visit, [dataset[3], dataset[4]])
    del dataset, fetcher
    assert visit.pieces and images() is None


def test_the_finding_leads_a_loader_that_keeps_up():
    entry = measured(wait=0.01)
    facts = entry.trial.sample_faults["drifting_samples"] = drift_in(Stored(appended))
    finding = findings_of(entry)[0]
    assert (finding.cause, finding.line) == ("drifting_samples", line_of(appended))
    assert f"index {facts['index']} lengthens" in finding.evidence
