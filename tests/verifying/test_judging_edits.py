"""Real DataLoaders, examined in this process before and after an edit."""

import json
import os
import random
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from dltui.analysis.verifying import judging
from dltui.analysis.verifying.unseen import notes_on_what_was_not_seen
from dltui.frameworks.torch.held.deliveries import Deliveries
from dltui.frameworks.torch.held.loader import HeldDataLoader
from dltui.frameworks.torch.spec import TORCH_MODULE
from dltui.probe.safety.patching import Patches
from dltui.trial.held.holding import Holding
from dltui.trial.held.seeding import SEEDING
from dltui.trial.verifying import examining, limits
from dltui.trial.verifying.readings import Reader

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")]
TABLE = np.random.default_rng(0).normal(size=(42, 8)).astype("float32")


class Rows(Dataset):
    def __init__(self, change=lambda row: row, length=42):
        self.table, self.change, self.length = TABLE.copy(), change, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return {"x": self.change(self.table[index % 42]), "y": index % 5}


class Cached(Rows):
    def __init__(self, change):
        super().__init__(change)
        self.cache = {}

    def __getitem__(self, index):
        return self.cache.setdefault(index, super().__getitem__(index))


class WholeBatches(Rows):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        rows = torch.arange(42)[index * 8 : index * 8 + 8]
        return {"x": torch.from_numpy(self.table)[rows], "y": rows % 5}


class Stream(IterableDataset):
    def __init__(self, change=lambda row: row, is_shared=True, shuffles=False):
        self.rows, self.is_shared, self.shuffles = Rows(change), is_shared, shuffles

    def __iter__(self):
        indices, worker = list(range(42)), get_worker_info()
        if worker and self.is_shared:
            indices = indices[worker.id :: worker.num_workers]
        if self.shuffles:
            random.shuffle(indices)
        return map(self.rows.__getitem__, indices)


class OwnNoise:
    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)

    def __call__(self, row):
        return row + self.generator.normal(size=8).astype("float32")


def noisy(row):
    return row + np.random.normal(size=8).astype("float32")


def fading(row):
    row *= 0.5
    return row.copy()


def loader(dataset=None, **options):
    return DataLoader(Rows() if dataset is None else dataset, **{"batch_size": 8, **options})


def end_workers(subject):
    subject._iterator = None  # Left to the garbage collector, each persistent worker takes 5 s to end.


@pytest.fixture
def examine(monkeypatch):
    deliveries, patches = Deliveries(), Patches()
    deliveries.install(TORCH_MODULE, patches)
    monkeypatch.setattr(examining, "time_loader", lambda *_: {"laps": [], "yardstick_s": 1.0})
    monkeypatch.setattr(limits, "time", SimpleNamespace(perf_counter=lambda: 0.0))  # No reading ends by the clock.
    monkeypatch.setattr("dltui.trial.held.generators._MOST_OBJECTS", 2000)

    def examine(subject, earlier=None, seed=0, batches=12):
        torch.manual_seed(seed)
        plans = {"0": judging.plan_of(earlier)} if earlier else {}
        held = Holding(HeldDataLoader(subject, [], "train", None, deliveries))
        examined = examining.examine(held, {"salt": "s", "batches": batches, "plans": plans})
        end_workers(subject)
        return json.loads(json.dumps(examined))

    yield examine
    patches.undo()


@pytest.fixture
def judge(examine):
    def judge(before, after, **options):
        first = examine(before)
        return judging.compare([first], [examine(after, first, **options)])

    return judge


def said(verdict):
    return " | ".join(f"{each.field}: {each.how}" for each in verdict.differences)


HARMLESS = {
    "workers": lambda: (loader(shuffle=True), loader(shuffle=True, num_workers=2, persistent_workers=True)),
    "a cache": lambda: (loader(Rows(np.tanh), shuffle=True), loader(Cached(np.tanh), shuffle=True)),
    "whole batches": lambda: (loader(), loader(WholeBatches(), batch_size=None)),
    "a stream for a table": lambda: (loader(), loader(Stream())),
    "an own generator": lambda: (loader(Rows(OwnNoise(1))), loader(Rows(OwnNoise(1)))),
}


