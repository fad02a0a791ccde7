"""Shards, audio and arrays, and how any source's kind is found."""

import sys
from pathlib import Path

import numpy as np
import pytest
from formats import Epoch, numbered_pictures, picture, put, shard, tone
from support import bench, cli, named
from warm import warm_processes  # noqa: F401

from dltui.model.errors import UsageError
from dltui.sources.resolving import resolve


@pytest.mark.parametrize("backend", ["builtin", "webdataset"])
@pytest.mark.parametrize(("ending", "mode"), [("tar", "w"), ("tar.gz", "w:gz")])
def test_shards_give_their_samples(backend, ending, mode):
    backend == "builtin" or pytest.importorskip(backend)
    for number in range(2):
        shard(f"shards/{number}.{ending}", numbered_pictures(range(20 * number, 20 * number + 20)), mode)
    epoch = Epoch("shards", backend=backend)
    assert (epoch["cls"], epoch.batches[0]["jpg"].shape, epoch.failures) == (list(range(40)), (32, 3, 8, 8), [])
    mixed = Epoch("shards", backend=backend, buffer_size=10)["cls"]
    assert sorted(mixed) == list(range(40)) != mixed


def test_broken_shards_and_samples_are_named_and_skipped():
    shard("shards/a.tar", numbered_pictures(range(4)) | {"0002.jpg": picture()[:200], "0003.cls": b"three"})
    put("shards/b.tar", b"<html>Not found</html>")
    put("shards/c.tar", Path(shard("whole.tar", numbered_pictures(range(10, 20)))).read_bytes()[:9000])
    epoch = Epoch("shards")
    assert epoch["cls"][:3] == [0, 1, 10] and 19 not in epoch["cls"]
    names = {Path(each.partition(":")[0]).name for each in epoch.failures}
    assert names >= {"a.tar, 0002", "a.tar, 0003", "b.tar", "c.tar"}


def test_a_png_among_jpegs_is_the_same_column():
    epoch = Epoch(shard("a.tar", numbered_pictures(range(5)) | {"odd.png": picture("PNG"), "odd.cls": b"5"}))
    assert (len(epoch["jpg"]), epoch.failures) == (6, [])


@pytest.mark.parametrize(
    ("names", "samples"),
    [
        (["action", "images/cam_1", "images/cam_2"], 5),
        ([f"demo_{n}/{key}" for n in (0, 1) for key in ("arm0", "arm1")], 10),
    ],
)
def test_numbered_episodes_are_joined_and_numbered_cameras_are_not(names, samples):
    with pytest.importorskip("h5py").File("data.h5", "w") as file:
        file.update(dict.fromkeys(names, np.ones((5, 2))))
    epoch = Epoch("data.h5")
    assert (epoch.samples, epoch.said) == (samples, [])


@pytest.mark.slow
def test_more_workers_than_shards_give_each_sample_once():
    epoch = Epoch(shard("one.tar", numbered_pictures(range(30))), workers=3, batch_size=4, persistent=False)
    assert sorted(epoch["cls"]) == list(range(30))


def test_sound_of_any_rate_keeps_its_pitch_and_length():
    put("sound/a.wav", tone(8000, 0.5))
    put("sound/b.flac", tone(44_100, 1, channels=2, form="FLAC"))
    put("sound/c.ogg", tone(48_000, 5, form="OGG"))
    put("sound/d.wav", b"RIFF")
    epoch = Epoch("sound", max_seconds=2)
    assert epoch["length"] == [8000, 16_000, 32_000] and len(epoch.failures) == 1 and "d.wav" in epoch.failures[0]
    assert [np.abs(np.fft.rfft(wave)).argmax() / 2 for wave in epoch["audio"]] == [440] * 3


@pytest.mark.parametrize("stored", [np.float32, ">i4", np.uint16, "fortran"])
def test_the_rows_of_an_array(stored):
    rows = np.arange(60).reshape(10, 2, 3)
    np.save("rows.npy", np.asfortranarray(rows) if stored == "fortran" else rows.astype(stored))
    assert Epoch("rows.npy", batch_size=4)["rows"] == rows.tolist()


def test_arrays_with_as_many_rows_are_fields_of_one_sample():
    Path("data").mkdir()
    for part in range(2):
        np.save(f"data/x_{part}.npy", np.full((5, 30), part, np.float32))
        np.save(f"data/y_{part}.npy", np.arange(5) + 5 * part)
    np.save("data/mean.npy", np.zeros(30))
    put("data/x_2.npy", Path("data/x_0.npy").read_bytes()[:-9])
    epoch = Epoch("data")
    assert (epoch["y"], [row[0] for row in epoch["x"]]) == (list(range(10)), [0] * 5 + [1] * 5)
    assert "mean" in epoch.reading.passed_over and "x_2.npy: ValueError: it is cut off" in epoch.failures[0]


