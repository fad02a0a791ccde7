"""Folders laid out as well-known datasets are: the data that is meant is read, or the refusal's option works."""

# ruff: noqa: E501

import gzip
import io
import json
import re
import shlex
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from formats import Epoch, numbered_pictures, picture, put, shard, tone
from PIL import Image
from support import cli
from warm import warm_processes  # noqa: F401

from dltui.kinds.files import files_of
from dltui.kinds.images.spec import KIND as IMAGES
from dltui.model.errors import UsageError
from dltui.sources.resolving import resolve
from dltui.workloads import Context

PHOTO, SOUND, RANDOM = picture(), tone(seconds=0.05), np.random.default_rng(0)


def noise(*shape):
    return RANDOM.integers(0, 255, shape, dtype="u1")


def encoded(pixels, form="PNG"):
    Image.fromarray(pixels).save(data := io.BytesIO(), form)
    return data.getvalue()


def clip(frames=4):
    with av.open(data := io.BytesIO(), "w", format="mp4") as file:
        stream = file.add_stream("mpeg4", 10)
        stream.height = stream.width = 16
        for _ in range(frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(noise(16, 16, 3))))
        file.mux(stream.encode())
    return data.getvalue()


MASK, LOSSLESS = encoded(np.tri(30, 40, dtype="u1")), encoded(noise(30, 40, 3))


def files(pattern, count, data=PHOTO, first=0):
    return {pattern.format(n=n): data for n in range(first, first + count)}


def rows(header, count, line="{n},1"):
    return header + "\n" + "".join(line.format(n=n) + "\n" for n in range(count))


def card(configs):
    return {"README.md": f"---\nlicense: mit\nconfigs: {configs}\n---\n# A dataset\n"}


def lay(*parts):
    for part in parts:
        for name, data in part.items():
            put(f"data/{name}", data)
    return "data"


