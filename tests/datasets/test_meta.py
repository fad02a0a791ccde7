"""What lerobot's policies and samplers ask of a dataset."""

import pickle
import shutil

import pytest
import torch
from robots import DATA, FRONT, WRIST

from dltui.cli.main import main
from dltui.datasets import LeRobotReader, LeRobotStream


@pytest.mark.parametrize("name", ["v30_small", "v21_small"])
def test_bounds_and_statistics_are_those_of_the_rows(name):
    reader = pickle.loads(pickle.dumps(LeRobotReader(DATA / name)))
    meta, items = reader.meta, reader.__getitems__(range(len(reader)))
    assert meta.episodes["dataset_from_index"] == [at for at, item in enumerate(items) if not item["frame_index"]]
    assert meta.episodes[-1]["dataset_to_index"] == meta.total_frames == reader.num_frames
    assert (meta.camera_keys, meta.shapes["action"], reader.absolute_to_relative_idx) == ([FRONT, WRIST], (6,), None)
    actions = torch.stack([item["action"] for item in items])
    for key, true in {"mean": actions.mean(0), "std": actions.std(0, correction=0), "max": actions.amax(0)}.items():
        assert meta.stats["action"][key] == pytest.approx(true.numpy(), abs=0.01)
    assert (
        meta.stats[FRONT]["mean"].shape == (3, 1, 1)
        and meta.tasks.index[items[0]["task_index"].item()] == items[0]["task"]
    )


def test_episodes_are_filtered_by_their_rows():
    options = {"episodes": [1, 2, 3], "episode_filter": lambda episode: episode["length"] < 80}
    reader = LeRobotReader(DATA / "v30_small", **options)
    assert (reader.episodes, len(LeRobotStream(DATA / "v30_small", **options))) == ([2, 3], 82)
    assert all(reader[index]["index"] == at for at, index in reader.absolute_to_relative_idx.items())


def test_the_tolerance_decides_which_windows_fit():
    with pytest.raises(ValueError, match="multiples"):
        LeRobotReader(DATA / "v30_small", delta_timestamps={"action": [0.033]})
    assert LeRobotReader(DATA / "v30_small", delta_timestamps={"action": [0.033]}, tolerance_s=0.001)[0]


def test_what_lerobots_copy_lacks_is_named_if_there_is_no_other(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "robots"))
    shutil.copytree(DATA / "v30_small", "robots/me/arm")
    shutil.rmtree(f"robots/me/arm/videos/{FRONT}")
    with pytest.raises(ValueError, match=rf"declares {FRONT}.*exclude_cameras=.*HF_HUB_OFFLINE"):
        LeRobotReader("me/arm")


def test_lerobots_own_copy_comes_first(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "robots"))
    shutil.copytree(DATA / "v21_small", "robots/me/arm")
    reader = LeRobotReader("me/arm")
    assert (len(reader), reader.repo_id) == (167, "me/arm")
    main(["check", "me/arm"])
    assert f"Checking the copy in {tmp_path}/robots/me/arm" in capsys.readouterr().out
    with pytest.raises(ValueError, match="HF_HUB_OFFLINE"):
        LeRobotReader("me/arm", revision="v3.0")
