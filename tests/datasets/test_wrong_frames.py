"""A frame is right, or its episode is refused. `dltui check` lists the same faults."""

import ast
import json
import re
import shutil
from fractions import Fraction
from pathlib import Path

import av
import pandas as pd
import pyarrow.parquet as pq
import pytest
from formats import Epoch
from robots import DATA, EPISODES, FRONT, WRIST, assert_all_frames_right, code, copy_of, edit_info, edit_table

from dltui.datasets import LeRobotReader, LeRobotStream
from dltui.datasets.lerobot import items
from dltui.datasets.lerobot.checking import problems_of
from dltui.datasets.lerobot.encoding import Encoding
from dltui.datasets.lerobot.opening import open_catalog, open_store
from dltui.datasets.lerobot.problems import how_to_leave_out
from dltui.datasets.lerobot.recipes import recipe
from dltui.datasets.video import mp4
from dltui.sources.resolving import resolve
from samples.generate import write_video

VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"
V2_VIDEO = f"videos/chunk-000/{FRONT}/episode_000000.mp4"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


def checked(root):
    """All but the error that every v2 dataset gets."""
    found = problems_of(open_store(root), lambda text: None)
    return {(each.kind, *each.episodes) for each in found if each.kind != "version"}


def recut(path, choose):
    with av.open(str(path)) as file:
        frames = [each.to_image() for each in file.decode(video=0)]
    write_video(path, choose(frames), 30, "libx264", g=2, crf=15)


def retime(path, clock):
    """Shows the same pictures at other times. `clock` gives each frame's time, in frames."""
    with av.open(str(path.rename("retimed.mp4"))) as old, av.open(str(path), "w") as new:
        stream = new.add_stream("libx264", 30, options={"g": "2", "preset": "ultrafast"})
        stream.width, stream.height = old.streams.video[0].width, old.streams.video[0].height
        stream.codec_context.time_base = Fraction(1, 3000)
        for number, frame in enumerate(old.decode(video=0)):
            frame.pts, frame.time_base = round(100 * clock(number)), Fraction(1, 3000)
            new.mux(stream.encode(frame))
        new.mux(stream.encode())


def advice(refusal):
    """The argument that an error says to pass."""
    name, value = re.search(r"(\w+)=(\[.*\])", str(refusal.value)).groups()
    return {name: ast.literal_eval(value)}


def right_rows(dataset):
    return sorted(int(item["index"]) for item in dataset if code(item[FRONT]) == item["index"])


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
def test_a_lost_or_spare_frame_is_refused_on_opening(kind, choose):
    recut((root := copy_of("v30_small")) / VIDEO, choose)
    with pytest.raises(ValueError, match="episodes 0-1 may get wrong frames") as refusal:
        kind(root)
    assert advice(refusal) == {"episodes": [2, 3, 4]} and ("frames", 0, 1) in checked(root)
    assert right_rows(kind(root, **advice(refusal))) == list(range(142, 257))


def test_two_faults_that_cancel_are_both_named():
    recut((root := copy_of("v30_small")) / VIDEO, lambda frames: frames[:47] + frames[46:-1])
    later = dict.fromkeys(
        (f"videos/{FRONT}/{end}_timestamp" for end in ("from", "to")), lambda t: t + (1.5 < t < 1.6) / 30
    )
    edit_table(root / EPISODES, **later)
    with pytest.raises(ValueError, match=r"Episode 0 has 47 rows but 48 frames.* leave out episodes 0-1"):
        LeRobotReader(root)


def test_a_v2_video_with_a_frame_too_many_is_named():
    recut((root := copy_of("v21_small")) / f"videos/chunk-000/{FRONT}/episode_000001.mp4", lambda each: each[:1] + each)
    with pytest.raises(ValueError, match="Episode 1 has 75 rows but 76 frames"):
        LeRobotReader(root)