# fmt: off
LAYOUTS = {
    "COCO": (12, "val2017", files("train2017/{n:012}.jpg", 12), files("val2017/{n:012}.jpg", 5, first=20),
             files("unlabeled2017/{n:012}.jpg", 30, first=40), {"annotations/instances_train2017.json": '{"images": []}'}),
    "ImageNet": (12, "val/", files("train/n01/n01_{n}.JPEG", 6), files("train/n02/n02_{n}.JPEG", 6),
                 files("val/ILSVRC2012_val_{n}.JPEG", 20), {"LOC_synset_mapping.txt": "n01 tench\n"}),
    "classes like splits": (12, "", files("bullet train/{n}.jpg", 4), files("test tube/{n}.jpg", 4), files("car/{n}.jpg", 4)),
    "a class in a split": (8, "testing/", files("training/train/{n}.jpg", 4), files("training/test/{n}.jpg", 4),
                           files("testing/train/{n}.jpg", 9)),
    "digits by class": (12, "", *(files(f"{digit}/{{n}}.png", 4, MASK) for digit in range(3))),
    "valid and invalid": (8, "", files("valid/{n}.jpg", 4), files("invalid/{n}.jpg", 4)),
    "a split of another name": (8, "holdout/", files("train/cat/{n}.jpg", 8), files("holdout/cat/{n}.jpg", 2)),
    "a mask for each nucleus": (1, "a/masks/", {"a/images/a.png": LOSSLESS}, files("a/masks/f{n}.png", 4, MASK)),
    "CycleGAN": (10, "testA", files("trainA/{n}.jpg", 5), files("trainB/{n}.jpg", 5), files("testA/{n}.jpg", 3)),
    "YOLO": (9, "labels/", files("images/train/{n}.jpg", 9), files("images/val/{n}.jpg", 3),
             files("labels/train/{n}.txt", 9, "0 0.5 0.5 0.1 0.1\n" * 90)),
    "Food-101": (6, "images/", files("images/pie/{n}.jpg", 10),
                 {"meta/train.txt": "".join(f"pie/{n}\n" for n in range(6)), "meta/test.txt": "pie/6\npie/7\npie/8\npie/9\n"}),
    "a list with a byte-order mark": (6, "images/", files("images/{n}.jpg", 10),
                                      {"train.txt": b"\xef\xbb\xbf" + b"".join(b"%d.jpg\r\n" % n for n in range(6))}),
    "a list of names with spaces": (6, "images/", files("images/my pie {n}.jpg", 10),
                                    {"train.txt": "".join(f"my pie {n}.jpg\n" for n in range(6))}),
    "contest of images": (30, "test_images", files("train_images/{n}.jpg", 30), files("test_images/{n}.jpg", 40),
                          {"train.csv": rows("id,y", 30), "test.csv": "id\n1\n", "sample_submission.csv": rows("id,y", 20_000)}),
    "contest of tables": (5, "stores.csv", {"train.csv": rows("id,y", 5), "test.csv": rows("id,x", 50),
                                            "stores.csv": rows("store,size", 500), "sample_submission.csv": rows("id,y", 50)}),
    "contest without splits": (5, "SampleSubmission.csv", {"data.csv": rows("id,y", 5), "SampleSubmission.csv": rows("id,y", 50)}),
    "LibriSpeech": (9, "dev-clean", files("train-clean-100/19/198/19-198-{n}.flac", 5, SOUND),
                    files("train-other-500/20/205/20-205-{n}.flac", 4, SOUND), files("dev-clean/84/1/84-1-{n}.flac", 7, SOUND),
                    {"SPEAKERS.TXT": "19 | F\n" * 9000}),
    "Speech Commands": (7, "yes/", files("yes/a{n}.wav", 5, SOUND), files("no/a{n}.wav", 5, SOUND),
                        {"validation_list.txt": "yes/a0.wav\nno/a1.wav\n", "testing_list.txt": "yes/a2.wav\n"}),
    "IMDB": (20, "urls_pos.txt", files("train/pos/{n}_7.txt", 20, "A fine film."), files("test/pos/{n}_7.txt", 3, "A film."),
             {"train/urls_pos.txt": "title/1\n" * 20}),
    "masks under other names": (9, "18 .png files in 9 folders", files("{n}/train_images/a.png", 9, LOSSLESS),
                                files("{n}/train_masks/b.png", 9, MASK), files("{n}/train_masks/c.png", 9, MASK)),
    "WikiText": (7, "wiki.valid", {"wiki.train.txt": "Some words.\n" * 7, "wiki.valid.txt": "More.\n" * 9, "README.txt": "A set."}),
    "a partition called dev": (6, "_temporary", {"env=dev/a.csv": rows("id,y", 2), "env=prod/a.csv": rows("id,y", 4),
                                                 "_temporary/a.csv": rows("id,y", 9)}),
    "a list with a column of splits": (4, "img/", files("img/{n}.jpg", 10),
                                       {"meta.csv": "caption,file,use\n" + "".join(f'"a, b",img/{n}.jpg,{"Training" if n < 4 else "val"}\n' for n in range(10))}),
    "a list with a flag": (3, "clips/", files("clips/{n}.wav", 10, SOUND),
                           {"meta.tsv": "file\tis_train\n" + "".join(f"{n}.wav\t{n < 3}\n" for n in range(10))}),
    "a list of classes": (10, "meta.csv", files("img/{n}.jpg", 10),
                          {"meta.csv": "file,label\n" + "".join(f"{n}.jpg,{'train' if n < 4 else 'truck'}\n" for n in range(10))}),
    "a card": (5, "b/deep/0.csv", files("a/{n}.csv", 2, rows("id,y", 2)), {"b/0.csv": rows("id,y", 1), "b/deep/0.csv": rows("id,y", 50), "c.csv": rows("id,y", 9)},
               card("[{config_name: other, data_files: c.csv}, {config_name: main, default: true, data_files: [{split: train, path: ['a/**', 'b/*.csv']}, {split: test, path: c.csv}]}]")),
    "a card's folder": (2, "en/test.csv", {"en/train.csv": rows("id,y", 2), "en/test.csv": rows("id,y", 3)},
                        card("[{config_name: en, data_dir: en}, {config_name: absent, data_dir: de}]")),
    "a partition by split": (4, "split=test", {"split=test/a.csv": rows("id,y", 2), "split=train/a.csv": rows("id,y", 4)}),
}
PAIRS = {
    "VOC": (4, "SegmentationClass/*.png", files("JPEGImages/2007_{n}.jpg", 12), files("SegmentationClass/2007_{n}.png", 6, MASK),
            files("SegmentationObject/2007_{n}.png", 6, MASK), files("Annotations/2007_{n}.xml", 12, "<a/>"),
            {"ImageSets/Segmentation/train.txt": "2007_0\n2007_1\n2007_2\n2007_3\n", "ImageSets/Segmentation/val.txt": "2007_4\n2007_5\n"}),
    "Cityscapes": (6, "gtFine/*_gtFine_labelIds.png", *(
        files(f"{top}/{split}/{city}/{city}_{{n:06}}_000019_{ending}.png", 3, data)
        for split, city in (("train", "ulm"), ("train", "jena"), ("val", "lindau"))
        for top, ending, data in (("leftImg8bit", "leftImg8bit", LOSSLESS), ("gtFine", "gtFine_color", MASK), ("gtFine", "gtFine_labelIds", MASK)))),
    "Carvana": (5, "train_masks/*_mask.gif", files("train/0cdf5b_{n:02}.jpg", 5), files("test/9e1a_{n:02}.jpg", 9),
                files("train_masks/0cdf5b_{n:02}_mask.gif", 5, encoded(np.tri(30, 40, dtype="u1"), "GIF"))),
    "DAVIS": (24, "Annotations/*.png", *(files(f"JPEGImages/480p/scene{each}/{{n:05}}.jpg", 3) for each in "abcdefgh"),
              *(files(f"Annotations/480p/scene{each}/{{n:05}}.png", 3, MASK) for each in "abcdefgh")),
    "nnU-Net": (5, "labelsTr/*.png", files("imagesTr/c_{n:03}_0000.png", 5, LOSSLESS), files("labelsTr/c_{n:03}.png", 5, MASK),
                files("imagesTs/c_{n:03}_0000.png", 3, LOSSLESS, first=9)),
    "side by side": (5, "*_mask.png", files("case_{n}.png", 5, LOSSLESS), files("case_{n}_mask.png", 5, MASK)),
    "DRIVE": (5, "1st_manual/*_manual1.png", files("photos/{n}_eye.png", 5, LOSSLESS), files("1st_manual/{n}_manual1.png", 5, MASK)),
    "numbered in each split": (3, "*/masks/*.png", *(
        files(f"{split}/{role}/{{n}}.png", count, data)
        for split, count in (("train", 3), ("valid", 5)) for role, data in (("images", LOSSLESS), ("masks", MASK)))),
}
UNCLEAR = {
    "no training split": ([2, 3, 5], {"dev.csv": rows("id,y", 2), "test.csv": rows("id,y", 3)}),
    "two tables": ([30, 20], {"ratings.csv": rows("user,stars", 30), "films.csv": rows("film,year", 20)}),
    "two configurations": ([90, 3], {"cola/train.csv": rows("id,y", 90), "cola/test.csv": rows("id,y", 1), "rte/train.csv": rows("a,b", 3)}),
    "splits that list rows": ([2, 900], {"train_ids.csv": rows("id,y", 2), "test_ids.csv": rows("id,y", 1), "all.csv": rows("id,y", 900)}),
    "flags that name no split": ([4, 6, 10], files("images/bird/b_{n}.jpg", 10), {"images.txt": "".join(f"{n + 1} bird/b_{n}.jpg\n" for n in range(10)),
                                 "train_test_split.txt": "".join(f"{n + 1} {int(n < 6)}\n" for n in range(10))}),
    "codes that name no split": ([5, 3, 2, 10], files("img/{n:06}.jpg", 10),
                                 {"list_eval_partition.txt": "".join(f"{n:06}.jpg {code}\n" for n, code in enumerate("0000011122"))}),
    "a column without a training split": ([1, 2, 3], {"a.csv": "x,split\n1,test\n2,val\n3,test\n"}),
    "a card without a default": ([2, 3], {"a.csv": rows("id,y", 2), "b.csv": rows("id,y", 3)},
                                 card("[{config_name: en, data_files: a.csv}, {config_name: de, data_files: [b.csv]}]")),
    "a card with two training splits": ([3, 2, 5], {"a.csv": rows("id,y", 2), "b.csv": rows("id,y", 3)},
                                        card("[{config_name: default, data_files: [{split: train_sft, path: a.csv}, {split: train_gen, path: b.csv}]}]")),
    "few masks": ([3, 9], files("JPEGImages/{n}.jpg", 9), files("SegmentationClass/{n}.png", 3, MASK)),
}
# fmt: on


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_folder_gives_its_training_split_and_names_the_rest(name):
    samples, passed_over, *parts = LAYOUTS[name]
    epoch = Epoch(lay(*parts))
    assert (epoch.samples, epoch.failures) == (samples, [])
    assert passed_over in epoch.reading.passed_over and bool(passed_over) == bool(epoch.reading.passed_over)


