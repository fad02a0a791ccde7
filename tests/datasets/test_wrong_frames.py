"""A frame is right, or its episode is named. `dltui check` lists the same faults."""

import json
import shutil
from pathlib import Path

import av
import pandas as pd
import pyarrow.parquet as pq
import pytest
from robots import DATA, EPISODES, FRONT, WRIST, assert_all_frames_right, code, copy_of, edit_info, edit_table
from support import cli

from dltui.datasets import LeRobotReader, LeRobotStream
from dltui.datasets.lerobot.checking import KINDS, problems_of
from dltui.datasets.lerobot.encoding import Encoding
from dltui.datasets.lerobot.opening import open_catalog, open_store
from dltui.datasets.lerobot.recipes import recipe
from dltui.sources.resolving import resolve
from samples.generate import write_robot, write_video

VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


def checked(root):
    return {(each.kind, *each.episodes) for each in problems_of(open_store(root), lambda text: None)}


def recut(path, choose):
    with av.open(str(path)) as file:
        frames = [each.to_image() for each in file.decode(video=0)]
    write_video(path, choose(frames), 30, "libx264", g=2, crf=15)


@pytest.mark.parametrize("name", ["v30_small", "v21_small", "v30_depth", "v30_images"])
def test_sound_datasets_have_no_problem(name):
    assert checked(DATA / name) == set() and LeRobotReader(DATA / name, strict=True)[-1]


@pytest.mark.parametrize("pointer", [lambda number: 1, lambda number: 0, lambda number: 1 - number])
def test_pointers_to_the_wrong_video_are_mended(pointer):
    edit_table((root := copy_of("v30_small")) / EPISODES, **{f"videos/{FRONT}/file_index": pointer})
    with pytest.warns(UserWarning, match="the files were followed"):
        assert_all_frames_right(LeRobotReader(root))
    assert [kind for kind, *_ in checked(root)] == ["video_pointers"]


@pytest.mark.parametrize("kind", [LeRobotReader, LeRobotStream])
@pytest.mark.parametrize("choose", [lambda frames: frames[:46] + frames[47:], lambda frames: frames[:47] + frames[46:]])
def test_a_lost_or_spare_frame_names_the_episodes_and_is_an_error_if_strict(kind, choose):
    recut((root := copy_of("v30_small")) / VIDEO, choose)
    with pytest.warns(UserWarning, match="episodes 0-1 may get wrong frames"):
        kind(root)
    with pytest.raises(ValueError, match="episodes 0-1 may get wrong frames"):
        list(kind(root, strict=True))
    assert len(list(kind(root, strict=True, episodes=[2, 3]))) == 82 and ("frames", 0, 1) in checked(root)


def test_offsets_that_fit_the_file_are_followed_where_two_faults_cancel():
    recut((root := copy_of("v30_small")) / VIDEO, lambda frames: frames[:47] + frames[46:-1])
    later = dict.fromkeys(
        (f"videos/{FRONT}/{end}_timestamp" for end in ("from", "to")), lambda t: t + (1.5 < t < 1.6) / 30
    )
    edit_table(root / EPISODES, **later)
    with pytest.warns(UserWarning, match="Episode . has"):
        reader = LeRobotReader(root)
        assert [code(reader[index][FRONT]) for index in range(141)] == list(range(141))
    with pytest.raises(ValueError, match="no frame for row 94 of episode 1"):
        reader[141]


def test_a_v2_video_with_a_frame_too_many_is_named():
    recut((root := copy_of("v21_small")) / f"videos/chunk-000/{FRONT}/episode_000001.mp4", lambda each: each[:1] + each)
    with pytest.warns(UserWarning, match="Episode 1 has 75 rows but 76 frames"):
        LeRobotReader(root)[50]


def test_tasks_go_by_their_index():
    path = (root := copy_of("v30_small")) / "meta/tasks.parquet"
    pd.read_parquet(path).iloc[::-1].to_parquet(path)
    assert LeRobotReader(root)[0]["task"] == LeRobotReader(DATA / "v30_small")[0]["task"]
    assert checked(root) == {("task_order",)}


def test_episodes_that_the_list_lacks_are_named():
    packed, single = copy_of("v30_small"), copy_of("v21_small")
    pq.write_table(pq.read_table(packed / EPISODES).slice(0, 4), packed / EPISODES)
    lines = single / "meta/episodes.jsonl"
    lines.write_text("".join(lines.read_text().splitlines(keepends=True)[:3]))
    for root, number in ((packed, 4), (single, 3)):
        with pytest.warns(UserWarning, match=f"hold episode {number}, which the list"):
            LeRobotReader(root)


@pytest.mark.parametrize(("name", "folder"), [("v21_small", "videos/chunk-000"), ("v30_small", "videos")])
@pytest.mark.parametrize("renamed", [{FRONT: "cam0"}, {FRONT: "front", WRIST: "images.wrist"}])
def test_a_camera_folder_of_another_name_is_found(name, folder, renamed):
    root = copy_of(name)
    for key, other in renamed.items():
        (root / folder / key).rename(root / folder / other)
    with pytest.warns(UserWarning, match="its videos were found in"):
        assert_all_frames_right(LeRobotReader(root))


def test_a_v2_template_may_spell_the_chunk_otherwise():
    edit_info(
        root := copy_of("v21_small"), data_path="data/chunk-{chunk_index:03d}/episode_{episode_index:06d}.parquet"
    )
    assert_all_frames_right(LeRobotReader(root, strict=True))


@pytest.mark.parametrize("path", ["meta/info.json", "meta/tasks.parquet", "data/chunk-000/file-000.parquet", VIDEO])
def test_a_git_lfs_pointer_is_called_one(path):
    ((root := copy_of("v30_small")) / path).write_text(POINTER)
    with pytest.raises(ValueError, match="git lfs pull"):
        LeRobotReader(root)[0]
    assert ("lfs_pointer",) in checked(root)


