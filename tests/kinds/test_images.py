import itertools
import os
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch
from PIL import Image
from support import bench, cli, named, refusal, write
from warm import cold, warm_processes  # noqa: F401

from dltui.datasets import transforms
from dltui.datasets.folders import IMAGE_SUFFIXES, walk_files
from dltui.kinds.images.body import compose


def untidy_folder():
    """Nine good images and a cut-off one, among what else people's folders hold."""
    root = Path("my photos")
    modes = {
        "flat.JPG": "RGB",
        "cats/grey.jpeg": "L",
        "cats/deep/er/cmyk.jpg": "CMYK",
        "собаки/palette.PNG": "P",
        "собаки/[bold]alpha.png": "RGBA",
        "=SUM(1)/a b.webp": "RGB",
        "=SUM(1)/b.bmp": "RGB",
    }
    for name, mode in modes.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.effect_noise((80, 50), 40).convert(mode).save(root / name)
    Path("elsewhere").mkdir()
    Image.new("RGB", (9, 300)).save("elsewhere/thin.png")
    (root / "linked").symlink_to(Path("elsewhere").absolute())
    (root / "cats/loop").symlink_to(root.absolute())
    (root / "link.jpg").symlink_to("flat.JPG")
    (root / "empty class").mkdir()
    for junk in (".DS_Store", "cats/._x.jpg", "Thumbs.db"):
        (root / junk).write_bytes(b"junk")
    (root / "cats/cut.jpg").write_bytes((root / "flat.JPG").read_bytes()[:900])
    return root


@pytest.mark.slow
def test_an_untidy_folder_loads_and_its_broken_image_is_named():
    sweep = ["--set", "backend=builtin,torchvision", "--workers", 0, 2, "--batch-sizes", 4]
    trials = bench(untidy_folder(), *sweep, "--epochs", 2, "--warmup", 0, "--out", "csv")
    assert [(trial["status"], trial["samples"], trial["failures"], trial["calls"]) for trial in trials] == [
        ("done", 18, 2, 6)
    ] * 4
    for trial in trials:
        order = [name for name in named(trial["stages"]) if name not in ("fetch", "handoff", "receive")]
        assert " ".join(order) == "read decode RandomResizedCrop RandomHorizontalFlip ToTensor Normalize collate"
        assert named(trial["stages"])["decode"]["failures"] == 2
        assert sum(stage["share"] for stage in trial["stages"]) == pytest.approx(1)
        assert any("cats/cut.jpg" in finding["evidence"] for finding in trial["findings"])
        assert trial["memory_mb"] > 50 and trial["epoch_s"] > 0
    assert len(pd.read_csv("csv/calls.csv")) == 24


@pytest.mark.parametrize("recipe", ["eval", "none"])
def test_the_built_in_transforms_equal_torchvisions(recipe):
    theirs = pytest.importorskip("torchvision.transforms")
    image = Image.merge("RGB", [Image.effect_noise((301, 187), 60) for _ in range(3)])
    torch.testing.assert_close(compose(transforms, recipe, 96)(image), compose(theirs, recipe, 96)(image))


@pytest.mark.slow
def test_a_folder_of_broken_images_fails_with_the_first_cause():
    Path("bad").mkdir()
    Path("bad/a.jpg").write_text("not an image")
    [trial] = bench("bad", "--seconds", 1, status=1)
    assert "a.jpg" in trial["error"] and trial["samples"] == 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
@pytest.mark.slow
def test_cuda_is_refused_without_a_gpu():
    assert "needs a CUDA GPU" in refusal("bench", "sample:images", "--use-gpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.slow
@cold
def test_the_copy_to_the_gpu_is_a_stage():
    [trial] = bench("sample:images", "--use-gpu", "--pin-memory", "--calls", 8)
    assert named(trial["stages"])["to_device"]["calls"] == 8


@pytest.mark.slow
@cold
def test_every_start_method_times_stages_inside_its_workers():
    trials = bench(
        "sample:images", "--set", "start_method=spawn,forkserver", "--workers", 1, "--epochs", 1, "--image-size", 32
    )
    assert [named(trial["stages"])["decode"]["calls"] for trial in trials] == [512, 512]


@pytest.mark.slow
def test_cores_follow_affinity():
    from support import newest_session, ticker

    one = {min(os.sched_getaffinity(0))}
    cli("bench", ticker(), "--calls", 3, preexec_fn=partial(os.sched_setaffinity, 0, one))
    assert newest_session().nodes[0].machine.cores == 1


def test_folders_that_link_to_each_other_are_each_read_once():
    for own in range(12):
        write(f"web/{own}/image.jpg", "")
    for own, other in itertools.permutations(range(12), 2):
        Path(f"web/{own}/to-{other}").symlink_to(f"../{other}")
    assert sorted(walk_files("web", IMAGE_SUFFIXES)) == sorted(f"{own}/image.jpg" for own in range(12))