def test_a_kept_choice_is_the_same_and_holds_only_for_its_split(monkeypatch):
    monkeypatch.setattr("dltui.kinds.files._WORTH_KEEPING", 1)
    source = Path(lay(*PAIRS["VOC"][2:])).absolute()

    def choice(split):
        context = Context(str(source), Path(), Path(), print, print, {"split": split})
        context.declare(*resolve("data").knobs)
        return files_of(context, IMAGES), context.described

    first = choice("auto")
    Path("data/JPEGImages/2007_0.jpg").unlink()
    assert choice("auto") == first and len(choice("validation")[0].masks) == 2


def test_the_classes_are_the_folders_in_the_split():
    [(_, labels)] = Epoch(lay(*LAYOUTS["ImageNet"][2:])).batches
    assert labels.tolist() == [0] * 6 + [1] * 6


@pytest.mark.slow
def test_videos_have_splits_too():
    lay(files("train/a/{n}.mp4", 3, clip()), files("evaluation/a/{n}.mp4", 4, clip()))
    [trial] = json.loads(cli("bench", "data", "--epochs", 1, "--warmup", 0, "--json", "-").stdout)["trials"]
    assert (trial["samples"], trial["passed_over"]) == (3, "4 .mp4 in evaluation/")


@pytest.mark.parametrize("name", PAIRS)
def test_images_and_masks_are_pairs(name):
    samples, pattern, *parts = PAIRS[name]
    epoch = Epoch(lay(*parts))
    assert (epoch.samples, epoch.failures, epoch.batches[0][1].shape) == (samples, [], (samples, 8, 8))
    assert f"masks {pattern}" in epoch.reading.read


