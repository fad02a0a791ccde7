"""Each promise, held against the same training without dltui."""

import copy
import os
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from changing import ask, await_copies, probing, train
from hypothesis import given, settings
from hypothesis import strategies as st
from loadings import RANDOM, SIZE, Passes, Repeating, Resumable, Rows, Steered, count_calls
from torch.utils.data import DataLoader, DistributedSampler, RandomSampler, WeightedRandomSampler, get_worker_info

from dltui.protocol.promises import weakest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This DataLoader will create")]

DATASETS = {
    "plain": lambda: Rows(lambda rows, index: index * rows.scale, scale=1),
    "a position": lambda: Rows(count_calls, calls=0, scale=1),
    "a rare draw": lambda: Rows(lambda rows, index: float(index == 41 and torch.rand(()))),
    **{name: RANDOM[name] for name in ("torch", "python and numpy", "a transform's generator")},
}
SAMPLERS = {
    "in order": lambda generator: None,
    "shuffled": lambda generator: RandomSampler(range(SIZE), generator=generator),
    "with replacement": lambda generator: RandomSampler(range(SIZE), True, generator=generator),
    "weighted": lambda generator: WeightedRandomSampler([1] * SIZE, SIZE, False, generator),
    "distributed": lambda generator: DistributedSampler(range(SIZE), 1, 0),
    "passes": Passes,
    "resumable": lambda generator: Resumable(),
    "steered": lambda generator: Steered(),
}
INITS = {"none": None, "by number": random.seed, "by torch": lambda _: np.random.seed(torch.initial_seed() % 2**32)}

wishes = st.fixed_dictionaries(
    {"workers": st.sampled_from([2, 3, 1, 0])}, optional={"prefetch": st.integers(1, 4), "persistent": st.just(1)}
)


@pytest.mark.timeout(600)
@settings(max_examples=30)
@given(
    dataset=st.sampled_from(list(DATASETS)),
    sampler=st.sampled_from(list(SAMPLERS)),
    init=st.sampled_from(list(INITS)),
    own=st.sampled_from([{}, {"num_workers": 1}, {"num_workers": 2, "persistent_workers": True}]),
    has_generator=st.booleans(),
    anew=st.booleans(),
    changes=st.dictionaries(st.integers(1, 30), wishes, min_size=1, max_size=2),
    left_at=st.sampled_from([None, 11]),
    edited_at=st.sampled_from([None, (1, 0), (1, 9), (2, 5)]),
)
def test_every_promise_holds(dataset, sampler, init, own, has_generator, anew, changes, left_at, edited_at):
    def make():
        generator = torch.Generator().manual_seed(5) if has_generator else None
        indices = SAMPLERS[sampler](generator)
        return DataLoader(
            DATASETS[dataset](), 3, sampler=indices, generator=generator, worker_init_fn=INITS[init], **own
        )

    def run(changes):
        places = []

        def step(loader, epoch, number):
            places.append(getattr(loader.sampler, "place", None))
            if (epoch, number) == edited_at:
                loader.dataset.scale = loader.sampler.offset = 2
            return (epoch, number) == (0, left_at)

        return train(make, changes, epochs=3, step=step, anew=anew), places

    (bare, bare_places), (changed, places) = run(None), run(changes)
    made = [each["promise"] for each in changed.answers if each["when"] in ("now", "next epoch")]
    promise = weakest(["identical", *made])
    assert list(map(len, changed.epochs)) == list(map(len, bare.epochs)) and places == bare_places
    if promise == "identical":
        assert (changed.batches, changed.draws) == (bare.batches, bare.draws)
    elif promise == "same_order":
        assert [each[0] for each in changed.batches] == [each[0] for each in bare.batches]
        assert changed.draws == bare.draws
    elif sampler not in ("with replacement", "passes"):
        assert Counter(in_epoch(changed, 2, field=0)) == Counter(in_epoch(bare, 2, field=0))
    if dataset in RANDOM:
        assert repeats(changed) <= repeats(bare)


def in_epoch(run, epoch, field):
    return [value for batch in run.epochs[epoch] for value in batch[field]]


def repeats(run):
    values = [value for epoch in range(3) for value in in_epoch(run, epoch, field=1)]
    return len(values) - len(set(values))


def note_process(rows, index):
    with open(f"by-{torch.multiprocessing.current_process().pid}", "a") as file:
        file.write(".")
    return torch.rand((), dtype=torch.float64) + random.random() + np.random.rand() + rows.own.random()


def seed_own_generator(worker):
    torch.utils.data.get_worker_info().dataset.own.seed(torch.initial_seed())


@pytest.mark.parametrize("init", [None, seed_own_generator])
def test_workers_that_are_kept_alive_draw_just_what_new_ones_would(init):
    def make():
        return DataLoader(Rows(note_process, own=random.Random(1)), 3, True, num_workers=2, worker_init_fn=init)

    bare = train(make, epochs=5)
    started_bare = len(list(Path().glob("by-*")))
    changed = train(make, {2: {"persistent": 1}}, epochs=5)
    assert changed.outcomes == ["identical"] and (changed.batches, changed.draws) == (bare.batches, bare.draws)
    assert (started_bare, len(list(Path().glob("by-*"))) - started_bare) == (10, 4)


