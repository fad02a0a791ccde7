"""Datasets that outgrow a process's caches. Those are made tiny here, so that small datasets do."""

import datetime
import errno
import fcntl
import gc
import multiprocessing
import os
import pickle
import shutil
import signal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from robots import DATA, FRONT, assert_all_frames_right, assert_same, copy_of, edit_info, edit_table

from dltui.datasets import LeRobotReader, LeRobotStream, cache_locks, disk_cache
from dltui.datasets.errors import DatasetError, DatasetWarning
from dltui.datasets.lerobot import footage, rows, unpacked, unpacked_indexes, unpacked_rows
from dltui.model.cache_folder import cache_folder
from samples.generate import write_robot

ROWS = "data/chunk-000/file-000.parquet"
pytestmark = pytest.mark.filterwarnings("error::dltui.datasets.errors.DatasetWarning")


@pytest.fixture
def outgrow(monkeypatch):
    def shrink():
        monkeypatch.setattr(rows, "_NUMBER_BYTES", 0)
        monkeypatch.setattr(rows, "_PIECE_BYTES", 1000)
        monkeypatch.setattr(rows, "_PIECE_IMAGES", 3)
        monkeypatch.setattr(unpacked_indexes, "INDEX_BYTES", 0)
        monkeypatch.setattr(unpacked, "_MOST_STREAMED_GROUP_ROWS", 0)

    return shrink


@pytest.fixture
def large(outgrow):
    outgrow()
    return write_robot(Path("arm").absolute(), [30, 50, 20], cameras=())


def cached(pattern="*.unpacked"):
    return sorted(cache_folder().glob(pattern))


def everything(reader):
    return reader.__getitems__(range(len(reader)))


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: pytest.fail(f"{name} was called"))


def with_room(monkeypatch, size):
    """A disk of that size, which holds only the cache."""
    usage = shutil.disk_usage(".")

    def disk_usage(_):
        return usage._replace(free=size - sum(path.stat().st_size for path in cached("*")))

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)


def add_column(root, name, values, dtype):
    table = pq.read_table(root / ROWS)
    pq.write_table(table.append_column(name, pa.array(values)), root / ROWS, row_group_size=17)
    features = LeRobotReader(root).features | {name: {"dtype": dtype, "shape": [1]}}
    edit_info(root, features=features)


@pytest.mark.parametrize("name", ["v30_small", "v21_small", "v30_images", "v30_depth"])
@pytest.mark.parametrize("episodes", [None, [1]])
def test_unpacked_items_are_the_same_and_parse_no_file(name, episodes, outgrow, monkeypatch):
    camera = LeRobotReader(DATA / name).meta.camera_keys[0]
    fps = LeRobotReader(DATA / name).fps
    options = {"episodes": episodes, "delta_timestamps": {camera: [-1 / fps, 0], "action": [0, 1 / fps, 9 / fps]}}
    small = LeRobotReader(DATA / name, **options)
    assert not cache_folder().exists()
    outgrow()
    reader = LeRobotReader(DATA / name, **options)
    indices = [*range(0, len(reader), 7), -1]
    expected = small.__getitems__(indices)
    forbid(monkeypatch, rows, "parquet_file")
    if name != "v21_small":
        forbid(monkeypatch, footage, "index_video")
    for item, other in zip(pickle.loads(pickle.dumps(reader)).__getitems__(indices), expected, strict=True):
        assert_same(item, other)


def test_text_ragged_and_empty_values_survive(outgrow):
    root = write_robot(Path("arm").absolute(), [30, 50, 20], cameras=())
    add_column(root, "words", [None if row % 9 == 4 else "é" * (row % 5) for row in range(100)], "string")
    add_column(root, "events", [[{"role": "user", "at": row}] * (row % 3) for row in range(100)], "language")
    add_column(root, "done", [row % 2 == 0 for row in range(100)], "bool")
    windows = {"words": [0, 1 / 30], "done": [0, 1 / 30]}
    expected = everything(LeRobotReader(root, delta_timestamps=windows))
    outgrow()
    for item, other in zip(everything(LeRobotReader(root, delta_timestamps=windows)), expected, strict=True):
        assert_same(item, other)
    assert cached()


