"""Beside the real lerobot, in its own environment."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import odd_videos
import pyarrow.parquet as pq
import pytest
from robots import DATA, copy_of
from support import bench, cli, write

LEROBOT = os.environ.get("DLTUI_LEROBOT_PYTHON")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not LEROBOT, reason="set DLTUI_LEROBOT_PYTHON"),
    pytest.mark.timeout(600),  # Each start of lerobot takes many seconds.
]

SMALL_ACT = (
    "--policy.type=act --policy.device=cpu --policy.push_to_hub=false --policy.pretrained_backbone_weights=null "
    "--policy.dim_model=32 --policy.dim_feedforward=64 --policy.n_heads=2 --policy.n_encoder_layers=1 "
    "--policy.chunk_size=20 --policy.n_action_steps=20 --save_checkpoint=false"
)
DIGESTS = """
    import hashlib, sys, torch
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    def digest(dataset, **options):
        found = hashlib.sha256()
        for batch in torch.utils.data.DataLoader(dataset, 16, shuffle=True, **options):
            for key, each in batch.items():
                found.update(key.encode() + (each.numpy().tobytes() if torch.is_tensor(each) else repr(each).encode()))
        print(found.hexdigest())

    class Forwarding:
        def __init__(self, inner):
            self.inner = inner
        def __getattr__(self, name):
            return getattr(self.inner, name)
        def __len__(self):
            return 8
        def __getitem__(self, index):
            return self.inner[index] | {"extra": index}

    def noisy(frames):
        return frames + torch.rand_like(frames)  # It depends on how the frames lie in memory.

    if __name__ == "__main__":
        torch.manual_seed(0)
        for root in sys.argv[1:]:
            windows = {"action": [0, 0.2], "observation.images.front": [-0.2, 0]}
            dataset = LeRobotDataset("local/x", root, episodes=[1], image_transforms=noisy, delta_timestamps=windows)
            digest(dataset, num_workers=1, multiprocessing_context="spawn" if "small" in root else "fork")
        digest(Forwarding(dataset))
        print([[(key, each.stride()) for key, each in item.items() if torch.is_tensor(each)] for item in dataset[-2:]])
        print(dataset[-1]["index"], torch.rand(()))
        dataset.reader.hf_dataset = dataset.hf_dataset.select(range(len(dataset) - 1, -1, -1))
        dataset.reader.delta_indices = None
        digest(dataset)
        dataset = LeRobotDataset("local/x", sys.argv[-1])
        digest(dataset)
        query = dataset.reader._query_videos
        dataset.reader._query_videos = lambda *args: {key: 2 * each for key, each in query(*args).items()}
        digest(dataset)
"""
OTHER_RELEASE = """
import random

_name = "get_items" if hasattr(DatasetReader, "get_items") else "get_item"
_read = getattr(DatasetReader, _name)

def _read_otherwise(self, indices):
    transforms = self._image_transforms
    if self.root.name == "order":
        self._image_transforms = None
    result = _read(self, indices)
    self._image_transforms = transforms
    for item in result if isinstance(result, list) else [result]:
        if self.root.name == "padding":
            item["action"][item["action_is_pad"]] = 0
        elif self.root.name == "field":
            item["weight"] = 1.0
        elif self.root.name == "chance":
            random.random()
        elif self.root.name == "order":
            for key in reversed(self._meta.camera_keys):
                item[key] = transforms(item[key])
    return result

