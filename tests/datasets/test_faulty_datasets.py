"""Datasets as they really are."""

import json
import os
import shutil
import warnings
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from robots import EPISODES, FRONT, assert_all_frames_right, assert_same, code, copy_of, edit_info, edit_table
from support import TESTS, cli
from warm import warm_processes  # noqa: F401

from dltui.datasets import LeRobotReader, LeRobotStream
from dltui.datasets.lerobot import catalog, metadata
from samples.generate import robot_view, write_robot, write_video

PUBLIC = Path(os.environ.get("DLTUI_PUBLIC_DATASETS", TESTS / "data/public"))
needs_public = pytest.mark.skipif(not PUBLIC.is_dir(), reason="set DLTUI_PUBLIC_DATASETS to the public datasets")
VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"


def warnings_while_reading(root, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_all_frames_right(LeRobotReader(root, **options))
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("name", ["v30_small", "v21_small"])
@pytest.mark.parametrize("clock", [lambda t: t * 1.07, lambda t: t + 1.7e9])
def test_drifting_or_wall_clock_timestamps(name, clock):
    root = copy_of(name)
    for path in root.glob("data/*/*.parquet"):
        edit_table(path, timestamp=clock)
    [warning] = warnings_while_reading(root)
    assert "Timestamps" in warning


@pytest.mark.parametrize(
    "changes",
    [
        {"data/file_index": lambda _: 0},
        {"data/file_index": lambda number: number + 5},
        {"dataset_from_index": lambda _: 0, "dataset_to_index": lambda end: end + 3},
        {"length": lambda length: length - 2},
        {f"videos/{FRONT}/from_timestamp": lambda t: t + 99, f"videos/{FRONT}/to_timestamp": lambda t: t + 99},
    ],
)
def test_pointers_that_contradict_the_files(changes):
    root = copy_of("v30_small")
    edit_table(root / EPISODES, **changes)
    [warning] = warnings_while_reading(root)
    assert "contradict" in warning


def test_a_wrong_length_is_caught_also_where_files_are_too_many_to_check_first(monkeypatch):
    root = copy_of("v21_small")
    path = root / "meta/episodes.jsonl"
    path.write_text(path.read_text().replace("75", "70"))
    assert len(warnings_while_reading(root)) == 1
    monkeypatch.setattr(catalog, "_CHECKED_LOCAL_FILES", 1)
    with pytest.raises(ValueError, match=r"episode_000001\.parquet does not hold the 70 rows"):
        LeRobotReader(root)[50]


def test_wrong_templates_a_camera_without_files_and_no_frame_index():
    root = copy_of("v21_small")
    features = json.loads((root / "meta/info.json").read_text())["features"]
    features["observation.images.ghost"] = features[FRONT]
    edit_info(root, features=features, data_path="data/chunk-{episode_index:03d}/episode_{episode_index:06d}.parquet")
    for path in root.glob("data/*/*.parquet"):
        pq.write_table(pq.read_table(path).drop_columns("frame_index"), path)
    said = " ".join(warnings_while_reading(root, exclude_cameras=["observation.images.ghost"]))
    assert "templates" in said and "ghost" not in said and "frame_index" in said


@pytest.mark.slow
def test_absent_episodes_are_named_by_the_reader_and_skipped_by_a_profile():
    root = copy_of("v21_small")
    (root / "data/chunk-000/episode_000000.parquet").unlink()
    (root / f"videos/chunk-000/{FRONT}/episode_000003.mp4").unlink()
    with pytest.raises(FileNotFoundError, match=r"episode_000000\.parquet is missing"):
        LeRobotReader(root)
    assert code(LeRobotReader(root, episodes=[1, 2])[0][FRONT]) == 47
    done = cli("bench", root, "--epochs", 1, "--json", "-")
    assert json.loads(done.stdout)["trials"][0]["samples"] == 87 and "Only 2 of 4 episodes" in done.stderr


@needs_public
def test_public_datasets():
    with pytest.warns(UserWarning) as caught:
        reader = LeRobotReader(PUBLIC / "gr00t_picknplace", exclude_cameras=["observation.images.egoview"])
    assert len(caught) == 3 and len(reader) == 2096
    assert reader[2095]["observation.images.ego_view"].shape == (3, 256, 256) and reader[417]["frame_index"] == 1
    with pytest.raises(FileNotFoundError, match="episode_000000"):
        LeRobotReader(PUBLIC / "g1_partial")
    assert LeRobotReader(PUBLIC / "g1_partial", episodes=[1, 2])[0]["index"] == 479


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


def read_all(root, kind):
    for item in kind(root):
        assert code(item[FRONT]) == item["index"]


@pytest.mark.parametrize("kind", [LeRobotReader, LeRobotStream])
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda root: cut(root / "data/chunk-000/file-000.parquet", 0.9), r"file-000\.parquet.*footer"),
        (lambda root: cut(root / VIDEO, 0.7), r"file-000\.mp4 is cut off"),
        (lambda root: cut(root / VIDEO, 0), r"file-000\.mp4"),
        (lambda root: (root / VIDEO).write_text("version https://git-lfs"), "git lfs pull"),
        (
            lambda root: write_video(root / VIDEO, [robot_view((96, 64), 0, 0, 0, 0)], 30, "libx264"),
            "has 1 frames for 40 rows",
        ),
        (lambda root: edit_info(root, codebase_version="v4.0"), r"info\.json, line 2: codebase_version is v4\.0"),
        (lambda root: edit_info(root, data_path="../{file_index}.parquet"), "leads outside"),
        (lambda root: edit_info(root, video_path="/etc/{video_key}"), "leads outside"),
        (lambda root: edit_info(root, data_path="{file_index.__class__}"), "may only hold"),
        (lambda root: edit_info(root, fps=0), "fps must be"),
        (lambda root: shutil.rmtree(root / "meta/episodes"), "episodes.* is missing"),
    ],
)
@pytest.mark.parametrize("layout", ["faststart", "index last"])
def test_damage_gets_one_message_and_never_a_wrong_frame(kind, damage, words, layout):
    root = write_robot(Path("set"), [20, 20], g=2, container={"movflags": "faststart"} if layout == "faststart" else {})
    damage(root)
    with pytest.raises(ValueError, match=words) as caught:
        read_all(root, kind)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n \n"),
        lambda text: text.replace('"length": 47', '"length": 47.0'),
    ],
)
def test_edited_metadata_reads_the_same(edit):
    root, task = copy_of("v21_small"), "押す\u2028балл"
    tasks = root / "meta/tasks.jsonl"
    tasks.write_text(tasks.read_text().replace("Wave over the table", task), encoding="utf-8")
    before = LeRobotReader(root)[50]
    for path in root.glob("meta/*.json*"):
        path.write_bytes(edit(path.read_text(encoding="utf-8")).encode())
    assert_same(LeRobotReader(root)[50], before)
    assert before["task"] == task


