import importlib.util
import json
import os
import subprocess

import pytest
from robots import copy_of
from support import bench, cli, named, refusal
from warm import warm_processes  # noqa: F401

pytestmark = pytest.mark.slow

LEROBOT, PAIMON = (os.environ.get(f"DLTUI_{name}_PYTHON") for name in ("LEROBOT", "PAIMON"))
LOAD_TABLE = """
import sys, torch, pypaimon.multimodal as multimodal
multimodal.connect(options={"warehouse": sys.argv[1]}).load_from_lerobot("arm", sys.argv[2])
"""


def test_a_larger_buffer_mixes_more_episodes():
    sweep = ["--set", "mode=streaming", "--set", "buffer_size=1,1000", "--set", "workers=0,1", "--set", "step_ms=10"]
    trials = bench("sample:robot", *sweep, "--calls", 40)
    assert trials[0]["episodes_per_batch"] < 5 < trials[2]["episodes_per_batch"]
    assert [named(trial["queues"])["shuffle buffer"]["capacity"] for trial in trials] == [1, 1, 1000, 1000]


@pytest.mark.skipif(importlib.util.find_spec("lerobot") is not None, reason="lerobot is installed")
def test_nothing_stands_in_for_a_missing_lerobot():
    assert "--python" in refusal("bench", "sample:robot", "--set", "reader=lerobot")


@pytest.mark.skipif(not LEROBOT, reason="set DLTUI_LEROBOT_PYTHON")
def test_the_real_lerobot():
    settings = ["--set", "reader=lerobot", "--set", "mode=indexed,streaming", "--set", "windows=state_action"]
    trials = bench("sample:robot", "--python", LEROBOT, *settings, "--buffer-size", 20, "--calls", 3)
    assert [(trial["knobs"]["reader"], trial["samples"], trial["decoded_per_frame"]) for trial in trials] == [
        ("lerobot", 48, None)
    ] * 2


@pytest.mark.skipif(not PAIMON, reason="set DLTUI_PAIMON_PYTHON")
def test_the_real_paimon(tmp_path):
    subprocess.run([PAIMON, "-c", LOAD_TABLE, tmp_path / "warehouse", copy_of("v30_small")], check=True)
    [trial] = bench("paimon:warehouse/arm", "--python", PAIMON, "--set", "video_window=3", "--calls", 3)
    assert (trial["knobs"]["reader"], trial["samples"]) == ("paimon", 48)


@pytest.mark.alone
def test_a_sweep_of_encodings_shows_what_each_costs():
    settings = ["--set", "encoding=original,h264-g250,h264-g2,av1-g2-32p", "--set", "action_chunk=50"]
    done = cli("bench", copy_of("v30_small"), *settings, "--batch-sizes", 4, "--seconds", 1.5, "--json", "-")
    original, sparse, close, small = json.loads(done.stdout)["trials"]
    assert original["psnr_db"] is None and close["psnr_db"] > small["psnr_db"] > 15
    assert close["stored_bytes_per_frame"] > sparse["stored_bytes_per_frame"] > 0 < original["stored_bytes_per_frame"]
    assert sparse["decoded_per_frame"] > 10 > 3 > close["decoded_per_frame"]
    assert [finding["cause"] for finding in sparse["findings"]].count("sparse_keyframes") == 1
    assert "PSNR" in done.stderr and "--operation.rgb_encoder.g 2 " in done.stderr
    assert "h264-g2-240p" in refusal("bench", "sample:robot", "--set", "encoding=mpeg")