@pytest.mark.parametrize("own", [0, 1])
def test_kept_workers_are_replaced_when_the_dataset_is_edited_between_epochs(own):
    def step(loader, epoch, number):
        if (epoch, number) == (1, 19):
            loader.dataset.labels[37]["label"] = 1

    def make():
        labels = [{"label": 0} for _ in range(SIZE)]
        return DataLoader(Rows(lambda rows, index: rows.labels[index]["label"], labels=labels), 3, num_workers=own)

    changed = train(make, {2: {"workers": 2, "persistent": 1}}, epochs=4, step=step)
    assert changed.outcomes == ["identical"] and changed.batches == train(make, epochs=4, step=step).batches
    assert "never edits the dataset" in changed.answers[0]["remedy"]


def test_another_prefetch_keeps_the_augmentation():
    def make():
        return DataLoader(RANDOM["torch"](), 2, True, num_workers=2)

    bare, changed = train(make), train(make, {2: {"prefetch": 5}, 20: {"prefetch": 1}})
    assert [each["when"] for each in changed.answers] == ["now", "now"] and changed.batches == bare.batches


@pytest.mark.parametrize("own", [0, 1])
def test_one_iterator_that_serves_every_epoch_is_changed(own):
    def make():
        endless = Passes(torch.Generator().manual_seed(1)).indices
        return Repeating(Rows(), 3, sampler=endless, num_workers=own)

    bare, changed = train(make, epochs=3), train(make, {2: {"workers": 3}}, epochs=3)
    assert changed.outcomes == ["identical"] and changed.workers == [own, 3] and changed.batches == bare.batches


@pytest.mark.skipif(not hasattr(DataLoader([]), "in_order"), reason="torch has in_order from 2.6 on")
def test_without_order_nothing_is_lost_or_repeated():
    changes = {2: {"workers": 3}, 20: {"workers": 2}, 35: {"prefetch": 4}}
    changed = train(lambda: DataLoader(Rows(), 2, True, num_workers=2, in_order=False), changes)
    assert "refused" not in changed.outcomes and 3 in changed.workers
    assert all(sorted(in_epoch(changed, epoch, field=0)) == list(range(SIZE)) for epoch in range(2))


@pytest.mark.parametrize("grows", [False, True])
def test_a_loader_that_is_built_anew_keeps_the_change(grows):
    sizes = iter([60, 63, 66] if grows else [60] * 3)

    def make():
        size = next(sizes)
        return DataLoader(Rows(lambda rows, index: 0, size, names=list(range(size))), 3, True)

    changed = train(make, {2: {"workers": 2}}, epochs=3, anew=True)
    assert changed.workers == [0, 2] * (3 if grows else 1) and changed.loader.num_workers == 0


@pytest.mark.parametrize("own", [0, 2])
def test_a_stateful_loaders_checkpoint_resumes_without_dltui(own):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")

    def make():
        torch.manual_seed(0)
        return stateful.StatefulDataLoader(Rows(), 2, True, num_workers=own)

    expected, saved, seen = [indices.tolist() for indices, _ in make()], {}, []
    with probing() as probe:
        for step, (indices, _) in enumerate(loader := make(), 1):
            seen.append(indices.tolist())
            saved[step] = copy.deepcopy(loader.state_dict())
            if step == 2:
                ask(probe, loader, workers=3)
            await_copies(probe)
        assert probe.dataloaders.has_changed_any and seen == expected and len(list(loader)) == len(expected)
    for step in (15, 29):
        resumed = make()
        resumed.load_state_dict(saved[step])
        assert [indices.tolist() for indices, _ in resumed] == expected[step:]


def edit_generator(loader, epoch):
    loader.dataset.own.seed(epoch)


def edit_environment(loader, epoch):
    os.environ["STAGE"] = str(epoch)


@pytest.mark.parametrize(
    ("load", "edit"),
    [
        (lambda rows, index: rows.own.random(), edit_generator),
        (lambda rows, index: os.environ["STAGE"], edit_environment),
        (lambda rows, index: random.Random(get_worker_info().seed + index).random(), lambda *_: None),
    ],
)
def test_kept_workers_follow_what_new_ones_would_be_given(monkeypatch, load, edit):
    def make():
        monkeypatch.setenv("STAGE", "first")
        return DataLoader(Rows(load, own=random.Random(9)), 3, num_workers=1)

    def step(loader, epoch, number):
        if number == 19:
            edit(loader, epoch)

    changed = train(make, {2: {"persistent": 1}}, 4, step)
    assert changed.outcomes == ["identical"] and changed.batches == train(make, None, 4, step).batches


def test_a_stateful_loaders_own_workers_are_not_kept_alive():
    stateful = pytest.importorskip("torchdata.stateful_dataloader")
    changed = train(lambda: stateful.StatefulDataLoader(RANDOM["torch"](), 3, num_workers=1), {2: {"persistent": 1}})
    assert changed.outcomes == ["refused"]