def test_a_v1_dataset_is_named():
    shutil.copytree(DATA / "v21_small/videos", "old/videos")
    Path("old/meta_data").mkdir()
    Path("old/meta_data/info.json").write_text('{"codebase_version": "v1.6"}')
    assert resolve("old").kind.name == "lerobot"
    with pytest.raises(ValueError, match=r"format v1\.6"):
        LeRobotReader("old")


def test_faults_of_rows_totals_files_and_statistics_are_all_listed():
    root = copy_of("v30_small")
    edit_table(
        root / "data/chunk-000/file-000.parquet", action=lambda row: [float("nan"), *row[1:]], task_index=lambda _: 9
    )
    edit_table(root / "data/chunk-000/file-002.parquet", timestamp=lambda t: 2 * t)
    edit_info(root, total_frames=3)
    shutil.copy(root / VIDEO, root / "videos/spare.mp4")
    stats = json.loads((root / "meta/stats.json").read_text())
    stats["action"]["std"][2], stats["observation.state"]["mean"][0] = 0, 500
    (root / "meta/stats.json").write_text(json.dumps(stats))
    assert checked(root) == {
        ("bad_values", 0),
        ("tasks", 0),
        ("timestamps", 3, 4),
        ("totals",),
        ("unreferenced",),
        ("bad_statistics",),
        ("stale_statistics",),
    }
    assert ("slow_to_seek", 0) in checked(write_robot(Path("sparse"), [40], g=250))


def reorder(path, order):
    table = pq.read_table(path)
    pq.write_table(table.take([*order, *range(len(order), len(table))]), path)


def delay(path):
    with av.open(str(path.rename(path.with_name("old")))) as old, av.open(str(path), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        for packet in (each for each in old.demux(video=0) if each.size):
            second = round(1 / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts + second, packet.dts + second, stream
            new.mux(packet)


ROWS = "data/chunk-000/file-000.parquet"


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        (lambda root: edit_table(root / ROWS, task_index=lambda number: 1 - number), "tasks"),
        (lambda root: edit_table(root / "meta/tasks.parquet", task_index=lambda number: 0), "tasks"),
        (lambda root: edit_table(root / ROWS, action=lambda row: [None, *row[1:]]), "bad_values"),
        (lambda root: edit_table(root / ROWS, action=lambda row: row[1:]), "feature"),
        (lambda root: recut(root / VIDEO, lambda frames: [each.resize((64, 48)) for each in frames]), "feature"),
        (lambda root: reorder(root / ROWS, [0, 2, 1]), "frames"),
        (lambda root: reorder(root / EPISODES, [1, 0]), "episode_order"),
        (lambda root: reorder(root / EPISODES, [0, 1, 1, 2, 3, 4]), "repeated"),
        (lambda root: reorder(root / EPISODES, [0, 2, 3, 4, 4]), "episode_order"),
        (lambda root: shutil.copy(root / ROWS, root / "data/chunk-000/file-000 (1).parquet"), "stray_rows"),
        (lambda root: delay(root / VIDEO), "late_video"),
        (lambda root: edit_info(root, fps=15), "fps"),
    ],
)
def test_metadata_that_contradicts_the_rows_or_videos(damage, kind):
    damage(root := copy_of("v30_small"))
    assert kind in [each for each, *_ in checked(root)] and KINDS[kind][0] == "error"


def test_one_video_at_another_rate_is_named_and_fps_is_not_blamed():
    with av.open(str((root := copy_of("v30_small")) / VIDEO)) as file:
        frames = [each.to_image() for each in file.decode(video=0)]
    write_video(root / VIDEO, frames, 25, "libx264", g=2)
    [problem] = [each for each in problems_of(open_store(root), lambda text: None) if each.kind == "fps"]
    assert (problem.path, problem.episodes) == (VIDEO, [0, 1]) and "Restore that video" in problem.fix


@pytest.mark.parametrize(
    ("name", "encoding", "words"),
    [
        ("v30_small", "h264-g2", "--root {root} --new_root {root}_h264 --operation.type reencode_videos"),
        ("v30_small", "h264-g2-4000p", "--operation.rgb_encoder.vcodec h264"),
        ("v30_small", "h264-g10", "-c:v libx264 -g 10"),
        ("v30_small", "h264-48p", "-vf scale=-2:48"),
        ("v30_small", "av1-g2", "-c:v libsvtav1 -g 2"),
        ("v21_small", "h264-g2", "-c:v libx264 -g 2"),
    ],
)
def test_the_command_for_an_encoding_is_one_that_would_give_it(name, encoding, words):
    assert words.format(root=DATA / name) in recipe(open_catalog(DATA / name, None), Encoding.parse(encoding))


@pytest.mark.slow
def test_check_exits_by_its_errors_and_changes_nothing():
    assert "No problem" in cli("check", DATA / "v30_small").stdout
    shutil.rmtree((root := copy_of("v30_small")) / "videos" / FRONT)
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    [problem] = json.loads(cli("check", root, "--json", "-", status=1).stdout)["problems"]
    assert set(problem) == {"severity", "kind", "path", "episodes", "message", "fix"} and FRONT in problem["message"]
    assert before == {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    assert f"without {FRONT}" in " ".join(cli("bench", root, "--calls", 2).stdout.split())


def test_the_manual_names_each_kind_of_problem():
    manual = (DATA.parents[1] / "docs/lerobot.md").read_text(encoding="utf-8")
    assert [kind for kind in KINDS if f"`{kind}`" not in manual] == []
