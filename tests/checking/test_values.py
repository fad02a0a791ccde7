"""Problems that show in the values of batches, each beside the sound data that looks like it."""

import random

import numpy
import pytest
import torch
from checked_loaders import Made, check, check_dataset, found, text_of_line
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

NAN, INF = float("nan"), float("inf")
ROWS = torch.rand(64, 20, generator=torch.Generator().manual_seed(0)) + 0.1
TOKENS = torch.randint(5, 900, (64, 40), generator=torch.Generator().manual_seed(0))
PICTURES = torch.rand(64, 3, 16, 16, generator=torch.Generator().manual_seed(0))


def test_infinity_is_traced_to_its_sample_and_line():
    def load(index):
        row = torch.zeros(20) if index == 41 else ROWS[index]
        row = row.log()
        return {"x": row, "label": index % 2}

    document = check_dataset(Made(load))
    assert found(document) == [("error", "bad_values")]
    (problem,) = document["problems"]
    assert (problem["field"], problem["index"], text_of_line(problem)) == ("x", 41, "row = row.log()")


def test_nan_of_a_rare_transform_is_traced_in_rows_that_are_not_samples():
    def load(index):
        points = torch.zeros(20) if index % 2 else ROWS[index]
        if random.random() < 0.3:
            points = points / points.max()
        return points

    (problem,) = check_dataset(Made(load), collate_fn=torch.cat)["problems"]
    assert (problem["index"] % 2, text_of_line(problem)) == (1, "points = points / points.max()")


def test_two_rows_that_masking_has_left_empty_are_no_error():
    visits = []

    def load(index):
        visits.append(index)
        return answered(index, is_cut=visits.count(index) < 4)

    assert found(check_dataset(Made(load, 2), batch_size=2)) == []


def test_inputs_beside_an_unreadable_field_are_not_checked():
    document = check_dataset(Made(lambda _: PICTURES[0]), collate_fn=lambda rows: (torch.stack(rows), object()))
    assert "`batch[1]`" in document["not_checked"]["constant_inputs"]


def test_labels_that_are_all_ignored_are_traced_to_the_cut():
    def load(index):
        labels = [-100] * 40 + [7, 8]
        labels = labels[:40]
        return {"input_ids": TOKENS[index], "labels": torch.tensor(labels)}

    document = check_dataset(Made(load))
    assert found(document) == [("error", "empty_labels")]
    assert text_of_line(document["problems"][0]) == "labels = labels[:40]"


def with_gaps(index):
    return torch.where(ROWS[index, :6] > 0.5, ROWS[index, :6], NAN)


def masked(index, share):
    return {"input_ids": TOKENS[index], "labels": torch.where(torch.rand(40) < share, TOKENS[index], -100)}


def answered(index, is_cut, ignored=-100):
    start = 40 if is_cut else 38
    return {"input_ids": TOKENS[index], "labels": torch.where(torch.arange(40) >= start, TOKENS[index], ignored)}


def padded(index, length):
    mask = (torch.arange(40) < length).long()
    return {"input_ids": TOKENS[index] * mask, "attention_mask": mask}


def short(index):
    return padded(index, 10 + index % 5)["input_ids"]


def blank_on_failure(index):
    try:
        picture = PICTURES[index if index % 4 else 1000]
    except IndexError:
        picture = torch.zeros(3, 16, 16)
    return picture, index % 3


def segmented(index, resample, classes=(0, 2, 5), kind=torch.long):
    labels = numpy.full((24, 24), classes[0], numpy.uint8)
    labels[4 + index % 5 : 15, 3:12], labels[12:20, 14:22] = classes[1], classes[-1]
    picture = Image.fromarray(labels)
    picture = picture.resize((40, 40), resample)
    return PICTURES[index], torch.as_tensor(numpy.array(picture)).to(kind)


def bordered(index):
    picture, labels = segmented(index, Image.NEAREST)
    return picture, torch.nn.functional.pad(torch.tensor([0, 0, 1, 0, 0, 2])[labels], (2, 2, 2, 2), value=255)


def scaled_away(index):
    picture, labels = segmented(index, Image.NEAREST)
    labels = (labels / 255).long()
    return picture, labels


MASKS = [segmented(index, Image.NEAREST)[1] for index in range(64)]


def stored_and_scaled_away(index):
    labels = MASKS[index]
    labels = (labels / 255).long()
    return PICTURES[index], labels


