"""Problems that show only when a sample is visited again, each beside the sound code that looks like it."""

import random
import time

import numpy
import pytest
import torch
from checked_loaders import check_dataset, found, text_of_line
from PIL import Image
from torch.utils.data import Dataset, get_worker_info


def add_noise(picture):
    return picture + torch.randn(picture.shape)


class Stored(Dataset):
    def __init__(self):
        self.pictures = torch.rand(40, 6, 6)
        self.rows = [{"tokens": random.sample(range(900), 9), "label": at % 4} for at in range(40)]
        self.photos = [Image.fromarray((each.numpy() * 255).astype("uint8")) for each in self.pictures]
        self.cache = {}
        self.recent = []
        self.prefix = [1, 2]
        self.scratch, self.visits = torch.zeros(6, 6), [0] * 40
        self.generator = numpy.random.default_rng(0)

    def __len__(self):
        return 40


class Fading(Stored):
    def __getitem__(self, index):
        picture = self.pictures[index]
        picture *= 0.9  # here
        return picture


class Erasing(Stored):
    def __getitem__(self, index):
        picture = self.pictures[index].numpy()
        picture[random.randrange(6), random.randrange(6)] = 0  # here
        return picture.copy()


class Replacing(Stored):
    def __getitem__(self, index):
        self.photos[index] = self.photos[index].point(lambda value: value // 2)  # here
        return numpy.array(self.photos[index])


class Shifting(Stored):
    def __getitem__(self, index):
        row = self.rows[index]
        row["label"] -= 1  # here
        return self.pictures[index], row["label"]


class ChangingItsCache(Stored):
    def __getitem__(self, index):
        if index not in self.cache:
            self.cache[index] = self.pictures[index] + 1
        picture = self.cache[index]
        picture /= 255  # here
        return picture


class Growing(Stored):
    def __getitem__(self, index):
        tokens = self.prefix
        tokens += self.rows[index]["tokens"]  # here
        return str(tokens[-9:]), torch.tensor(tokens)


class Discarding(Stored):
    def __getitem__(self, index):
        picture = self.pictures[index] * random.uniform(0.9, 1.1)
        add_noise(picture)
        return picture


class NotKeeping(Stored):
    def __getitem__(self, index):
        picture = self.pictures[index]
        if random.random() < 0.5:  # here
            picture.flip(-1)
        return picture


class Reseeding(Stored):
    def __getitem__(self, index):
        torch.manual_seed(0)  # here
        return add_noise(self.pictures[index])


class Forgetting(Stored):
    def __init__(self):
        super().__init__()
        self.transform = add_noise  # here

    def __getitem__(self, index):
        return self.pictures[index]


class CachingLate(Stored):
    def __getitem__(self, index):
        if index not in self.cache:
            self.cache[index] = self.pictures[index] + random.random()  # here
        return self.cache[index]


class Copying(Stored):
    def __getitem__(self, index):
        picture = self.pictures[index].clone()
        picture *= random.uniform(0.5, 1)
        return add_noise(picture)


class CachingEarly(Stored):
    def __getitem__(self, index):
        if index in self.cache:
            return add_noise(self.cache[index].float())
        self.cache[index] = self.pictures[index].half()
        return add_noise(self.pictures[index])


class ReusingABuffer(Stored):
    def __getitem__(self, index):
        self.scratch.copy_(self.pictures[index]).mul_(random.random())
        return self.scratch.clone()


class Counting(Stored):
    def __getitem__(self, index):
        self.visits[index] += 1
        return self.pictures[index] + random.Random(self.visits[index] * 100 + index).random()


class Shuffling(Stored):
    def __getitem__(self, index):
        tokens = self.rows[index]["tokens"]
        random.shuffle(tokens)
        return torch.tensor(tokens[:4])


class Mixing(Stored):
    def __getitem__(self, index):
        recent = self.recent
        recent.append(index)
        del recent[:-30]
        return self.pictures[index] + self.pictures[random.choice(recent)]


class DrawingForNothing(Stored):
    def __getitem__(self, index):
        if random.random() < 0.5:
            time.sleep(0)
        if random.random() < 0:
            return add_noise(self.pictures[index])
        return self.pictures[index], random.choice(["the only caption"])


class SeededByIndex(Stored):
    def __getitem__(self, index):
        return self.pictures[index] + numpy.random.default_rng(index).random()


class SometimesNoisy(Stored):
    def __getitem__(self, index):
        noisy = add_noise(self.pictures[index])
        return noisy if random.random() < 0.3 else self.pictures[index]


class OwnGenerator(Stored):
    def __getitem__(self, index):
        return self.pictures[index] + self.generator.random()  # here


@pytest.mark.parametrize(
    ("dataset", "severity", "kind"),
    [
        *[(each, "error", "drifting_samples") for each in (Fading, Erasing, Replacing, Shifting, ChangingItsCache)],
        *[(each, "warning", "ineffective_augmentation") for each in (NotKeeping, Reseeding, Forgetting)],
        (CachingLate, "warning", "cached_augmentation"),
    ],
)
def test_a_fault_is_found_at_its_line(dataset, severity, kind):
    document = check_dataset(dataset())
    assert found(document) == [(severity, kind)]
    assert text_of_line(document["problems"][0]).endswith("# here")


def test_a_list_that_all_samples_extend_is_found():
    document = check_dataset(Growing(), batch_size=None)
    assert found(document) == [("error", "drifting_samples")]
    assert text_of_line(document["problems"][0]).endswith("# here")


def test_a_discarded_result_is_found_beside_an_augmentation_that_works():
    assert found(check_dataset(Discarding())) == [("warning", "ineffective_augmentation")]


@pytest.mark.parametrize(
    "dataset",
    [
        *(Copying, CachingEarly, ReusingABuffer, Counting, Shuffling, Mixing),
        *(DrawingForNothing, SeededByIndex, SometimesNoisy, OwnGenerator),
    ],
)
def test_sound_code_gets_no_problem(dataset):
    assert found(check_dataset(dataset())) == []


def test_a_line_that_there_was_no_time_to_try_is_not_checked(monkeypatch):
    monkeypatch.setattr("dltui.trial.checking.kinds.ineffective_augmentation._LINES_S", -1)
    document = check_dataset(Discarding())
    assert found(document) == [] and "no time" in document["not_checked"]["ineffective_augmentation"]


def seed_by_number(worker):
    get_worker_info().dataset.generator = numpy.random.default_rng(worker)


def seed_rightly(_):
    get_worker_info().dataset.generator = numpy.random.default_rng(get_worker_info().seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeding", "expected"),
    [
        (None, [("error", "repeated_randomness")]),
        (seed_by_number, [("warning", "repeated_randomness")]),
        (seed_rightly, []),
    ],
)
def test_workers_that_draw_alike_are_found(seeding, expected):
    document = check_dataset(OwnGenerator(), num_workers=2, worker_init_fn=seeding)
    assert found(document) == expected
    assert all(text_of_line(each).endswith("# here") for each in document["problems"])


@pytest.mark.slow
def test_drift_is_a_warning_where_each_epoch_has_new_workers():
    assert found(check_dataset(Fading(), num_workers=1)) == [("warning", "drifting_samples")]