def test_many_small_arrays_are_a_sample_each():
    Path("data").mkdir()
    for number in range(20):
        np.save(f"data/{number:02}.npy", np.ones((number + 1, 4)))
    assert Epoch("data").batches[0]["values"].shape == (20, 20, 4)
    assert Epoch("data", sample="row").samples == 210


def test_hdf5_and_the_extra_that_it_needs(monkeypatch):
    with pytest.importorskip("h5py").File("data.h5", "w") as file:
        file.create_dataset("obs/image", data=np.ones((9, 4, 4), np.uint8), chunks=(2, 4, 4), compression="gzip")
        file["label"], file["about"] = np.arange(9), "text"
    epoch = Epoch("data.h5")
    assert (epoch["label"], epoch.batches[0]["obs/image"].shape) == (list(range(9)), (9, 4, 4))
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(UsageError, match="pip install h5py, or install dltui with its 'hdf5' extra"):
        Epoch("data.h5")


@pytest.mark.parametrize("stored", ["uint16", "uint32", "int64"])
def test_a_flat_file_of_tokens(stored):
    tokens = np.random.default_rng(0).integers(1, 50_000, 1000)
    tokens.astype(stored).tofile("train.bin")
    assert Epoch("train.bin", max_length=64)["input_ids"] == tokens[:960].reshape(-1, 64).tolist()


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"a.parquet": 90_000, "b.parquet": 90_000, "banner.png": 5000, "README.md": 100}, "table"),
        ({"a.tar": 900_000, "a.json": 100, "preview.mp4": 9000}, "shards"),
        ({"labels.csv": 200_000} | {f"{n}.jpg": 4000 for n in range(20)}, "images"),
        ({"all.zip": 900_000} | {f"{n}.jpg": 4000 for n in range(3)}, "images"),
        ({"cover.jpg": 3000, "a.txt": 50} | {f"{n}.flac": 9000 for n in range(5)}, "audio"),
        ({"train.bin": 90_000, "meta.pkl": 100, "loss.png": 2000}, "arrays"),
    ],
)
def test_most_of_the_bytes_decide(files, kind):
    for name, length in files.items():
        put(f"data/{name}", b"x" * length)
    assert resolve("data").kind.name == kind


def test_what_is_passed_over_is_said():
    put("data/train.jsonl", '{"id": 1}\n' * 900)
    put("data/test.jsonl", '{"id": 2}\n')
    put("data/banner.png", picture("PNG"))
    epoch = Epoch("data")
    assert set(epoch["id"]) == {1} and epoch.reading.passed_over == "banner.png, test.jsonl"


@pytest.mark.parametrize(("folder", "form", "samples"), [("masks", "PNG", 6), ("mask", "JPEG", 12)])
def test_masks_beside_photos_are_pairs_but_a_class_of_that_name_is_not(folder, form, samples):
    for number in range(6):
        put(f"data/photos/{number}.jpg", picture())
        put(f"data/{folder}/{number}.{form.lower()}", picture(form, mode="L"))
    epoch = Epoch("data")
    assert len(epoch.workload.iterable.dataset) == samples and ("6 pairs" in epoch.reading.read) == (samples == 6)


def test_a_single_image_is_a_source():
    assert len(Epoch(put("cat.jpg", picture())).workload.iterable.dataset) == 1


@pytest.mark.slow
def test_what_no_kind_reads_gets_a_list_and_lines_that_run():
    put("data/a.tfrecord", b"x" * 90_000)
    put("data/banner.png", picture("PNG"))
    first, _, *rest = cli("bench", "data", status=2).stderr.splitlines()
    assert "1 .tfrecord" in first and "1 .png" in first
    put("loaders.py", "\n".join(line.removeprefix("    ") for line in rest))
    assert bench("loaders.py:Files", "--epochs", 1, "--warmup", 0)[0]["samples"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "stages"),
    [("shards", "read decode"), ("table", "read"), ("audio", "decode resample"), ("arrays", "read")],
)
def test_each_bundled_sample_runs_with_its_stages(kind, stages):
    [trial] = bench(f"sample:{kind}", "--calls", 12)
    assert (trial["kind"], trial["failures"]) == (kind, 0) and {*stages.split(), "collate"} <= set(
        named(trial["stages"])
    )
    assert trial["bytes_per_s"] > trial["samples_per_s"] > 0
    assert (trial["tokens_per_s"] is not None) == (kind in ("table", "arrays"))