FAULTY = {
    "NaN in a target with no mask": (lambda i: (ROWS[i], with_gaps(i)), "warning", "bad_values"),
    "a third of the answers cut off": (lambda i: answered(i, i % 3 == 0), "warning", "empty_labels"),
    "a quarter cut off, and marked -1": (lambda i: answered(i, i % 4 == 0, -1), "warning", "empty_labels"),
    "padded tokens beside a short series": (lambda i: (short(i), PICTURES[i, 0]), "warning", "padding"),
    "a mask that is all void": (lambda i: (PICTURES[i], torch.full((16, 16), 255)), "warning", "empty_labels"),
    "one class": (lambda i: {"x": ROWS[i], "label": i // 100}, "warning", "one_class"),
    "a mask that is scaled to nothing": (scaled_away, "warning", "one_class"),
    "a stored mask that is scaled to nothing": (stored_and_scaled_away, "error", "one_class"),
    "black pictures": (lambda i: (PICTURES[i].byte().float(), i % 3), "error", "constant_inputs"),
    "one sample for every index": (lambda i: (PICTURES[0], i), "error", "constant_inputs"),
    "blanks for what fails to load": (blank_on_failure, "warning", "constant_inputs"),
    "padding to a fixed width": (lambda i: padded(i, 10 + i % 5), "warning", "padding"),
    "a blended mask": (lambda i: segmented(i, Image.BILINEAR), "error", "invented_classes"),
    "a blend of classes that exist": (lambda i: segmented(i, Image.BILINEAR, (0, 1, 2)), "warning", "invented_classes"),
}
SOUND = {
    "NaN beside its mask": lambda i: {"x": ROWS[i], "y": with_gaps(i), "seen": with_gaps(i).isfinite()},
    "NaN past a length": lambda i: (torch.where(torch.arange(20) < 9 + i % 9, ROWS[i], NAN), 9 + i % 9),
    "an additive mask": lambda i: (ROWS[i], torch.full((20, 20), -INF).triu(1)),
    "masked tokens, at times none": lambda i: masked(i, 0.025),
    "a short answer among -1": lambda i: answered(i, False, -1),
    "padded words beside a long recording": lambda i: (PICTURES[i].ravel(), short(i)),
    "padded words beside a picture": lambda i: (PICTURES[i], short(i)),
    "a short answer": lambda i: answered(i, False),
    "constant masks, types and prompts": lambda i: {
        **padded(i, 40),
        "token_type_ids": torch.zeros(40).long(),
        "prompt": "Describe this picture in a few words.",
        "pixel_values": torch.zeros(3, 16, 16),
    },
    "a placeholder for the label": lambda i: (PICTURES[i], 0),
    "one graph, and a node of it": lambda i: (PICTURES[0], (i * 7) % 64),
    "silence": lambda i: (ROWS[i] if i % 3 else torch.zeros(20), i % 2),
    "a mask resized by its nearest pixels": lambda i: segmented(i, Image.NEAREST),
    "a soft mask": lambda i: segmented(i, Image.BILINEAR, (0, 255), torch.float),
    "a mask that is renumbered and padded": bordered,
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_in_the_values_is_found(name):
    load, severity, kind = FAULTY[name]
    assert found(check_dataset(Made(load))) == [(severity, kind)]


@pytest.mark.parametrize("name", SOUND)
def test_sound_values_get_no_problem(name):
    assert found(check_dataset(Made(SOUND[name]))) == []


def test_the_line_that_blends_a_mask_is_named():
    (problem,) = check_dataset(Made(lambda index: segmented(index, Image.BILINEAR)))["problems"]
    assert (problem["field"], text_of_line(problem)) == ("batch[1]", "picture = picture.resize((40, 40), resample)")


def test_a_label_that_the_loop_throws_away_is_not_judged():
    def script():
        for _pictures, _ in DataLoader(TensorDataset(PICTURES, torch.zeros(64).long()), 8, shuffle=True):
            pass

    assert found(check(script)) == []


def test_a_class_that_is_too_rare_to_have_come_is_no_problem(monkeypatch):
    monkeypatch.setattr("dltui.trial.checking.examiner.MOST_SAMPLES", 512)
    labels = torch.zeros(100_000).long()
    labels[:3] = 1
    assert found(check_dataset(TensorDataset(torch.rand(100_000, 4), labels), batch_size=256)) == []