CLOCKS = {
    "stalled": lambda frame: frame + 3 * (frame >= 10),
    "stalled before the last frame": lambda frame: frame + (frame >= 46),
    "stalled and caught up": lambda frame: frame + 2 - (frame - 10) / 2 if 10 <= frame < 14 else frame,
    "late": lambda frame: frame + 3,
    "slow": lambda frame: frame * 1.2,
    "fast": lambda frame: frame * 0.9,
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize(
    ("kind", "name", "video"), [(LeRobotReader, "v21_small", V2_VIDEO), (LeRobotStream, "v30_small", VIDEO)]
)
def test_a_video_whose_clock_contradicts_the_rows_is_refused(kind, clock, name, video):
    retime((root := copy_of(name)) / video, CLOCKS[clock])
    with pytest.raises(ValueError, match=r"By the clock of .*episode 0 may get wrong frames") as refusal:
        kind(root)
    assert 0 not in advice(refusal)["episodes"] and kind(root, strict=True, **advice(refusal))
    assert ("frames", 0) in checked(root)


def test_a_late_start_is_seen_in_a_video_that_has_to_be_demuxed(monkeypatch):
    retime((root := copy_of("v21_small")) / V2_VIDEO, CLOCKS["late"])
    monkeypatch.setattr(mp4, "_from_tables", lambda movie: [][0])
    with pytest.raises(ValueError, match=r"the frame for row 0 is 0\.100 s off"):
        LeRobotReader(root)


def test_a_stall_between_two_episodes_is_a_fault_unless_the_offsets_have_it():
    retime((root := copy_of("v30_small")) / VIDEO, lambda frame: frame + 3 * (frame >= 47))
    with pytest.raises(ValueError, match="leave out episode 1,"):
        LeRobotReader(root)
    table = pd.read_parquet(root / EPISODES)
    table.loc[1, f"videos/{FRONT}/from_timestamp"] += 0.1
    table.loc[:1, f"videos/{FRONT}/to_timestamp"] += 0.1
    table.to_parquet(root / EPISODES)
    assert_all_frames_right(LeRobotReader(root, strict=True))


def test_jitter_and_a_pause_that_the_rows_share_keep_their_frames():
    retime((root := copy_of("v21_small")) / V2_VIDEO, lambda frame: frame + frame % 2 * 0.3)
    assert_all_frames_right(LeRobotReader(root))
    for camera in (FRONT, WRIST):
        retime(root / V2_VIDEO.replace(FRONT, camera), CLOCKS["stalled"])
    edit_table(root / "data/chunk-000/episode_000000.parquet", timestamp=lambda t: t + 0.1 * (t > 0.32))
    with pytest.warns(UserWarning, match="each row gets its own"):
        assert_all_frames_right(LeRobotReader(root))


def test_a_large_dataset_is_refused_when_the_episode_is_read(monkeypatch):
    retime((root := copy_of("v21_small")) / V2_VIDEO.replace("0.mp4", "1.mp4"), CLOCKS["stalled"])
    monkeypatch.setattr(items, "_SURVEYED_FRAMES", 10)
    reader = LeRobotReader(root)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"leave out episode 1, pass episodes=\[0, 2, 3\]"):
            reader[47]


def test_a_lost_row_and_a_repeated_one_do_not_pass_for_drift():
    path = (root := copy_of("v21_small")) / "data/chunk-000/episode_000000.parquet"
    pq.write_table(pq.read_table(path).take([*range(10), *range(11, 30), *range(29, 47)]), path)
    with pytest.raises(ValueError, match=r"nor their frame_index .* leave out episode 0,"):
        LeRobotReader(root)