def test_small_copies_are_targets_and_no_class():
    epoch = Epoch(
        lay(files("train_HR/{n}.png", 4, LOSSLESS), files("train_LR/X2/{n}x2.png", 4, encoded(noise(15, 20, 3))))
    )
    assert epoch.samples == 4 and epoch.reading.decoded == "images and targets"


@pytest.mark.parametrize("backend", ["builtin", "torchvision"])
def test_a_mask_gets_the_crop_and_flip_of_its_image(backend):
    backend == "builtin" or pytest.importorskip(backend)
    for n in range(8):
        blocks = RANDOM.integers(0, 2, (4, 4), "u1").repeat(32, 0).repeat(32, 1)
        lay({f"images/{n}.png": encoded(blocks * 255), f"masks/{n}.png": encoded(blocks * 7)})
    [(images, masks)] = Epoch("data", backend=backend, image_size=64).batches
    assert set(masks.unique().tolist()) == {0, 7} and ((images[:, 0] > 0) == (masks == 7)).float().mean() > 0.95


def samples_under_each_option(source):
    with pytest.raises(UsageError) as refusal:
        Epoch(source)
    options = [shlex.split(each)[0].split("=") for each in re.findall(r"--set ('.*?'|[^ ,]+)", str(refusal.value))]
    return [Epoch(source, **{name: value}).samples for name, value in options]