@pytest.mark.parametrize("edit", HARMLESS)
def test_a_harmless_edit_is_identical(judge, edit):
    verdict = judge(*HARMLESS[edit]())
    assert (verdict.result, verdict.notes) == ("identical", []), said(verdict)


OTHER_DRAWS = {
    "workers": lambda: (loader(Rows(noisy), shuffle=True), loader(Rows(noisy), shuffle=True, num_workers=2)),
    "a stream's workers persist": lambda: (
        loader(Stream(noisy), num_workers=1),
        loader(Stream(noisy), num_workers=1, persistent_workers=True),
    ),
    "a shuffled stream's workers": lambda: (
        loader(Stream(shuffles=True)),
        loader(Stream(shuffles=True), num_workers=2),
    ),
}


@pytest.mark.parametrize("edit", OTHER_DRAWS)
def test_other_workers_may_draw_other_numbers_and_that_is_said(judge, edit):
    verdict = judge(*OTHER_DRAWS[edit]())
    assert verdict.result == "identical", (said(verdict), verdict.doubts)
    assert "a real run" in verdict.notes[0]


def changed(change):
    return lambda: (loader(), loader(Rows(change)))


def seed_alike(worker):
    np.random.seed(0)


HARMFUL = {
    "x: type: was float32 Tensor and is float64 Tensor, with the same values": changed(lambda row: row.astype(float)),
    "x: shape: was [2, 8] and is [2, 4]": changed(lambda row: row[:4]),
    "x: values: 6 of 6 batches differ, only in the last bits": changed(lambda row: np.nextafter(row, np.float32(9))),
    "NaN or infinite": changed(lambda row: row * np.float32("inf")),
    "in the batch of indices 16, 17, 18": changed(lambda row: row + np.float32(row[0] == TABLE[17, 0])),
    "x: order: 6 of 6 batches hold the same": lambda: (
        loader(),
        loader(collate_fn=lambda rows: torch.utils.data.default_collate(rows[::-1])),
    ),
    "a batch had 8 samples and has 16": lambda: (loader(), loader(batch_size=16)),
    "the dataset had 42 samples and has 41": lambda: (loader(), loader(Rows(length=41))),
    "smaller batch is now dropped": lambda: (loader(Rows(length=9001)), loader(Rows(length=9001), drop_last=True)),
    "it was shuffled, and now": lambda: (loader(shuffle=True), loader()),
    "loaded again": lambda: (loader(Rows(noisy)), loader(Cached(noisy))),
    "when a sample is loaded again": lambda: (loader(Rows(lambda row: row * 0.5)), loader(Rows(fading))),
    "in epoch 2, with persistent workers": lambda: (
        loader(Rows(fading), num_workers=1),
        loader(Rows(fading), num_workers=1, persistent_workers=True),
    ),
    "as the loader delivers them": lambda: (
        loader(Rows(noisy), num_workers=1),
        loader(Rows(noisy), num_workers=1, worker_init_fn=seed_alike),
    ),
    "each epoch draws the same": lambda: (
        loader(Rows(noisy)),
        loader(Rows(noisy), num_workers=1, worker_init_fn=seed_alike),
    ),
    "each worker draws the same": lambda: (
        loader(Rows(OwnNoise(1)), shuffle=True),
        loader(Rows(OwnNoise(1)), shuffle=True, num_workers=2),
    ),
    "x: values: 6 of 6": lambda: (loader(Rows(OwnNoise(1))), loader(Rows(OwnNoise(2)))),
    "has 84, of which 42 repeat others": lambda: (loader(Stream()), loader(Stream(is_shared=False), num_workers=2)),
    "the same samples in another order": lambda: (loader(Stream()), loader(Stream(), num_workers=2)),
    "an epoch had 42 samples and has 40": lambda: (loader(Stream()), loader(Stream(), drop_last=True)),
}


@pytest.mark.parametrize("words", HARMFUL)
def test_a_change_is_named(judge, words):
    verdict = judge(*HARMFUL[words]())
    assert verdict.result == "different" and words in said(verdict), said(verdict)