def lose_row(root, number, row, recounted=(), relisted=False):
    """`recounted` columns are made to count anew, and a `relisted` episode gets its new length in the metadata."""
    path = next(each for each in sorted(root.glob("data/*/*")) if number in pd.read_parquet(each).episode_index.values)
    table = pd.read_parquet(path)
    table = table.drop(table.index[table.episode_index == number][row]).reset_index(drop=True)
    counted = table.groupby("episode_index").cumcount()
    for name in recounted:
        table[name] = {"frame_index": counted, "timestamp": counted / 30}[name]
    table.to_parquet(path)
    if not relisted:
        return
    edit_info(root, total_frames=json.loads((root / "meta/info.json").read_text())["total_frames"] - 1)
    if (root / EPISODES).exists():
        episodes = pd.read_parquet(root / EPISODES)
        episodes.loc[number, "length"] -= 1
        episodes.to_parquet(root / EPISODES)
    else:
        episodes = pd.read_json(root / "meta/episodes.jsonl", lines=True)
        episodes.loc[number, "length"] -= 1
        episodes.to_json(root / "meta/episodes.jsonl", orient="records", lines=True)


LOST_ROWS = {
    "in the middle": (10, (), False),
    "in the middle, relisted": (10, (), True),
    "frame_index recounted": (10, ["frame_index"], True),
    "both recounted": (10, ["frame_index", "timestamp"], False),
    "the first": (0, (), True),
    "the last": (-1, (), False),
}


@pytest.mark.filterwarnings("ignore:.*contradict")
@pytest.mark.parametrize("loss", LOST_ROWS)
@pytest.mark.parametrize(
    ("name", "video", "number", "frame", "doubted"),
    [
        ("v21_small", V2_VIDEO, 0, 30, [0]),
        ("v30_small", VIDEO, 0, 100, [0, 1]),
        ("v30_small", VIDEO, 1, 30, [0, 1]),
    ],
)
def test_a_lost_row_and_a_lost_frame_do_not_cancel(loss, name, video, number, frame, doubted):
    lose_row(root := copy_of(name), number, *LOST_ROWS[loss])
    recut(root / video, lambda frames: frames[:frame] + frames[frame + 1 :])
    with pytest.raises(ValueError, match="may get wrong frames") as refusal:
        LeRobotReader(root)
    assert not set(advice(refusal)["episodes"]) & set(doubted)
    assert {number for kind, *numbers in checked(root) if kind == "frames" for number in numbers} == set(doubted)


@pytest.mark.filterwarnings("ignore:.*contradict")
def test_offsets_tell_of_a_lost_last_row():
    lose_row(root := copy_of("v30_small"), 0, -1, relisted=True)
    recut(root / VIDEO, lambda frames: frames[:100] + frames[101:])
    with pytest.raises(ValueError, match="episodes 0-1 may get wrong frames"):
        LeRobotReader(root, episodes=[1])


@pytest.mark.filterwarnings("ignore:.*(contradict|each row gets its own)")
@pytest.mark.parametrize(("name", "video"), [("v21_small", V2_VIDEO), ("v30_small", VIDEO)])
@pytest.mark.parametrize("frame_too", [False, True])
def test_a_lost_row_is_read_if_the_clocks_prove_each_frame(name, video, frame_too):
    lose_row(root := copy_of(name), 0, 10)
    if frame_too:
        recut(root / video, lambda frames: frames[:10] + frames[11:])
        retime(root / video, lambda frame: frame + (frame >= 10))
    assert right_rows(LeRobotReader(root, episodes=[0])) == [*range(10), *range(11, 47)]
    assert "frames" not in [kind for kind, *_ in checked(root)]


def test_strict_refuses_on_opening_what_only_a_late_episode_shows():
    root = copy_of("v21_small")
    edit_table(root / "data/chunk-000/episode_000002.parquet", timestamp=lambda seconds: seconds * 1.1)
    with pytest.raises(ValueError, match=r"Timestamps do not follow.*strict=True"):
        LeRobotReader(root, strict=True)


def test_offsets_that_change_the_order_of_episodes_prove_nothing():
    root = copy_of("v30_small")
    edit_table(root / EPISODES, **{f"videos/{FRONT}/from_timestamp": lambda t: t or 99.0})
    with pytest.raises(ValueError, match="the order of their numbers"):
        LeRobotReader(root)


