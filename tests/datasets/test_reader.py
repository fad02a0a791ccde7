import itertools
import json
import pickle
import random
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from robots import DATA, FRONT, WRIST, assert_all_frames_right, assert_same, code
from torch.utils.data import DataLoader

from dltui.datasets import LeRobotReader, LeRobotStream
from dltui.datasets.lerobot.items import window_rows
from dltui.datasets.video.decoder import Decoder
from samples.generate import write_robot

SMALL = DATA / "v30_small"
WINDOW = {FRONT: [2 / 30, 0, 0, -3 / 30], "action": [0, 1 / 30]}
pytestmark = pytest.mark.filterwarnings("error::dltui.datasets.errors.DatasetWarning")


@pytest.mark.parametrize("name", ["v30_small", "v21_small", "v30_images", "v30_depth"])
@pytest.mark.parametrize("mode", ["plain", "delta"])
def test_items_equal_lerobots(name, mode):
    expected = np.load(DATA / name / "expected.npz")
    meta = json.loads(str(expected["meta"]))
    reader = LeRobotReader(DATA / name, delta_timestamps=meta["delta_timestamps"] if mode == "delta" else None)
    assert len(reader) == sum(meta["lengths"])
    for at, item in enumerate(reader.__getitems__(expected["indices"])):
        assert item.keys() == meta["items"][mode].keys()
        for key, value in item.items():
            if torch.is_tensor(value):
                assert {"dtype": str(value.dtype), "shape": list(value.shape)} == meta["items"][mode][key]
            if f"{mode}/{key}" in expected:
                assert np.array_equal(value, expected[f"{mode}/{key}"][at]), key
                continue
            assert code(value) == expected[f"{mode}/{key}@frame_id"][at].tolist()
            ids = expected[f"frames/{key}@ids"].tolist()
            for frame in value.reshape(-1, *value.shape[-3:]):
                if code(frame) in ids:  # swscale rounds differently from one processor to another
                    assert np.abs(frame.numpy() * 255 - expected[f"frames/{key}"][ids.index(code(frame))]).max() <= 3.01


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"g": 250, "bf": 3, "x264-params": "scenecut=0:b-adapt=0"}),
        ("libx264", {"g": 12, "bf": 3, "x264-params": "open-gop=1:scenecut=0:b-adapt=0"}),
        ("libx264", {"g": 20, "bf": 2, "container": {"movflags": "frag_keyframe+empty_moov"}}),
        ("libx265", {"g": 16, "x265-params": "bframes=4:log-level=none:pools=none"}),
        ("libsvtav1", {"g": 40, "preset": 12}),
        ("mpeg4", {"g": 15, "bf": 2, "qmax": 3}),
    ],
)
def test_frames_are_exact_in_any_order_with_any_codec(codec, options):
    root = write_robot(Path("set"), [41, 9, 50], codec=codec, **options)
    reader = LeRobotReader(root, return_uint8=True)
    assert_all_frames_right(reader)
    in_order = reader.__getitems__(range(100))
    for index in [*random.Random(0).sample(range(100), 100), *range(100), *range(99, 80, -1), *range(0, 100, 3), 5, 5]:
        assert_same(reader[index], in_order[index])
    for item in LeRobotStream(root, buffer_size=7, return_uint8=True):
        assert_same(item, in_order[item["index"]])


@pytest.mark.parametrize("options", [{}, {"return_uint8": True}, {"threads": 5}, {"image_transforms": torch.clone}])
def test_batched_windows_equal_plain_ones_and_share_no_memory(options):
    indices = [5, 6, 5, 256, 0, 46, 47, 150]
    batch = LeRobotReader(SMALL, delta_timestamps=WINDOW, **options).__getitems__(indices)
    plain = LeRobotReader(
        SMALL, delta_timestamps=WINDOW, window_read="per_sample", return_uint8="return_uint8" in options
    )
    for item, other in zip(batch, plain.__getitems__(indices), strict=True):
        assert_same(item, other)
    assert code(batch[0][FRONT]) == [7, 5, 5, 2] and code(batch[5][FRONT]) == [46, 46, 46, 43]
    tensors = [value for item in batch for value in item.values() if torch.is_tensor(value)]
    spans = sorted((each.data_ptr(), each.data_ptr() + each.nbytes) for each in tensors)
    assert all(each.is_contiguous() for each in tensors)
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(spans))