def test_dates_are_refused_by_name(large):
    add_column(large, "day", [datetime.date(2020, 1, 1)] * 100, "date")
    with pytest.raises(DatasetError, match="day holds values that are no numbers"):
        LeRobotReader(large)


def test_a_change_is_seen_though_size_and_time_stay(large):
    def write(task):
        table = pq.read_table(large / ROWS).drop_columns("task_index").append_column("task_index", [[task] * 100])
        with open(large / ROWS, "r+b") as file:
            pq.write_table(table, file, compression="none", use_dictionary=False)
            file.truncate()
        os.utime(large / ROWS, (1, 1))
        return (large / ROWS).stat().st_size

    size = write(0)
    assert LeRobotReader(large)[0]["task"] == "Swing left"
    gc.collect()
    assert write(1) == size
    assert LeRobotReader(large)[0]["task"] == "Swing right"
    assert len(cached()) == 1


def test_a_changed_video_is_indexed_anew(outgrow):
    outgrow()
    root = write_robot(Path("arm").absolute(), [10, 10])
    assert_all_frames_right(LeRobotReader(root))
    other = write_robot(Path("other").absolute(), [10, 10], g="7", crf="10")
    shutil.copytree(other / "videos", root / "videos", dirs_exist_ok=True)
    assert_all_frames_right(LeRobotReader(root))


def test_a_change_while_unpacking_leaves_nothing(large, monkeypatch):
    write = unpacked_rows._write

    def write_and_change(*arguments):
        contents = write(*arguments)
        edit_table(large / ROWS, task_index=lambda _: 0)
        return contents

    monkeypatch.setattr(unpacked_rows, "_write", write_and_change)
    with pytest.raises(DatasetError, match="has changed since it was opened"):
        LeRobotReader(large)
    assert cached("*") == cached("*.lock")


def test_faults_are_told_again_by_a_file_that_is_reused(large):
    pq.write_table(pq.read_table(large / ROWS).drop_columns("frame_index"), large / ROWS)
    with pytest.warns(DatasetWarning, match="no frame_index"):
        assert LeRobotReader(large)[31]["frame_index"] == 1
    with pytest.raises(DatasetError, match="no frame_index"):
        LeRobotReader(large, strict=True)