def test_an_episode_that_is_listed_at_two_places_is_refused():
    table = pd.read_parquet((root := copy_of("v30_small")) / EPISODES).iloc[[0, 1, 1, 2, 3, 4]].reset_index(drop=True)
    table.loc[1, f"videos/{FRONT}/from_timestamp"] = 0
    table.to_parquet(root / EPISODES)
    with pytest.warns(UserWarning, match="more than once"), pytest.raises(ValueError, match="leave out episode 1,"):
        LeRobotReader(root)


def test_rows_whose_task_number_has_two_tasks_are_refused():
    with ((root := copy_of("v21_small")) / "meta/tasks.jsonl").open("a") as file:
        file.write('{"task_index": 1, "task": "Another"}')
    with pytest.warns(UserWarning, match="Several tasks"), pytest.raises(ValueError, match="episodes 1, 3,"):
        LeRobotReader(root)


@pytest.mark.parametrize("kind", [LeRobotReader, LeRobotStream])
def test_an_absent_camera_is_refused_until_it_is_left_out(kind):
    shutil.rmtree((root := copy_of("v30_small")) / "videos" / WRIST)
    with pytest.raises(FileNotFoundError, match=f"{WRIST}.* episodes 0-4") as refusal:
        kind(root)
    dataset = kind(root, strict=True, **advice(refusal))
    assert right_rows(dataset) == list(range(257)) and dataset.meta.camera_keys == [FRONT]
    with pytest.raises(ValueError, match=f"did you mean '{WRIST}'"):
        kind(root, exclude_cameras=[WRIST[:-1]])


def test_a_profile_goes_on_and_says_what_it_decoded_and_passed_over():
    retime((root := copy_of("v21_small")) / V2_VIDEO, CLOCKS["stalled"])
    shutil.rmtree(root / "videos/chunk-000" / WRIST)
    (root / "data/chunk-000/episode_000001.parquet").unlink()
    with pytest.warns(UserWarning) as caught:
        epoch = Epoch(root)
    assert any("episode 0 may get wrong frames" in str(each.message) for each in caught)
    assert epoch.reading.decoded == "front (video)"
    assert epoch.reading.passed_over == f"{WRIST} (absent); episode 1 (absent)"
    assert Epoch(DATA / "v30_small", episodes="3").reading.passed_over == "episodes 0-2, 4 (not chosen)"
    assert Epoch(DATA / "v30_images").reading.passed_over == ""


def test_a_camera_of_embedded_images_can_be_left_out():
    assert FRONT not in LeRobotReader(DATA / "v30_images", exclude_cameras=[FRONT])[0]


def test_the_advice_spells_long_runs_as_ranges():
    assert how_to_leave_out([2, 50], range(100)).endswith("episodes=[0, 1, *range(3, 50), *range(51, 100)].")


def test_tasks_go_by_their_index():
    path = (root := copy_of("v30_small")) / "meta/tasks.parquet"
    pd.read_parquet(path).iloc[::-1].to_parquet(path)
    assert LeRobotReader(root)[0]["task"] == LeRobotReader(DATA / "v30_small")[0]["task"]
    assert checked(root) == {("task_order", 0, 1, 2, 3, 4)}


def test_episodes_that_the_list_lacks_are_named():
    packed, single = copy_of("v30_small"), copy_of("v21_small")
    pq.write_table(pq.read_table(packed / EPISODES).slice(0, 4), packed / EPISODES)
    lines = single / "meta/episodes.jsonl"
    lines.write_text("".join(lines.read_text().splitlines(keepends=True)[:3]))
    for root, number in ((packed, 4), (single, 3)):
        with pytest.warns(UserWarning, match=f"hold episode {number}, which the list"):
            assert_all_frames_right(LeRobotReader(root))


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
