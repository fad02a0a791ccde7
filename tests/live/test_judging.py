"""What a change is promised, and why one is refused."""

import ctypes
import multiprocessing
import os
import random
import threading
from collections import UserDict
from pathlib import Path

import numpy as np
import pytest
import torch
from changing import train
from loadings import (
    PLAIN,
    RANDOM,
    SIZE,
    UNFIT,
    Passes,
    Rows,
    by_way_of_another_program,
    count_calls,
    mix_with_earlier_ones,
)
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from dltui.frameworks.torch.live import judging
from dltui.frameworks.torch.live.advising import obstacle_to_workers

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This DataLoader will create")]

MORE = {2: {"workers": 2}}


def one_epoch(make_rows, changes=None, **options):
    return train(lambda: DataLoader(make_rows(), 3, **{"shuffle": True} | options), changes, epochs=1)


def values_of(run):
    return [value for _, values in run.batches for value in values]


@pytest.mark.parametrize("name", PLAIN)
def test_plain_loading_is_promised_identical_batches(name):
    bare, changed = one_epoch(PLAIN[name]), one_epoch(PLAIN[name], MORE)
    assert changed.outcomes == ["identical"] and changed.workers == [0, 2], changed.answers
    assert (changed.batches, changed.draws) == (bare.batches, bare.draws)


def test_trying_adds_nothing_to_a_datasets_log():
    one_epoch(PLAIN["a log"], {2: {"workers": 2, "allowed": []}})
    assert sorted(map(int, Path("log").read_text().split())) == list(range(SIZE))


@pytest.mark.parametrize(("own", "promise"), [(0, "same_data"), (1, "same_order")])
@pytest.mark.parametrize("name", RANDOM)
def test_random_loading_gets_a_weaker_promise_and_repeats_no_number(name, own, promise):
    changed = one_epoch(RANDOM[name], MORE, num_workers=own)
    assert changed.outcomes == [promise] and changed.workers == [own, 2], changed.answers
    assert len(set(values_of(changed))) == SIZE
    is_seeded_by_torch = name in ("torch", "python and numpy", "seeded anew")
    assert bool(changed.answers[0]["remedy"]) != is_seeded_by_torch


def test_a_promise_that_is_not_allowed_changes_nothing():
    bare = one_epoch(RANDOM["torch"])
    changed = one_epoch(RANDOM["torch"], {2: {"workers": 2, "allowed": ["identical", "same_order"]}})
    (answer,) = changed.answers
    assert (answer["when"], answer["promise"]) == ("not yet", "same_data") and "torch's global" in answer["reason"]
    assert (changed.batches, changed.draws, changed.workers) == (bare.batches, bare.draws, [0])


def test_randomness_that_the_training_does_not_share_keeps_the_order():
    changed = one_epoch(lambda: Rows(lambda *_: np.random.default_rng().random()), MORE)
    assert changed.outcomes == ["same_order"] and len(set(values_of(changed))) == SIZE


@pytest.mark.parametrize("name", UNFIT)
def test_unfit_loading_is_refused_for_what_was_observed_and_left_alone(name):
    make_rows, words = UNFIT[name]
    bare, changed = one_epoch(make_rows), one_epoch(make_rows, MORE)
    assert changed.outcomes == ["refused"] and words in changed.answers[0]["reason"], changed.answers
    assert (changed.batches, changed.draws, changed.workers) == (bare.batches, bare.draws, [0])
    if name == "a shared counter":
        assert changed.loader.dataset.counter.value == SIZE


@pytest.mark.skipif(ctypes.CDLL(None).syscall(444, 0, 0, 1) < 0, reason="this kernel has no Landlock")
def test_another_program_cannot_write_for_a_trial():
    changed = one_epoch(lambda: Rows(by_way_of_another_program), MORE)
    assert changed.outcomes == ["refused"] and all(indices == values for indices, values in changed.batches)


def test_loading_that_waits_for_a_thread_is_refused(monkeypatch):
    monkeypatch.setattr(judging, "LEAST_PATIENCE_S", 0.5)
    job, never = os.getpid(), threading.Event()
    changed = one_epoch(lambda: Rows(lambda *_: os.getpid() == job or never.wait()), MORE)
    assert changed.outcomes == ["refused"] and "gave nothing" in changed.answers[0]["reason"]


def test_values_that_differ_in_their_last_bits_are_not_called_identical():
    changed = one_epoch(lambda: Rows(lambda _, index: index + 1e-7 * (get_worker_info() is None)), MORE)
    assert changed.outcomes == ["same_order"] and "last bits" in changed.answers[0]["reason"]


def test_a_worker_init_fn_with_fixed_seeds_replays_nothing():
    changed = one_epoch(RANDOM["python and numpy"], MORE, num_workers=1, worker_init_fn=seed_by_number)
    assert changed.outcomes == ["same_order"] and len(set(values_of(changed))) == SIZE


def seed_by_number(worker):
    random.seed(worker), np.random.seed(worker)


def test_a_worker_init_fn_that_shares_the_data_out_is_refused():
    def shard(worker):
        get_worker_info().dataset.rest = iter(range(worker, 999, get_worker_info().num_workers))

    changed = one_epoch(lambda: Rows(lambda rows, _: next(rows.rest)), MORE, num_workers=1, worker_init_fn=shard)
    assert changed.outcomes == ["refused"] and values_of(changed) == list(range(SIZE))


@pytest.mark.parametrize(("own", "outcome"), [(0, "refused"), (1, "same_order")])
def test_augmentation_that_mixes_in_earlier_samples_may_move_between_workers(own, outcome):
    changed = one_epoch(lambda: Rows(mix_with_earlier_ones, recent=[]), MORE, num_workers=own)
    assert changed.outcomes == [outcome], changed.answers