@pytest.mark.parametrize(("name", "line"), [("episodes.jsonl", 3), ("tasks.jsonl", 2), ("info.json", 4)])
def test_a_mistake_in_metadata_is_named_by_file_and_line(name, line):
    path = copy_of("v21_small") / "meta" / name
    lines = path.read_text().split("\n")
    lines[line - 1] = lines[line - 1].replace(":", "=", 1)
    path.write_text("\n".join(lines))
    with pytest.raises(ValueError, match=f"{name}, line {line}:"):
        LeRobotReader("v21_small")


def test_oversized_metadata_is_refused_unread():
    os.truncate(copy_of("v21_small") / "meta/episodes.jsonl", metadata.MAX_METADATA_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 256 MiB"):
        LeRobotReader("v21_small")


def test_an_episode_that_was_deleted_by_hand_is_missed():
    root = copy_of("v21_small")
    lines = (root / "meta/episodes.jsonl").read_text().splitlines(keepends=True)
    (root / "meta/episodes.jsonl").write_text("".join(lines[:-1]))
    for path in root.rglob(f"episode_{len(lines) - 1:06}.*"):
        path.unlink()
    [warning] = warnings_while_reading(root)
    assert f"counts {len(lines)} episodes" in warning


def test_a_pointer_that_is_no_number_is_named():
    root = copy_of("v30_small")
    edit_table(root / EPISODES, **{f"videos/{FRONT}/file_index": lambda _: float("nan")})
    with pytest.raises(ValueError, match="file_index is nan in row 0"):
        LeRobotReader(root)


def test_a_recording_that_was_cut_off_names_the_episodes_that_can_be_read():
    root = copy_of("v30_small")
    last = max(root.glob("data/*/*.parquet"))
    os.truncate(last, last.stat().st_size - 8)
    with pytest.raises(ValueError, match="footer is missing") as refusal:
        LeRobotReader(root)
    assert len(LeRobotReader(root, episodes=json.loads(str(refusal.value).partition("episodes=")[2][:-1])))
