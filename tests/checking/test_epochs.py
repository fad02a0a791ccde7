"""Problems of samplers, workers, ranks and splits, each beside the sound loader that looks like it."""

import random
import time
from types import SimpleNamespace

import pytest
import torch
from checked_loaders import Made, check, check_dataset, found, train
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    get_worker_info,
    random_split,
)

from dltui.trial.checking import loops

ROWS = torch.rand(101, 20, generator=torch.Generator().manual_seed(0))
DATA = TensorDataset(ROWS, torch.arange(101) % 3)


class EveryOther:
    """It shards a sampler's indices, as a trainer's wrapper does."""

    def __init__(self, sampler, rank):
        self.sampler, self.rank = sampler, rank

    def __iter__(self):
        return iter(list(self.sampler)[self.rank :: 2])


def train_with(sampler, told=None):
    loader = DataLoader((told or sampler).dataset, 4, sampler=sampler, drop_last=True)
    for epoch in range(2):
        (told or sampler).set_epoch(epoch)
        for _ in loader:
            pass


def sharded_twice(rank):
    sampler = DistributedSampler(DATA, 2, rank)
    train_with(EveryOther(sampler, rank), sampler)


RANKS = {
    "sharded once, with padding": (lambda rank: train_with(DistributedSampler(DATA, 2, rank)), []),
    "sharded twice": (sharded_twice, [("error", "partial_epoch")]),
    "seeds differ": (
        lambda rank: train_with(DistributedSampler(DATA, 2, rank, seed=9 * rank)),
        [("error", "partial_epoch")],
    ),
    "too many shards": (lambda rank: train_with(DistributedSampler(DATA, 4, rank)), [("warning", "partial_epoch")]),
    "split by rank, and then sharded": (
        lambda rank: train_with(DistributedSampler(Subset(DATA, range(rank, 100, 2)), 2, rank)),
        [("warning", "partial_epoch")],
    ),
    "not sharded": (lambda: train(DataLoader(DATA, 4, shuffle=True)), [("warning", "duplicate_samples")]),
    "each has its own data": (lambda rank: train(DataLoader(Subset(DATA, range(rank, 100, 2)), 4, shuffle=True)), []),
    "each draws by weight": (lambda: train(DataLoader(DATA, 4, sampler=WeightedRandomSampler([1] * 101, 101))), []),
}


@pytest.mark.parametrize("name", RANKS)
def test_ranks_are_judged_together(name):
    script, expected = RANKS[name]
    assert found(check(script, world_size=2)) == expected