@pytest.mark.parametrize("name", UNCLEAR)
def test_two_likely_readings_are_refused_with_options_that_work(name):
    samples, *parts = UNCLEAR[name]
    assert samples_under_each_option(lay(*parts)) == samples


def test_a_folder_of_json_objects_is_refused_with_the_cause():
    with pytest.raises(UsageError, match="array of objects"):
        resolve(lay({"train-v2.0.json": '{"version": 2, "data": []}'}))


def test_as_much_of_two_kinds_is_refused():
    lay(files("{n}.jpg", 9, b"x" * 1000), files("{n}.wav", 9, b"x" * 1000))
    with pytest.raises(UsageError, match="--kind images or --kind audio"):
        resolve("data")
    assert resolve("data", "audio").kind.name == "audio"


def hdf5(arrays):
    with pytest.importorskip("h5py").File("data.h5", "w") as file:
        file.update(arrays)
    return "data.h5"


# fmt: off
HDF5 = {
    "by file name": (5, "values", (9, 8, 3), {f"{name}.jpg": noise(9, 8, 3) for name in "abcde"}),
    "by id": (20, "values", (9, 8, 3), {f"{n * 7919:x}f{chr(97 + n)}": noise(9, 8, 3) for n in range(20)}),
    "by class": (20, "cat, dog", (9, 8, 3), {f"{name}/{n}": noise(9, 8, 3) for name in ("cat", "dog") for n in range(10)}),
    "a few by name": (3, "ann, bob, cy", (9, 8, 3), {name: noise(9, 8, 3) for name in ("ann", "bob", "cy")}),
    "colour and depth": (4, "rgb", (3, 9, 8), {f"{n}/{key}": value for n in range(4) for key, value in (("rgb", noise(3, 9, 8)), ("depth", np.ones((9, 8))))}),
    "a group each": (20, "image", (9, 9), {f"{n}/{key}": value for n in range(20) for key, value in (("image", noise(9, 9)), ("label", n))}),
    "with a list of labels": (20, "images", (3, 9, 8), {f"images/{n}": noise(3, 9, 8) for n in range(20)} | {"labels": np.arange(20)}),
    "vectors by key": (20, "values", (12,), {str(n): np.ones(12) for n in range(20)}),
    "ModelNet": (10, "data", (64, 3), {"data": np.ones((10, 64, 3)), "label": np.ones((10, 1))}),
    "robomimic": (18, "data/demo/actions", (7,), {f"data/demo_{n}/{key}": np.ones((9, width)) for n in range(20) for key, width in (("actions", 7), ("states", 5))} | {"mask/train": np.array([b"demo_1", b"demo_7"]), "mask/20_percent_train": np.array([b"demo_1"]), "mask/valid": np.array([b"demo_2"])}),
    "splits inside": (6, "train/x", (8, 8), {"train/x": noise(6, 8, 8), "train/y": np.ones(6), "test/x": noise(9, 8, 8), "test/y": np.ones(9)}),
    "rows by index": (2, "x", (40,), {"x": np.ones((6, 40)), "train_idx": np.array([4, 1]), "test_idx": np.array([0, 2, 3, 5])}),
    "rows by mask": (4, "x", (40,), {"x": np.ones((6, 40)), "train_mask": np.arange(6) < 4, "test_mask": np.arange(6) >= 4}),
    "rows by flag": (4, "x", (40,), {"x": np.ones((6, 40)), "is_train": np.array([1, 1, 0, 1, 0, 1])}),
    "rows by label": (3, "x", (40,), {"x": np.ones((6, 40)), "fold": np.array([b"val", b"train"] * 3)}),
    "complex": (6, "kspace", (2, 4, 4), {"kspace": np.ones((6, 2, 4, 4), "c8"), "target": np.ones((6, 3, 3))}),
    "JPEG strings": (6, "rgb", (3, 8, 8), {"rgb": np.array([PHOTO] * 6), "action": np.ones((6, 7))}),
    "padded JPEGs": (6, "rgb", (3, 8, 8), {"rgb": np.array([np.frombuffer(PHOTO + bytes(9), "u1")] * 6)}),
    "a JPEG each": (20, "values", (3, 8, 8), {str(n): np.frombuffer(PHOTO, "u1") for n in range(20)}),
}
# fmt: on