def test_memory_is_used_again_only_once_nothing_refers_to_it():
    reader = LeRobotReader(SMALL, delta_timestamps=WINDOW)
    first = reader[9]
    view, array, action = first[FRONT][1], first[WRIST].numpy()[:2], first["action"].clone()
    first["action"].zero_()
    del first
    for index in range(20, 40):
        reader[index]
    assert code(view) == code(torch.from_numpy(array)) == 9 and torch.equal(reader[9]["action"], action)


def test_each_distinct_frame_is_decoded_once(monkeypatch):
    asked, frame = [], Decoder.frame
    monkeypatch.setattr(Decoder, "frame", lambda *given: asked.append((given[1].path, given[2])) or frame(*given))
    LeRobotReader(SMALL, delta_timestamps=WINDOW, threads=1).__getitems__([12, 10, 11, 10])
    assert asked == sorted(set(asked))


def test_windows_read_in_order_decode_no_frame_twice(monkeypatch):
    asked, frame = [], Decoder.frame
    monkeypatch.setattr(Decoder, "frame", lambda *given: asked.append((given[1].path, given[2])) or frame(*given))
    reader = LeRobotReader(SMALL, delta_timestamps={FRONT: [-2 / 30, -1 / 30, 0]})
    for index in range(2, 40):
        assert list(map(code, reader[index][FRONT])) == [index - 2, index - 1, index]
    assert len(asked) == len(set(asked))


def test_a_thread_that_is_done_takes_over_from_a_slow_one(monkeypatch):
    threads, frame, may_go_on = set(), Decoder.frame, threading.Event()

    def held_up(decoder, video, *rest):
        if WRIST in video.path:
            threads.add(threading.get_ident())
            may_go_on.set() if len(threads) > 1 else may_go_on.wait(30)
        return frame(decoder, video, *rest)

    monkeypatch.setattr(Decoder, "frame", held_up)
    items = LeRobotReader(SMALL, threads=2).__getitems__(indices := range(0, 257, 9))
    assert len(threads) == 2 and [code(item[FRONT]) for item in items] == list(indices)


def test_transforms_see_one_window_at_a_time_in_the_callers_mode():
    seen = []

    def transform(window):
        seen.append((window.shape[:-3], torch.is_grad_enabled(), torch.is_inference_mode_enabled()))
        return window[..., :4, :4].clone()

    reader = LeRobotReader(SMALL, delta_timestamps=WINDOW, image_transforms=transform)
    with torch.inference_mode():
        items = reader.__getitems__([1, 2])
        assert LeRobotReader(SMALL)[0][WRIST].is_inference()
    assert seen == [((4,), False, True), ((), False, True)] * 2 and items[0][FRONT].shape == (4, 3, 4, 4)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.slow
def test_reading_before_workers_start_does_no_harm(method):
    reader = LeRobotReader(SMALL)
    reader[0]
    for batch in DataLoader(
        reader, 32, shuffle=True, num_workers=1 + (method == "fork"), multiprocessing_context=method
    ):
        assert code(batch[FRONT]) == code(batch[WRIST]) == batch["index"].tolist()


def test_threads_may_share_a_reader():
    reader, wrong = pickle.loads(pickle.dumps(LeRobotReader(SMALL))), []
    threads = [
        threading.Thread(target=lambda at=at: wrong.extend(i for i in range(at, 257, 4) if code(reader[i][FRONT]) != i))
        for at in range(4)
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert wrong == []


def test_chosen_episodes_renumber_positions_but_not_index():
    reader = LeRobotReader(SMALL, episodes=[3, 2])
    assert (int(reader[0]["index"]), int(reader[-1]["episode_index"]), code(reader[12][FRONT])) == (142, 3, 154)
    with pytest.raises(IndexError):
        reader[len(reader)]


def test_a_window_of_one_frame_loses_its_time_axis_and_offsets_are_checked():
    item = LeRobotReader(SMALL, delta_timestamps={FRONT: [0], "action": [0]})[3]
    assert (item[FRONT].ndim, item["action"].shape) == (3, (1, 6))
    with pytest.raises(ValueError, match="multiples of 1/30"):
        LeRobotReader(SMALL, delta_timestamps={"action": [0.05]})


@given(st.integers(1, 50), st.integers(0, 49), st.lists(st.integers(-99, 99), min_size=1))
def test_windows_are_clamped_into_their_episode(length, row, steps):
    wanted = row % length + np.array(steps)
    rows, padded = window_rows(row % length, np.array(steps), length)
    assert (rows == wanted.clip(0, length - 1)).all() and (padded == ((wanted < 0) | (wanted >= length))).all()