SAMPLERS = {
    "a weight for each class": (WeightedRandomSampler([1] * 40, 400), [("warning", "partial_epoch")]),
    "made for a smaller dataset": (RandomSampler(TensorDataset(ROWS[:50])), [("warning", "partial_epoch")]),
    "two weights": (WeightedRandomSampler([1, 1], 101), [("error", "partial_epoch")]),
    "weights of zero": (WeightedRandomSampler([1] * 40 + [0] * 61, 400), []),
    "with replacement": (RandomSampler(DATA, replacement=True), []),
    "a short epoch": (RandomSampler(DATA, num_samples=20), []),
    "a chosen part": (SubsetRandomSampler(range(50)), []),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_only_a_part_that_is_not_meant_is_a_problem(name):
    sampler, expected = SAMPLERS[name]
    assert found(check_dataset(DATA, sampler=sampler)) == expected


class Buckets:
    def __init__(self, *sizes):
        self.groups = [rows.tolist() for rows in torch.arange(101).split(sizes)]

    def __iter__(self):
        for group in self.groups:
            drawn = random.sample(group, len(group))
            yield from (drawn[at : at + 8] for at in range(0, len(group) - 7, 8))


@pytest.mark.parametrize(
    ("sizes", "expected"), [((43, 23, 7, 7, 7, 7, 7), [("warning", "partial_epoch")]), ((15, 15, 15, 15, 41), [])]
)
def test_samples_that_never_come_are_told_from_tails_that_change(sizes, expected):
    assert found(check(lambda: train(DataLoader(DATA, batch_sampler=Buckets(*sizes))))) == expected


@pytest.mark.parametrize(
    ("condition", "is_found"),
    [
        ("args.is_on", True),
        ("is_on", True),
        ("epoch > 0", False),
        ("epoch", False),
        ("has_begun", False),
        ("epoch > 0 or args.is_on", False),
    ],
)
def test_a_call_that_a_setting_switches_off_is_no_call(condition, is_found):
    source = f"""
has_begun = False
for epoch in range(2):
    if {condition}:
        loader.sampler.set_epoch(epoch)
    for _ in loader:
        has_begun = True
"""

    def script():
        train_loader = DataLoader(DATA, 4, sampler=DistributedSampler(DATA, 1, 0))
        exec(source, {"loader": train_loader, "args": SimpleNamespace(is_on=False), "is_on": False})

    document = check(script)
    assert found(document) == ([("warning", "repeated_order")] if is_found else [])
    assert ("repeated_order" in document["not_checked"]) is not is_found


def never_told():
    train(DataLoader(DATA, 4, sampler=DistributedSampler(DATA, 1, 0)))


def made_for_each_epoch():
    for epoch in range(2):
        for _ in DataLoader(DATA, 4, sampler=DistributedSampler(DATA, 1, 0, seed=epoch)):
            pass


def sorted_by_class():
    train(DataLoader(TensorDataset(ROWS, torch.arange(101) // 40), 4))


def a_series():
    train_loader = DataLoader(Made(lambda at: (ROWS[at : at + 8], ROWS[at + 8]), 90), 4)
    train(train_loader)


@pytest.mark.parametrize(("outer", "is_found"), [("if True:", False), ("for epoch in range(2):", True)])
def test_one_pass_over_a_shuffled_list_repeats_no_order(outer, is_found, monkeypatch):
    frames = loops.users_frames
    monkeypatch.setattr(loops, "users_frames", lambda: [each for each in frames() if "train_loader" in each.f_globals])

    def script():
        train_loader = DataLoader(DATA, 4, sampler=torch.randperm(len(DATA)).tolist())
        exec(f"{outer}\n    for batch in train_loader:\n        pass", {"train_loader": train_loader})

    assert found(check(script)) == ([("warning", "repeated_order")] if is_found else [])


def test_a_constant_is_one_class_only_if_the_loop_takes_it_for_a_label():
    pairs = TensorDataset(ROWS, torch.full((len(ROWS),), 4))

    def counted():
        for _rows, tiles in DataLoader(pairs, 4, shuffle=True):
            print(tiles)

    def labelled():
        for _rows, labels in DataLoader(pairs, 4, shuffle=True):
            print(labels)

    assert (found(check(counted)), found(check(labelled))) == ([], [("warning", "one_class")])


def test_an_order_that_never_changes_is_found(monkeypatch):
    monkeypatch.setattr("dltui.frameworks.torch.held.epochs._may_set_it_later", lambda: False)  # This file names it.
    assert found(check(never_told)) == found(check(sorted_by_class)) == [("warning", "repeated_order")]
    assert found(check(made_for_each_epoch)) == found(check(a_series)) == []


def split(training, validation):
    val_loader = DataLoader(validation, 8)
    train(DataLoader(training, 8, shuffle=True))
    return val_loader


def noisy(rows):
    def load(index):
        row = rows[index]
        return row + torch.randn(20)

    return Made(load, len(rows))


def windows(rows):
    return Made(lambda at: rows[at : at + 8], len(rows) - 8)


RECORDS = [{"row": row} for row in ROWS]
FIRST, SECOND = random_split(DATA, [81, 20])
SPLITS = {
    "the whole for training": (DATA, SECOND, [("error", "validation_leak")]),
    "copies": (TensorDataset(ROWS[:90].clone()), TensorDataset(ROWS[70:].clone()), [("error", "validation_leak")]),
    "augmented copies": (noisy(ROWS[:90].clone()), noisy(ROWS[70:].clone()), [("error", "validation_leak")]),
    "a few augmented copies": (noisy(ROWS[:76].clone()), noisy(ROWS[70:].clone()), [("warning", "validation_leak")]),
    "oversampled, and then split": (RECORDS[:90] + RECORDS[:40], RECORDS[40:60], [("error", "validation_leak")]),
    "split, and then oversampled": (RECORDS[:80] + RECORDS[:40], RECORDS[80:], []),
    "a small table for both": (RECORDS[:9] * 9, RECORDS[:9], []),
    "a clean split": (FIRST, SECOND, []),
    "a clean split, augmented": (noisy(ROWS[:70]), noisy(ROWS[70:]), []),
    "windows that overlap at the border": (windows(ROWS[:70]), windows(ROWS[63:]), []),
    "a few phrases": (Made(lambda at: ROWS[at % 5]), Made(lambda at: ROWS[at % 5], 5), []),
}


@pytest.mark.parametrize("name", SPLITS)
def test_validation_samples_are_looked_for_in_the_training(name):
    training, validation, expected = SPLITS[name]
    document = check(lambda: split(training, validation))
    assert found(document) == expected
    assert "validation_leak" in document["checked"]


def test_each_call_of_a_line_has_its_own_role():
    def make(train_set, valid_set):
        return DataLoader(train_set, 8, shuffle=True), DataLoader(valid_set, 8)

    def script():
        loaders = make(DATA, SECOND)
        train(loaders[0])

    assert "of the loader val (" in check(script)["problems"][0]["message"]


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return ((ROWS[at], at % 3) for at in self.rows(get_worker_info()))


STREAMS = {
    "not sharded": (lambda _: range(101), [("error", "duplicate_samples")]),
    "shuffled, and not sharded": (lambda _: random.sample(range(101), 101), [("error", "duplicate_samples")]),
    "sharded": (lambda worker: range(worker.id if worker else 0, 101, 2), []),
    "sharded twice": (
        lambda worker: range(3 * worker.id, 101, 4) if worker else range(101),
        [("warning", "partial_epoch")],
    ),
    "drawn with replacement": (lambda _: random.choices(range(101), k=101), []),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STREAMS)
def test_the_workers_of_a_stream_are_compared(name):
    rows, expected = STREAMS[name]
    assert found(check_dataset(Stream(rows), shuffle=False, num_workers=2, batch_size=32)) == expected


@pytest.mark.slow
def test_a_stream_that_is_not_read_to_its_end_is_tried_for_one(monkeypatch):
    monkeypatch.setattr("dltui.trial.checking.examiner.MOST_SAMPLES", 128)
    stream = Stream(lambda _: random.sample(range(101), 101))
    assert found(check_dataset(stream, shuffle=False, num_workers=2, batch_size=32)) == [("error", "duplicate_samples")]


def test_a_huge_dataset_is_not_shuffled_and_it_says_so(monkeypatch):
    monkeypatch.setattr("dltui.trial.checking.case.MOST_SAMPLES", 64)
    document = check_dataset(Made(lambda at: ROWS[at % 101] + at, 100_000_000))
    assert (found(document), document["samples"]) == ([], 64)
    assert "over 3" in document["not_checked"]["partial_epoch"]


def test_a_sample_that_never_comes_is_given_up_on(monkeypatch):
    for name in ("_FIRST_EPOCH_S", "_FIRST_PATIENCE_S", "_EACH_KIND_S"):
        monkeypatch.setattr(f"dltui.trial.checking.examiner.{name}", 0.02)
    monkeypatch.setattr("dltui.trial.checking.pace._PATIENCE_S", 0.02)
    document = check_dataset(Made(lambda _: time.sleep(1000)), is_timed=True)
    assert (found(document), document["samples"]) == ([], 0)
    assert {"bad_values", "drifting_samples"} <= document["not_checked"].keys()


@pytest.mark.slow
def test_workers_are_given_small_batches_where_their_own_would_take_too_long(monkeypatch):
    monkeypatch.setattr("dltui.trial.checking.pace._SLOW_BATCH_S", -1)
    document = check_dataset(Made(lambda at: ROWS[at] / (at != 7), 16), num_workers=1)
    assert [(each["kind"], each["index"]) for each in document["problems"]] == [("bad_values", 7)]
    assert "padding" in document["not_checked"]