def test_workers_that_hold_an_older_dataset_are_not_replaced():
    def step(loader, epoch, number):
        loader.dataset.scale = 2

    def make():
        return DataLoader(Rows(lambda rows, index: rows.scale, scale=1), 3, num_workers=1, persistent_workers=True)

    changed = train(make, MORE, step=step)
    assert changed.outcomes == ["refused"] and set(values_of(changed)) == {1}


@pytest.mark.parametrize("own", [0, 1])
def test_a_sampler_that_shares_the_steps_generator_is_refused(own):
    def make():
        return DataLoader(Rows(), 3, sampler=Passes(size=6), num_workers=own)

    bare, changed = train(make), train(make, MORE)
    assert changed.outcomes == ["refused"] and "generator of its own" in changed.answers[0]["remedy"]
    assert (changed.batches, changed.draws) == (bare.batches, bare.draws)


class Collator:
    def __init__(self, model, uses_weights):
        self.model, self.uses_weights = model, uses_weights

    def __call__(self, samples):
        factor = self.model.weight.item() // 100 if self.uses_weights else self.model.in_features
        return [index * factor for index, _ in samples]


@pytest.mark.parametrize(("uses_weights", "outcome"), [(False, "identical"), (True, "refused")])
def test_a_collate_function_may_hold_the_model_if_it_reads_no_weight(uses_weights, outcome):
    def make():
        return DataLoader(Rows(), 3, collate_fn=Collator(torch.nn.Linear(1, 1), uses_weights))

    def step(loader, epoch, number):
        with torch.no_grad():
            loader.collate_fn.model.weight += 7

    bare, changed = train(make, step=step), train(make, MORE, step=step)
    assert changed.outcomes == [outcome] and changed.batches == bare.batches, changed.answers


class Stream(IterableDataset):
    def __init__(self, is_shared_out):
        self.is_shared_out = is_shared_out

    def __iter__(self):
        info = get_worker_info()
        part = range(info.id, SIZE, info.num_workers) if info and self.is_shared_out else range(SIZE)
        return (index + torch.rand(()) for index in part)


def test_a_stream_takes_only_another_prefetch_from_its_next_epoch():
    def make():
        return DataLoader(Stream(True), 3, num_workers=2)

    bare, changed = train(make), train(make, {1: {"workers": 3}, 2: {"prefetch": 5}})
    assert [each["when"] for each in changed.answers] == ["refused", "next epoch"] and changed.batches == bare.batches
    assert [each["knobs"]["prefetch"] for each in changed.sent if each["type"] == "loader"] == [2, 5]
    assert changed.loader.prefetch_factor == 2


@pytest.mark.parametrize(
    ("make_rows", "words"),
    [
        (Rows, None),
        (RANDOM["torch"], None),
        (lambda: Stream(True), None),
        (lambda: Stream(False), "would repeat all of it"),
        (RANDOM["its own generator"], "same numbers from dataset.own"),
        UNFIT["a shared handle"],
    ],
)
def test_workers_are_advised_only_where_they_give_the_same_data(make_rows, words):
    obstacle = obstacle_to_workers(DataLoader(make_rows(), 3))
    assert (words in obstacle.reason and obstacle.remedy) if words else obstacle is None


def test_a_stream_that_is_built_anew_keeps_its_prefetch_and_is_never_tried():
    sizes = iter([1, 2])

    def make():
        stream = Stream(True)
        stream.names = [0] * next(sizes)
        return DataLoader(stream, 3, num_workers=1)

    changed = train(make, {1: {"prefetch": 5}}, anew=True)
    assert [each["knobs"]["prefetch"] for each in changed.sent if each["type"] == "loader"] == [2, 5]


def test_a_rare_large_sum_keeps_its_last_bits():
    def load(rows, index):
        return (torch.arange(10**6 if index == 50 else 10).float() / 7).sin().sum()

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        bare, changed = (one_epoch(lambda: Rows(load), changes, shuffle=False) for changes in (None, MORE))
    finally:
        torch.set_num_threads(before)
    assert changed.outcomes == ["identical"] and changed.batches == bare.batches


def test_a_shared_value_may_be_read():
    epoch = multiprocessing.Value("i", 7)
    changed = one_epoch(lambda: Rows(lambda rows, index: epoch.value), MORE, num_workers=1)
    assert changed.outcomes == ["identical"] and set(values_of(changed)) == {7}


class Encoding(UserDict):
    def __getstate__(self):
        return {"data": self.data}


def test_what_a_mapping_drops_when_it_is_pickled_is_not_compared():
    def collate(samples):
        batch = Encoding(ids=[index for index, _ in samples])
        batch.note = 1
        return batch

    assert one_epoch(Rows, MORE, collate_fn=collate).outcomes == ["identical"]


@pytest.mark.parametrize("sample", [{"seen": 0}, torch.zeros(2), np.zeros(2)])
def test_batches_that_hold_the_datasets_own_objects_are_not_copied(sample):
    changed = one_epoch(lambda: Rows(lambda *_: sample), MORE, collate_fn=list)
    assert changed.outcomes == ["refused"] and "own objects" in changed.answers[0]["reason"]


@pytest.mark.parametrize(
    ("load", "outcome"),
    [
        (lambda rows, index: count_calls(rows, index) > 40, "refused"),
        (lambda rows, index: rows.seen.append(0) or len(rows.seen) > 40, "refused"),
        (lambda rows, index: rows.cache.setdefault(index, index), "same_order"),
    ],
)
def test_workers_may_keep_a_cache_but_no_count(load, outcome):
    changed = one_epoch(lambda: Rows(load, calls=0, seen=[], cache={}), MORE, num_workers=1)
    assert changed.outcomes == [outcome], changed.answers