@pytest.mark.parametrize("name", HDF5)
def test_the_samples_of_an_hdf5_file(name):
    samples, field, shape, arrays = HDF5[name]
    epoch = Epoch(hdf5(arrays))
    assert (epoch.samples, tuple(epoch.batches[0][field].shape[1:]), epoch.failures) == (samples, shape, [])


def test_arrays_that_may_be_samples_or_rows_are_refused():
    assert samples_under_each_option(hdf5({f"take_{n}": np.ones((30, 12)) for n in range(20)})) == [20, 600]
    assert samples_under_each_option(hdf5({"a": np.ones((30, 4)), "b": np.ones((20, 5))})) == [30, 20]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_file_gives_its_training_split(save):
    images = noise(6, 8, 8, 3)
    save("cifar.npz", x_test=noise(9, 8, 8, 3), y_test=np.arange(9), x_train=images, y_train=np.arange(6))
    epoch = Epoch("cifar.npz")
    assert (epoch["x_train"], epoch["y_train"]) == (images.tolist(), list(range(6)))
    assert epoch.reading.passed_over == "x_test, y_test" and Epoch("cifar.npz", split="test").samples == 9


def test_many_npz_files_are_samples_or_episodes():
    for folder in ("slices", "episodes"):
        Path(folder).mkdir()
    for n in range(16):
        np.savez_compressed(f"slices/{n:02}.npz", image=np.ones((9, 9)), label=np.full((9, 9), n))
        np.savez_compressed(f"episodes/{n}.npz", image=noise(5, 8, 8, 3), action=np.ones((5, 2)))
    assert [each[0][0] for each in Epoch("slices")["label"]] == list(range(16)) and Epoch("episodes").samples == 80


@pytest.mark.parametrize(
    ("first", "second", "samples"),
    [("images/{}", "masks/{}", 10), ("{}_img", "{}_seg", 10), ("{}/x", "{}/y", 10), ("cat/{}", "dog/{}", 20)],
)
def test_npy_files_are_pairs_unless_they_are_classes(first, second, samples):
    for n in range(10):
        for pattern in (first, second):
            np.save(put(f"data/{pattern.format(n)}.npy", ""), np.full((8, 8), n))
    epoch = Epoch("data")
    fields = [epoch[name] for name in epoch.batches[0] if not name.startswith("__")]
    assert epoch.samples == samples and len(fields) == 20 // samples and fields[0] == fields[-1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(RANDOM.normal(size=2000).astype(dtype), f"{dtype} numbers") for dtype in ("float16", "float32")]
    + [(noise(8000), "pixels")],
)
def test_a_bin_file_of_other_things_is_not_taken_for_tokens(data, cause):
    data.tofile("a.bin")
    with pytest.raises(UsageError, match=cause):
        Epoch("a.bin")
    assert Epoch("a.bin", dtype="uint16").samples == data.nbytes // 1024