def in_processes(count, action):
    processes = [multiprocessing.Process(target=action) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def without_locks(monkeypatch, number=errno.ENOLCK):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(cache_locks, "_BEAT_S", 0.01)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_without_locks_a_file_is_made_once_and_never_removed(large, monkeypatch, number):
    with monkeypatch.context() as patch:
        without_locks(patch, number)
        reader = LeRobotReader(large)
        forbid(patch, unpacked_rows, "_write")
        assert LeRobotReader(large)[99]["index"] == 99
    [held] = cached()
    edit_table(large / ROWS, task_index=lambda _: 1)
    assert LeRobotReader(large)[0]["task"] == "Swing right"  # As on a machine whose locks work.
    assert held.exists() and reader[0]["task"] == "Swing left"


def test_a_whole_file_is_not_replaced_by_a_second_writer(large, monkeypatch):
    write, first = unpacked_rows._write, []

    def overtaken(*arguments):
        monkeypatch.setattr(unpacked_rows, "_write", write)
        cached("*.claim")[0].unlink()
        LeRobotReader(large)
        first.append(cached()[0].stat().st_ino)
        return write(*arguments)

    without_locks(monkeypatch)
    monkeypatch.setattr(unpacked_rows, "_write", overtaken)
    assert LeRobotReader(large)[99]["index"] == 99
    assert [path.stat().st_ino for path in cached()] == first and not cached("*.part")


@pytest.mark.slow
@pytest.mark.parametrize("has_locks", [True, False])
def test_ranks_that_start_at_once_unpack_once(large, monkeypatch, has_locks):
    if not has_locks:
        without_locks(monkeypatch)
    write, barrier = unpacked_rows._write, multiprocessing.Barrier(4)

    def counted(*arguments):
        Path(f"wrote-{os.getpid()}").touch()
        return write(*arguments)

    def rank():
        barrier.wait()
        assert [int(item["index"]) for item in everything(LeRobotReader(large))] == list(range(100))

    monkeypatch.setattr(unpacked_rows, "_write", counted)
    assert in_processes(4, rank) == [0] * 4
    assert len(list(Path().glob("wrote-*"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("has_locks", [True, False])
def test_a_killed_writer_leaves_nothing_that_is_read(large, monkeypatch, has_locks):
    if not has_locks:
        without_locks(monkeypatch)
        monkeypatch.setattr(cache_locks, "_SILENT_S", 0)
        monkeypatch.setattr(disk_cache, "_ABANDONED_S", -1)

    def killed():
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        LeRobotReader(large)

    assert in_processes(1, killed) == [-signal.SIGKILL]
    assert cached("*.part") and not cached()
    assert LeRobotReader(large)[99]["index"] == 99
    assert not cached("*.part")


@pytest.mark.parametrize("length", [None, 0, 1000])
def test_a_file_that_is_gone_or_cut_is_made_again(large, length):
    copy = pickle.dumps(LeRobotReader(large))
    gc.collect()
    if length is None:
        shutil.rmtree(cache_folder())
    else:
        os.truncate(*cached(), length)
    assert pickle.loads(copy)[99]["index"] == 99


def test_without_room_the_reader_refuses_before_it_writes_and_the_stream_goes_on(large, monkeypatch):
    with_room(monkeypatch, 20_000)
    forbid(monkeypatch, unpacked_rows, "_write")
    with pytest.raises(DatasetError, match=r"rows of .*arm need 8.*room for checkpoints.*DLTUI_CACHE"):
        LeRobotReader(large)
    with pytest.warns(DatasetWarning, match="The stream will be slower"):
        stream = LeRobotStream(large)
    assert sorted(int(item["index"]) for item in stream) == list(range(100))


def test_rows_that_outgrow_their_estimate_stop_at_the_limit(large, monkeypatch):
    add_column(large, "words", [""] * 30 + ["x" * 1000] * 70, "string")
    gc.collect()
    with_room(monkeypatch, 100_000)
    monkeypatch.setattr(disk_cache, "_CHECKED_EVERY_BYTES", 1000)
    with pytest.raises(DatasetError, match="room for checkpoints"):
        LeRobotReader(large)
    assert cached("*") == cached("*.lock")


def test_room_is_made_only_from_files_that_are_not_in_use(large, monkeypatch):
    with_room(monkeypatch, 4 * 12_000)
    reader = LeRobotReader(large)
    [held] = cached()
    with pytest.raises(DatasetError, match="room for checkpoints"):
        LeRobotReader(large, episodes=[0, 1])
    assert reader[99]["index"] == 99
    del reader
    gc.collect()
    assert LeRobotReader(large, episodes=[0, 1])[79]["index"] == 79
    assert not held.exists()


def test_a_disk_that_fails_is_named(large, monkeypatch):
    def fsync(_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(DatasetError, match=r"cannot unpack the rows .* Disk quota exceeded. Set DLTUI_CACHE"):
        LeRobotReader(large)
    assert cached("*") == cached("*.lock")


def test_nothing_is_written_into_the_dataset(large, monkeypatch):
    before = sorted(large.rglob("*"))
    LeRobotReader(large)
    monkeypatch.setenv("DLTUI_CACHE", str(large / "cache"))
    with pytest.raises(DatasetError, match="is inside"):
        LeRobotReader(large)
    assert sorted(large.rglob("*")) == before


def test_a_cache_that_another_user_has_made_is_not_read(large, monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    another = os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: another)
    with pytest.raises(DatasetError, match="belongs to another user"):
        LeRobotReader(large)


def test_a_stream_unpacks_numbers_and_no_images(outgrow):
    root = copy_of("v30_images")
    expected = everything(LeRobotReader(root))
    outgrow()
    for item in LeRobotStream(root):
        assert_same(item, expected[item["index"]])
    assert FRONT in expected[0]
    assert [b"PNG" in path.read_bytes() for path in cached()] == [False]


def test_the_places_of_chosen_rows(large):
    places = LeRobotReader(large, episodes=[0, 2]).absolute_to_relative_idx
    assert places == dict(zip([*range(30), *range(80, 100)], range(50), strict=True))
    assert not any(place in places for place in (-1, 30, 79, 100))