def test_the_size_of_a_change_is_told_without_the_values(judge):
    [difference] = judge(loader(), loader(Rows(lambda row: row + np.float32(0.001)))).differences
    assert float(difference.detail.split("by about ")[1].split()[0]) == pytest.approx(0.001, rel=0.5)


def test_another_seed_matters_only_to_a_loader_that_draws(judge):
    verdict = judge(loader(shuffle=True), loader(shuffle=True), seed=1)
    assert said(verdict).startswith("order: order: another shuffle of the same samples")
    assert "torch's seed" in verdict.notes[-1]
    assert judge(loader(Rows(noisy)), loader(Rows(noisy), num_workers=1), seed=1).result == "different"
    assert judge(loader(), loader(), seed=1).result == "identical"


def test_what_cannot_be_compared_is_unclear(judge):
    def opaque():
        return loader(collate_fn=lambda rows: {"count": len(rows), "handle": object()})

    verdict = judge(opaque(), opaque())
    assert verdict.result == "unclear" and "Field handle (object)" in verdict.doubts[0]
    before, after = (loader(Stream(noisy, shuffles=True), num_workers=workers) for workers in (0, 2))
    assert judge(before, after).result == "unclear"


class Long(Rows):
    """Its end is far beyond what is read of an epoch."""

    def __init__(self, last=lambda row: row, needs_worker=False):
        super().__init__(length=400)
        self.last, self.needs_worker = last, needs_worker

    def __getitem__(self, index):
        if self.needs_worker and get_worker_info() is None:
            raise OSError("the file is opened in each worker")
        sample = super().__getitem__(index)
        return sample | {"x": self.last(sample["x"])} if index == 399 else sample


def broken(row):
    raise KeyError("Ada Lovelace")


@pytest.mark.parametrize(("workers", "needs_worker"), [(0, False), (1, False), (1, True)])
def test_an_edit_that_raises_late_in_an_epoch_is_different(judge, workers, needs_worker):
    verdict = judge(*(loader(Long(last, needs_worker), num_workers=workers) for last in (np.copy, broken)))
    assert said(verdict).startswith("loading: error: indices that the baseline loaded now raise")
    assert "Lovelace" not in said(verdict)
    assert needs_worker or f"KeyError at test_judging_edits.py:{broken.__code__.co_firstlineno + 1}" in said(verdict)


@pytest.mark.parametrize(("last", "result"), [(np.copy, "identical"), (np.tanh, "unclear")])
def test_a_dataset_that_now_needs_a_worker_is_read_there(judge, last, result):
    assert judge(loader(Long()), loader(Long(last, needs_worker=True), num_workers=1)).result == result


def test_a_baseline_that_raises_late_says_what_was_left_out(judge):
    verdict = judge(loader(Long(broken)), loader(Long(broken)))
    assert "Only the start of each epoch" in verdict.notes[0] and "KeyError" in verdict.notes[0]


def test_a_field_may_be_named_as_an_aspect_of_the_loader(judge):
    def with_length(dtype, **options):
        return loader(collate_fn=lambda rows: {"length": np.ones(len(rows), dtype)}, **options)

    verdict = judge(with_length("int32"), with_length("int64", drop_last=True))
    assert {each.subject for each in verdict.differences} == {"field length", "length"}


@pytest.mark.parametrize(("scale", "result"), [(1.0, "identical"), (2.0, "unclear")])
def test_another_shuffle_hides_no_field_of_the_whole_batch(judge, scale, result):
    def scaled(scale, workers):
        def collate(rows):
            return torch.utils.data.default_collate(rows) | {"scale": scale}

        return loader(Stream(shuffles=True), collate_fn=collate, num_workers=workers, batch_size=7)

    assert judge(scaled(1.0, 0), scaled(scale, 2)).result == result


def test_a_sample_has_one_digest_however_its_batch_is_split():
    reader, rows = Reader("s"), {"x": TABLE[:4], "y": np.arange(4)}
    reader.add(rows, 4)
    reader.add(rows | {"scale": 1.0}, 4)
    reading = reader.reading()
    assert (reading["repeats"], reading["unsplit"]) == (4, ["scale"])