def test_a_repository_in_the_hubs_cache_is_the_snapshot_that_main_names():
    for revision, count in (("aaaa", 2), ("bbbb", 3)):
        pd.DataFrame({"id": range(count)}).to_parquet(put(f"datasets--a--b/blobs/{revision}", ""))
        Path(f"datasets--a--b/snapshots/{revision}").mkdir(parents=True)
        Path(f"datasets--a--b/snapshots/{revision}/train.parquet").symlink_to(f"../../blobs/{revision}")
    with pytest.raises(UsageError, match="snapshots/aaaa"):
        resolve("datasets--a--b")
    put("datasets--a--b/refs/main", "bbbb")
    assert (Epoch("datasets--a--b").samples, Epoch("datasets--a--b/snapshots/aaaa").samples) == (3, 2)


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_delta_table_is_its_newest_version(has_checkpoint):
    for number, name in enumerate(("old", "kept", "new one")):
        pd.DataFrame({"id": [number] * 500, "x": RANDOM.random(500)}).to_parquet(put(f"data/{name}.parquet", ""))
    first = [{"add": {"path": "old.parquet"}}, {"add": {"path": "kept.parquet"}}]
    if has_checkpoint:
        pd.DataFrame([*first, {"add": None}]).to_parquet(put(f"data/_delta_log/{0:020}.checkpoint.parquet", ""))
    else:
        put(f"data/_delta_log/{0:020}.json", "\n".join(map(json.dumps, first)))
    put(f"data/_delta_log/{1:020}.json", '{"remove": {"path": "old.parquet"}}\n{"add": {"path": "new%20one.parquet"}}')
    epoch = Epoch("data")
    assert set(epoch["id"]) == {1, 2} and "old.parquet" in epoch.reading.passed_over


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_file_with_a_deletion_vector_is_kept_and_its_deleted_rows_are_counted(has_checkpoint):
    pd.DataFrame({"id": range(500), "x": RANDOM.random(500)}).to_parquet(put("data/a.parquet", ""))
    added = {"add": {"path": "a.parquet", "deletionVector": {"cardinality": 12}}}
    if has_checkpoint:
        pd.DataFrame([added]).to_parquet(put(f"data/_delta_log/{1:020}.checkpoint.parquet", ""))
    else:
        put(f"data/_delta_log/{1:020}.json", json.dumps(added) + '\n{"remove": {"path": "a.parquet"}}')
    assert re.match(r"500 rows .* with 12 rows that Delta's deletion vectors mark", Epoch("data").reading.read)


def test_braces_name_several_shards():
    for number in range(3):
        shard(f"s/{number:03}.tar", numbered_pictures([number]))
    assert Epoch("s/{001..002}.tar")["cls"] == [1, 2]
    with pytest.raises(UsageError, match=r"1 of the 4 files are absent: .*003\.tar"):
        Epoch("s/{000..003}.tar")


@pytest.mark.parametrize("backend", ["builtin", "webdataset"])
def test_a_shards_videos_and_gzipped_members_are_decoded(backend):
    backend == "builtin" or pytest.importorskip(backend)
    members = {
        "0.mp4": clip(),
        "0.json.gz": gzip.compress(b'{"id": 5}'),
        "0.jpg.gz": gzip.compress(PHOTO),
        "0.pth": b"x",
    }
    epoch = Epoch(shard("a.tar", members), backend=backend, max_frames=3)
    [batch] = epoch.batches
    assert (batch["mp4"].shape, batch["jpg.gz"].shape, epoch["id"]) == ((1, 3, 3, 8, 8), (1, 3, 8, 8), [5])
    assert (epoch.reading.decoded, epoch.reading.passed_over) == ("jpg.gz; mp4, up to 3 frames", "the decoding of pth")


@pytest.mark.parametrize(
    "members",
    [
        files("cifar/batch_{n}", 5) | {"cifar/batches.meta": b"x"},
        files("Annotations/{n}.xml", 500, b"<a/>") | files("JPEGImages/{n}.jpg", 5),
        files("{n}.jpg", 9) | files("{n}.cls", 9, b"1"),
        files("images/{n}.jpg", 9) | files("masks/{n}.png", 9, MASK),
        files("train/{n}.jpg", 9) | files("test/{n}.jpg", 9, first=9),
    ],
)
def test_a_packed_folder_is_no_shard(members):
    with pytest.raises(UsageError, match="unpack it"):
        Epoch(shard("a.tar", members))


@pytest.mark.slow
def test_every_result_begins_with_what_was_read():
    lay(*LAYOUTS["CycleGAN"][2:])
    line = "data · images · read 10 files (training split; trainA, trainB as separate samples) · decoded images"
    line += " · passed over 3 .jpg in testA/"
    assert cli("bench", "data", "--calls", 2, "--workers", 0, "--out", "out").stdout.splitlines()[0] == line
    assert pd.read_csv("out/trials.csv")["passed_over"].tolist() == ["3 .jpg in testA/"]
    for form, file in (("markdown", "report.md"), ("html", "report.html"), ("trace", "notes.txt")):
        cli("export", "--format", form, "--out", form)
        assert line in Path(form, file).read_text(encoding="utf-8")
