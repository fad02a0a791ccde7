"""`dltui check`, and metadata as people save it. tests/kinds holds the check to the real lerobot."""

import json
import os
import shutil
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from alterations import CAMERA, FAULTY, SOUND, STATE, Draft, cameras_for, change_all, gap_between_episodes, statistics
from robots import DATA, EPISODES, FRONT, copy_of, edit_info, edit_table
from support import cli
from warm import warm_processes  # noqa: F401

from dltui.datasets import LeRobotReader
from dltui.datasets.lerobot.checking import problems_of
from dltui.datasets.lerobot.fixes import KINDS
from dltui.datasets.lerobot.opening import open_store
from samples.generate import write_robot, write_video

VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"


def problems(root):
    return problems_of(open_store(root), lambda text: None)


def checked(root):
    return {(each.kind, *each.episodes) for each in problems(root)}


def kinds(draft):
    return {each.kind for each in problems(draft.write(Path("arm")))}


def recut(path, choose):
    with av.open(str(path)) as file:
        frames = [each.to_image() for each in file.decode(video=0)]
    write_video(path, choose(frames), 30, "libx264", g=2, crf=15)


@pytest.mark.parametrize("name", SOUND)
def test_a_dataset_that_is_only_written_otherwise_has_no_problem(name):
    SOUND[name](draft := Draft(np.random.default_rng(0), cameras_for(name)[0]))
    assert kinds(draft) == set()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("info with a BOM", "metadata"),
        ("index restarts", "index"),
        ("an early end", "bounds"),
        ("a list for a number", "feature"),
        ("tasks without an index", "tasks"),
        ("an episode words its task otherwise", "task_names"),
        ("data pointers lead nowhere", "pointers"),
        ("a file that macOS left", "stray_rows"),
        ("NaN in another column", "other_values"),
        ("statistics in other units", "bad_statistics"),
        ("a slightly stale mean", "stale_statistics"),
        ("camera: a tiny std", "camera_statistics"),
        ("image: one is smaller", "feature"),
        ("video: a timestamp jitters", "frame_times"),
        ("video: a stall", "frames"),
    ],
)
def test_a_fault_is_called_by_its_kind(name, kind):
    FAULTY[name](draft := Draft(np.random.default_rng(0), cameras_for(name)[0]))
    assert kinds(draft) == {kind}


def test_embedded_images_show_that_their_std_is_too_small():
    FAULTY["camera: a tiny std"](draft := Draft(np.random.default_rng(0), "image"))
    assert kinds(draft) == {"camera_statistics"}


@pytest.mark.parametrize(("frames", "found"), [(0.1, set()), (1, {"frame_times"})])
def test_a_gap_between_episodes_is_an_error_where_torchcodec_miscounts(frames, found):
    gap_between_episodes(draft := Draft(np.random.default_rng(0)), frames)
    assert kinds(draft) == found


