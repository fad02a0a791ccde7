"""Splits that the data itself gives, and files that line up to make one sample."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import soundfile
from formats import Epoch, picture, put, tone
from PIL import Image

from dltui.model.errors import UsageError

both_modes = pytest.mark.parametrize("mode", ["indexed", "streaming"])
USAGE = ["PublicTest"] * 40 + ["Training", "PrivateTest"] * 5


def table(form, **columns):
    frame = pd.DataFrame(columns).rename_axis("id").reset_index()
    if form == "jsonl":
        frame.to_json("a.jsonl", orient="records", lines=True)
    else:
        getattr(frame, f"to_{form}")(f"a.{form}", index=False)
    return f"a.{form}"


@both_modes
@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_column_of_split_names_gives_the_split(form, mode):
    source = table(form, Usage=USAGE)
    epoch = Epoch(source, mode=mode, columns="id")
    assert epoch["id"] == [40, 42, 44, 46, 48] and "training split by the column Usage" in epoch.reading.read
    assert "45 rows whose Usage is PublicTest, PrivateTest" in epoch.reading.passed_over
    assert [Epoch(source, mode=mode, split=split).samples for split in ("test", "all")] == [45, 50]
    with pytest.raises(UsageError, match="no validation split"):
        Epoch(source, mode=mode, split="validation")


@both_modes
def test_the_datasets_backend_reads_the_same_split(mode):
    pytest.importorskip("datasets")
    assert Epoch(table("parquet", Usage=USAGE), mode=mode, backend="datasets")["id"] == [40, 42, 44, 46, 48]


@pytest.mark.parametrize(
    ("columns", "ids"),
    [
        ({"vehicle": ["train"] * 40 + ["truck"]}, list(range(41))),
        ({"server": ["dev", "test"]}, [0, 1]),
        ({"split": [2.0, 0.0]}, [0, 1]),
        ({"split": ["restval", "train", None, "val"]}, [1]),
        ({"is_train": [0, 1, 1]}, [1, 2]),
        ({"is_test": [False, True]}, [0]),
    ],
)
def test_columns_that_resemble_splits(columns, ids):
    assert Epoch(table("csv", **columns))["id"] == ids


def test_a_stream_finds_a_split_below_the_rows_that_it_searched(monkeypatch):
    monkeypatch.setattr("dltui.kinds.table.split_column.ROWS_BEFORE_A_STREAM", 9)
    epoch = Epoch(table("csv", split=USAGE), mode="streaming")
    assert (epoch.samples, epoch.reading.passed_over) == (5, "the rows with another split")


@pytest.mark.parametrize("form", ["csv", "npy"])
def test_a_split_that_the_data_lacks_is_refused(form):
    source = table("csv", x=[1, 2]) if form == "csv" else "a.npy"
    np.save("a.npy", np.ones((4, 2)))
    with pytest.raises(UsageError, match="no test split"):
        Epoch(source, split="test")


def test_indices_give_the_rows_themselves():
    np.savez_compressed("a.npz", x=np.arange(6.0), idx_train=[4, 1], idx_test=[0, 5])
    assert (Epoch("a.npz")["x"], Epoch("a.npz", split="test")["x"]) == ([4, 1], [0, 5])


@pytest.fixture
def photos():
    for name in ("été", "b", "c", "d", "e", "f", "g", "h"):
        put(f"data/images/{name}.jpg", picture())
    return "data"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_list_in_another_encoding_is_refused_until_that_is_given(photos, encoding):
    put("data/train.txt", "b\nété\n".encode(encoding))
    with pytest.raises(UsageError, match=r"train\.txt, line \d: .*text_encoding=.*split=all"):
        Epoch(photos)
    assert (Epoch(photos, text_encoding=encoding).samples, Epoch(photos, split="all").samples) == (2, 8)


def test_another_table_that_cannot_be_decoded_is_named(photos):
    put("data/labels.csv", "été.jpg,1\n".encode("cp1252"))
    assert any(re.search(r"not searched for splits: .*labels\.csv, line 1", said) for said in Epoch(photos).said)


def test_a_list_over_the_limit_is_refused(photos, monkeypatch):
    monkeypatch.setattr("dltui.datasets.split_lists._MOST_LIST_BYTES", 3)
    put("data/train.txt", "b\nc\n")
    with pytest.raises(UsageError, match=r"train\.txt .* over the limit of 3 B"):
        Epoch(photos)


@pytest.mark.parametrize("configs", ["[{data_files: a.csv}]", "[{config_name: a, data_files: [7]}]", "[a"])
def test_a_broken_card_is_refused_with_a_way_round_it(configs):
    put("data/README.md", f"---\nconfigs: {configs}\n---\n")
    put("data/a.csv", "x,y\n1,2\n")
    with pytest.raises(UsageError, match=r"README\.md.*files=\*"):
        Epoch("data")
    assert Epoch("data", files="*").samples == 1


@both_modes
@pytest.mark.parametrize("pattern", ["{split}.{side}", "{split}.{side}.txt", "{side}/{split}.txt"])
def test_parallel_text_is_read_side_by_side(pattern, mode):
    for split in ("train", "valid"):
        put("data/" + pattern.format(split=split, side="en"), f"{split}\n\nthree\n")
        put("data/" + pattern.format(split=split, side="pt"), "um\r\ndois\r\ntrês\r\n\r\n")
    epoch = Epoch("data", mode=mode)
    assert (epoch["en"], epoch["pt"]) == (["train", "", "three"], ["um", "dois", "três"])
    assert Epoch("data", mode=mode, together="no").samples == 5


def test_text_that_is_not_proved_parallel_is_said_to_be_read_apart():
    for name, lines in (("a/pos.txt", 3), ("a/neg.txt", 3), ("b/train.en", 3), ("b/train.de", 4)):
        put(name, "Some words.\n" * lines)
    assert "neg, pos as separate samples" in Epoch("a").reading.read
    assert (Epoch("a").samples, Epoch("a", together="yes").samples, Epoch("b").samples) == (6, 3, 7)
    assert "their numbers of lines differ" in Epoch("b").reading.read
    with pytest.raises(UsageError, match="as many lines"):
        Epoch("b", together="yes")


@pytest.mark.parametrize(
    ("pattern", "roles", "growth", "samples"),
    [
        ("train/Band - Song {n}/{role}.wav", "mixture bass drums other vocals", 0, 3),
        ("{role}/{n}.wav", "mix s1 s2", 0, 3),
        ("{role}_trainset/p22_{n}.wav", "clean noisy", 0.01, 3),
        ("take{n}/{role}.wav", "violin piano", 0.01, 3),
        ("speaker{n}/{role}.wav", "yes no", 0, 6),
        ("{role}/{n}.wav", "cat dog", 0.01, 6),
    ],
)
def test_stems_are_one_sample_and_classes_are_not(pattern, roles, growth, samples):
    for n in range(3):
        for role in roles.split():
            put("data/" + pattern.format(n=n, role=role), tone(seconds=0.05 + growth * n))
    epoch = Epoch("data")
    assert (epoch.samples, epoch.failures) == (samples, [])
    assert ("as separate samples" in epoch.reading.read) == (samples == 6)
    assert Epoch("data", together="no").samples == 3 * len(roles.split())


def test_stems_get_the_same_stretch():
    soundfile.write(ramp := io.BytesIO(), np.linspace(-1, 1, 16_000), 16_000, format="WAV")
    for name in ("a/mixture", "a/vocals", "b/mixture", "b/vocals"):
        put(f"data/{name}.wav", ramp.getvalue())
    epoch = Epoch("data", max_seconds=0.01)
    assert epoch["mixture"] == epoch["vocals"] and len(epoch["vocals"][0]) == 160


def test_images_that_share_a_mask_are_one_sample_under_one_crop():
    Image.fromarray(np.tri(30, 40, dtype="u1")).save(mask := io.BytesIO(), "PNG")
    for split, count in (("train", 3), ("val", 2), ("test", 4)):
        for n in range(count):
            photo = picture("PNG")
            for role, data in (("A", photo), ("B", photo), ("label", mask.getvalue())):
                put(f"data/{split}/{role}/{n}.png", data)
    epoch = Epoch("data")
    [(before, after, masks)] = epoch.batches
    assert before.equal(after) and masks.shape == (3, 8, 8)
    assert epoch.reading.read.startswith("3 samples of A, B and mask") and "train" not in epoch.reading.passed_over


def test_other_images_that_line_up_are_joined_on_request():
    for name in ("left/0", "left/1", "right/0", "right/1"):
        put(f"data/{name}.jpg", picture())
    assert Epoch("data").reading.read == "4 files (left, right as separate samples)"
    assert Epoch("data", together="yes").reading.read == "2 pairs of left and right"