setattr(DatasetReader, _name, _read_otherwise)
"""


def bare(*command):
    done = subprocess.run([LEROBOT, *map(str, command)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def package():
    return Path(bare("-c", "import lerobot; print(lerobot.__path__[0])").stdout.strip())


def test_lerobot_train_has_the_same_losses():
    tracker = "trackio" if (package() / "common/trackio_utils.py").exists() else "wandb"
    flags = f"--dataset.repo_id=local/x --dataset.root={copy_of('v30_small')} --dataset.image_transforms.enable=true"
    command = ["-m", "lerobot.scripts.lerobot_train", *f"{flags} {SMALL_ACT}".split(), "--steps=12", "--log_freq=1"]
    command += ["--batch_size=4", "--num_workers=2", f"--{tracker}.enable=false"]
    theirs = bare(*command, "--output_dir=theirs").stderr
    ours = cli("run", "--fast-lerobot", "--", LEROBOT, *command, "--output_dir=ours").stderr
    losses = [re.findall(r"loss:\S+ grdn:\S+", each) for each in (theirs, ours)]
    assert losses[0] == losses[1] and len(losses[0]) == 12
    assert "--fast-lerobot is on" in ours and "to lerobot" not in ours


def test_items_are_the_same_and_what_cannot_be_served_is_left_to_lerobot():
    faulty = copy_of("v30_images")
    info = json.loads((faulty / "meta/info.json").read_text())
    table = pq.read_table(path := faulty / "meta/episodes/chunk-000/file-000.parquet")
    at = table.schema.get_field_index("data/file_index")
    pq.write_table(table.set_column(at, "data/file_index", [[7] * info["total_episodes"]]), path)
    command = [write("digests.py", DIGESTS), faulty, DATA / "v30_images", DATA / "v30_small", DATA / "v30_depth"]
    ours = cli("run", "--fast-lerobot", "--", LEROBOT, *command)
    assert ours.stdout == bare(*command).stdout
    assert all(f"dltui reads {name}" in ours.stderr for name in ("v30_small", "v30_depth", "v30_images"))
    assert "contradict" in ours.stderr and all(
        each in " ".join(ours.stderr.split()) for each in ("'s rows", "reading code")
    )


def test_a_release_whose_items_differ_keeps_them_and_comparing_leaves_no_trace(monkeypatch):
    code = """
        import glob, os, random, sys, torch
        from lerobot.datasets import video_utils
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

        random.seed(0)
        torch.manual_seed(0)
        for root in sys.argv[1:]:
            options = {"delta_timestamps": {"action": [0, 0.2]}, "image_transforms": lambda x: x * torch.rand(())}
            dataset = LeRobotDataset("local/x", root, episodes=[1], **options)
            for batch in torch.utils.data.DataLoader(dataset, 8):
                print({key: each.sum().item() for key, each in batch.items() if torch.is_tensor(each)})
            print(random.random(), torch.rand(()).item())
            print(root, "has", video_utils._default_decoder_cache.size(), "open", file=sys.stderr)
    """
    reader = shutil.copytree(package(), Path("release/lerobot")) / "datasets/dataset_reader.py"
    reader.write_text(reader.read_text() + OTHER_RELEASE)
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("release"))
    reasons = {"padding": "action differs", "field": "weight differs", "chance": "random", "order": "transforms"}
    for name in ("same", *reasons):
        shutil.copytree(DATA / "v30_small", name)
    command = [write("sums.py", code), "same", *reasons]
    ours = cli("run", "--fast-lerobot", "--", LEROBOT, *command)
    assert ours.stdout == bare(*command).stdout
    assert "dltui reads same" in ours.stderr and "leaves same" not in ours.stderr and "same has 0 open" in ours.stderr
    for name, reason in reasons.items():
        assert len(re.findall(f"leaves {name} to lerobot: .*{reason}", ours.stderr)) == 1, ours.stderr


def test_a_policy_and_its_sampler_take_the_reader():
    code = """
        import sys, numpy, torch
        from lerobot.datasets import EpisodeAwareSampler
        from lerobot.datasets.factory import resolve_delta_timestamps
        from lerobot.datasets.lerobot_dataset import LeRobotDataset
        from lerobot.policies.factory import make_policy, make_policy_config, make_pre_post_processors
        from dltui.datasets import LeRobotReader

        config = make_policy_config("act", device="cpu", pretrained_backbone_weights=None, dim_model=32, n_heads=2)
        meta, theirs = LeRobotReader(sys.argv[1]).meta, LeRobotDataset("local/x", sys.argv[1]).meta
        for name in "fps camera_keys shapes names total_frames total_episodes total_tasks robot_type".split():
            assert getattr(meta, name) == getattr(theirs, name), name
        numpy.testing.assert_equal(meta.stats, theirs.stats)
        assert list(meta.episodes) == list(theirs.episodes) and meta.tasks.equals(theirs.tasks)
        reader = LeRobotReader(sys.argv[1], episodes=[1, 3], delta_timestamps=resolve_delta_timestamps(config, meta))
        bounds = meta.episodes["dataset_from_index"], meta.episodes["dataset_to_index"]
        places = reader.absolute_to_relative_idx
        sampler = EpisodeAwareSampler(*bounds, reader.episodes, absolute_to_relative_idx=places)
        assert list(sampler) == list(range(len(reader)))
        policy = make_policy(config, ds_meta=meta)
        prepare, _ = make_pre_post_processors(policy.config, dataset_stats=meta.stats)
        loss, _ = policy(prepare(next(iter(torch.utils.data.DataLoader(reader, 2)))))
        assert loss.isfinite()
    """
    cli("run", "--", LEROBOT, write("policy.py", code), DATA / "v30_small")


def test_colours_edits_and_rotation_are_torchcodecs():
    code = """
        import sys, torch
        from torchcodec.decoders import VideoDecoder
        from dltui.datasets.stores import LocalStore
        from dltui.datasets.video.clips import Clip, ClipReader
        from dltui.datasets.video.mp4 import index_video

        for root in sys.argv[2:]:
            theirs, video = VideoDecoder(f"{root}/{sys.argv[1]}"), index_video(LocalStore(root), sys.argv[1])
            reader = ClipReader(1, {})
            turns = 0 if hasattr(theirs.metadata, "rotation") else video.quarter_turns  # from 0.11 on it turns them
            for channels_last in ([], ["front"]):
                reader.channels_last = channels_last
                ours = torch.from_numpy(reader.read([Clip("front", video, range(len(video)))], "uint8")[0])
                assert torch.equal(ours, theirs[:].rot90(turns, (2, 3))), root
                assert ours.is_contiguous(memory_format=torch.channels_last) == bool(channels_last)
    """
    colours = [
        (matrix, is_full, codec) for matrix in (1, 6, 9) for is_full in (0, 1) for codec in ("libx264", "libsvtav1")
    ]
    roots = [odd_videos.ended_early(12), odd_videos.turned(1), *(odd_videos.coloured(*each) for each in colours)]
    cli("run", "--", LEROBOT, write("frames.py", code), odd_videos.VIDEO, *map(Path.absolute, roots))


def test_lerobots_transforms_are_a_knob():
    [trial] = bench("sample:robot", "--python", LEROBOT, "--set", "transforms=lerobot", "--calls", 3)
    assert "transforms" in [stage["name"] for stage in trial["stages"]]


def test_a_finding_suggests_the_drop_in_only_while_it_is_off():
    code = """
        import sys, time, torch
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

        train_loader = torch.utils.data.DataLoader(LeRobotDataset("local/x", sys.argv[1]), 8, True, num_workers=2)
        began = time.monotonic()
        while time.monotonic() < began + 8:
            for batch in train_loader:
                pass
    """
    for flags in ([], ["--fast-lerobot"]):
        done = cli("run", *flags, "--json", "out.json", "--", LEROBOT, write("train.py", code), DATA / "v30_small")
        [trial] = json.loads(Path("out.json").read_text())["trials"]
        Path("out.json").unlink()
        assert any("--fast-lerobot" in each["advice"] for each in trial["findings"]) == (not flags), done.stderr