def test_a_dark_camera_may_have_a_tiny_std():
    FAULTY["camera: a tiny std"](draft := Draft(np.random.default_rng(0)))
    change_all(draft.videos[0], 1, lambda image: image.point(lambda level: level // 100))
    assert kinds(draft) == set()


@pytest.mark.parametrize(("changes", "found"), [({}, {"constant"}), ({"std": [1, 1]}, set())])
def test_a_constant_value_is_named_until_its_fix_is_followed(changes, found):
    draft = Draft(np.random.default_rng(0), None)
    change_all(draft.rows, STATE, lambda _: [0.1, 0.0])
    draft.stats[STATE] = statistics(np.float32([[0.1, 0.0]])) | {"count": [len(draft.rows)]} | changes
    assert kinds(draft) == found


def test_statistics_of_relative_actions_are_no_error():
    draft = Draft(np.random.default_rng(0), None)
    draft.stats["action"] = statistics(draft.random.normal(0, 1, (10 * len(draft.rows), 3)))
    assert kinds(draft) == {"relative_statistics"}


def test_each_part_of_a_copy_that_is_absent_is_to_be_fetched():
    whole = Draft(np.random.default_rng(0)).write(Path("whole"))
    parts = [path for path in whole.rglob("*.*") if path.name != "info.json"]
    assert len(parts) == 9 and whole / "videos" / CAMERA in parts
    for number, part in enumerate(parts):
        absent = shutil.copytree(whole, Path(str(number))) / part.relative_to(whole)
        shutil.rmtree(absent) if absent.is_dir() else absent.unlink()
        fixes = [each.fix or KINDS[each.kind].fix for each in problems(Path(str(number)))]
        assert "fetch" in fixes[0].lower(), part
        assert all(fix.startswith("Check again once all files are there.") for fix in fixes[1:]), part


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"video",', '"vidoe",', f'line \\d+: {FRONT} has the unknown dtype "vidoe"; it may be meant as video'),
        ('"video",', '"Video ",', "it may be meant as video"),
        ('"dtype": "video"', '"type": "video"', f"{FRONT} has no dtype"),
        ('"fps": 30', '"fps": 30, "fps": 15', '"fps" is given twice'),
        ('"video",', '"uint8",', "has videos, so its dtype must be video"),
        ('"fps": 30', '// Measured\n"fps": 30', "not valid JSON at '// Measured'"),
        ("v3.0", "v2.1", "codebase_version is v2.1, but meta/tasks.parquet belongs to another format"),
        ('"fps": 30', '"fps": true', "fps must be a number"),
        ('"fps": 30', '"fps": ' + "9" * 400, "fps must be a number"),
        ('"is_depth_map": false', '"is_depth_map": "false"', "true or false"),
        ("96,", '"96",', "whole numbers as its shape"),
        ('"so101_follower"', "[" * 100 + "]" * 100, "nested more than 32 deep"),
        ('"so101_follower"', "[" * 1_000_000 + "]" * 1_000_000, "nested too deep"),
        ('"so101_follower"', '"caf\xe9"', r"line \d+: .*UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistyped_info_is_refused_with_its_cause(old, new, words):
    path = copy_of("v30_small") / "meta/info.json"
    path.write_bytes(path.read_text().replace(old, new, 1).encode("latin-1"))
    with pytest.raises(ValueError, match=words):
        LeRobotReader("v30_small")


@pytest.mark.parametrize("path", ["meta/info.json", "meta/episodes.jsonl"])
def test_a_huge_json_object_is_refused_unparsed(path):
    os.truncate(copy_of("v21_small") / path, 17 << 20)
    with pytest.raises(ValueError, match="limit of 16 MiB"):
        LeRobotReader("v21_small")


def test_faults_of_rows_totals_files_and_statistics_are_all_listed():
    root = copy_of("v30_small")
    edit_table(
        root / "data/chunk-000/file-000.parquet", action=lambda row: [float("nan"), *row[1:]], task_index=lambda _: 9
    )
    edit_table(root / "data/chunk-000/file-002.parquet", timestamp=lambda t: 2 * t)
    edit_info(root, total_frames=3)
    shutil.copy(root / VIDEO, root / "videos/spare.mp4")
    stats = json.loads((root / "meta/stats.json").read_text())
    stats["action"]["std"][2], stats["observation.state"]["mean"][0] = 0, 50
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
    assert kind in [each for each, *_ in checked(root)] and KINDS[kind].severity == "error"


def test_one_video_at_another_rate_is_named_and_fps_is_not_blamed():
    with av.open(str((root := copy_of("v30_small")) / VIDEO)) as file:
        frames = [each.to_image() for each in file.decode(video=0)]
    write_video(root / VIDEO, frames, 25, "libx264", g=2)
    [problem] = [each for each in problems_of(open_store(root), lambda text: None) if each.kind == "fps"]
    assert (problem.path, problem.episodes) == (VIDEO, [0, 1]) and "Restore that video" in problem.fix


@pytest.mark.slow
def test_check_exits_by_its_errors_and_changes_nothing():
    assert "No problem" in cli("check", DATA / "v30_small").stdout
    shutil.rmtree((root := copy_of("v30_small")) / "videos" / FRONT)
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    [problem] = json.loads(cli("check", root, "--json", "-", status=1).stdout)["problems"]
    assert set(problem) == {"severity", "kind", "path", "episodes", "message", "fix"} and FRONT in problem["message"]
    assert before == {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    assert f"passed over {FRONT} (absent)" in " ".join(cli("bench", root, "--calls", 2).stdout.split())


@pytest.mark.parametrize(
    ("version", "words"), [("v2.1", "--root=NEW_FOLDER/copy --push-to-hub=false"), ("v2.0", "upload a copy")]
)
def test_format_v2_is_an_error_whose_fix_converts_a_copy(version, words):
    edit_info(root := copy_of("v21_small"), codebase_version=version)
    [problem] = [each for each in problems(root) if each.kind == "version"]
    assert KINDS[problem.kind].severity == "error" and words in problem.fix


def test_one_argument_leaves_out_the_episodes_of_every_fault():
    root = write_robot(Path("arm"), [3] * 14, cameras=())
    table = pq.read_table(root / ROWS).to_pydict()
    table["action"][3][0] = table[STATE][9][0] = np.nan
    pq.write_table(pa.table(table), root / ROWS)
    fixes = [each.fix for each in problems(root) if each.kind == "bad_values"]
    assert len(fixes) == 2 and all('--dataset.episodes="[0,2,$(seq -s, 4 13)]"' in fix for fix in fixes)


def test_the_manual_names_each_kind_of_problem():
    manual = (DATA.parents[1] / "docs/lerobot.md").read_text(encoding="utf-8")
    assert [kind for kind in KINDS if f"`{kind}`" not in manual] == []