def test_unseeded_generators_draw_apart(judge):
    def drawing(uses_both):
        first, second = random.Random(), random.Random()
        SEEDING.unseeded_randoms.update([first, second])

        def change(row):
            one, other = first.random(), second.random()
            return np.array([one, other if uses_both else one])

        return loader(Rows(change))

    assert judge(drawing(True), drawing(True)).result == "identical"
    assert judge(drawing(True), drawing(False)).result == "different"


def test_draws_that_could_not_be_checked_are_named(judge):
    verdict = judge(*(loader(Rows(lambda _: str(random.random())), num_workers=workers) for workers in (0, 1)))
    assert "field x was not checked" in verdict.notes[1]


class ByEpoch(Rows):
    epoch = 0

    def __getitem__(self, index):
        return self.change(self.table[index]) if self.epoch else self.table[index]


def test_an_epoch_that_the_loop_assigns_is_repeated(examine):
    def train(subject, earlier=None):
        for epoch in range(1):
            subject.dataset.epoch = epoch
            examined = examine(subject, earlier)
        return examined

    first = train(loader(ByEpoch()))
    assert "in the second epoch" in said(judging.compare([first], [train(loader(ByEpoch(np.tanh)), first)]))
    assert notes_on_what_was_not_seen(first, first) == []


def test_what_else_the_loop_does_to_its_loader_is_named(examine):
    def train(subject, log):
        for epoch in range(1):
            subject.dataset.epoch = epoch * 2
            log.append(epoch)
            examined = examine(subject)
        return examined

    examined = train(loader(ByEpoch()), [])
    [note] = notes_on_what_was_not_seen(examined, examined)
    assert f"may change the loader at test_judging_edits.py:{train.__code__.co_firstlineno + 2}. " in note
    edited = examined | {"loop": {"digest": 1, "changes_loader_at": []}, "other_loaders": ["val"]}
    assert "loop was edited too" in (notes := notes_on_what_was_not_seen(examined, edited))[1]
    assert notes[2].startswith("Not compared: val.")


def by_the_clock(row):
    return row + np.float32(time.time_ns() % 100_003)


def by_entropy(row):
    return row + np.float32(os.urandom(1)[0])


@pytest.mark.parametrize(("change", "source"), [(by_the_clock, "the clock"), (by_entropy, "the system's entropy")])
@pytest.mark.parametrize("kind", [Rows, Stream])
def test_a_baseline_that_differs_from_itself_names_the_source(examine, kind, change, source):
    first = examine(loader(kind(change)))
    second = examine(loader(kind(change)), first)
    flaws, sources = judging.flaws_between([first], [second]), judging.sources_of_flaws([first], [second])
    assert sources == [f"The loading reads {source} at test_judging_edits.py:{change.__code__.co_firstlineno + 1}."]
    baseline = {"ranks": [first], "flaws": flaws, "sources": sources}
    assert judging.judge(baseline, [second]).result == "unclear"
    wider = examine(loader(kind(lambda row: change(row).astype(float))), first)
    assert judging.judge(baseline, [wider]).result == "different"


def test_every_rank_counts(examine):
    first = examine(loader())
    same, other = first | {"rank": 1}, examine(loader(Rows(np.tanh)), first) | {"rank": 1}
    assert said(judging.compare([first, same], [first, other])).endswith("(on rank 1)")
    assert judging.compare([first, same], [first]).differences[0].field == "ranks"


def test_an_examination_holds_no_data_and_few_fields(examine):
    def collate(rows):
        return {"name": ["Ada Lovelace"], "id": 19_840_321, "wide": {f"key{at}": at for at in range(120)}}

    stored = json.dumps(examine(loader(batch_size=1, collate_fn=collate), batches=3))
    assert "Lovelace" not in stored and "19840321" not in stored
    assert "key100" not in stored and "other fields" in stored


def test_other_workers_leave_random_fields_unclear_where_the_order_is_not_told(judge, monkeypatch):
    monkeypatch.setattr(HeldDataLoader, "order", lambda *_: None)
    verdict = judge(loader(Rows(noisy)), loader(Rows(noisy), num_workers=2))
    [doubt] = verdict.doubts
    assert (verdict.result, verdict.notes) == ("unclear", []) and "another order" in doubt
