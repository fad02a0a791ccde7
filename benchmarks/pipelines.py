"""What watching costs an SPDL pipeline, av beside spdl.io, and memory over a long run."""

import contextlib
import itertools
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks.harness import HERE, Counter, end_tree, main, report, take_turns
from dltui.kinds.video.body import video_pipeline
from dltui.kinds.video.decoders import PyAvStages, SpdlStages
from dltui.kinds.video.epochs import Epochs
from dltui.model.resources import bundled
from samples.generate import robot_view, write_video
from tests.helpers.support import DLTUI, bench, measured_trial, until


def watching():
    bare = subprocess.Popen(
        [sys.executable, "-c", f"import subjects; subjects.bare_pipeline('{Path.cwd()}/bare')"], cwd=HERE
    )
    command = [
        *DLTUI,
        "bench",
        f"{HERE}/subjects.py:videos",
        "--set",
        "counter=watched",
        "--seconds",
        "9999",
        "--timeout",
        "999",
    ]
    watched = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        until(lambda: time.sleep(1) or measured_trial(1).totals().seconds > 16)
        ratio, margin = take_turns(
            [(bare.pid, Counter("bare")), (watched.pid, Counter("watched"))], rounds=120, seconds=1
        )
    finally:
        end_tree(bare.pid)
        watched.terminate()
    report("watched pipeline / the same with statistics off", ratio, (">=", 0.98), f"±{margin:.3f}")


def decoders():
    write_video(Path("720p.mp4"), (robot_view((1280, 720), 0, at, at, 0) for at in range(90)), 30, "libx264")
    clips = {"320x240": [*map(str, (bundled("samples") / "videos").iterdir())] * 3, "1280x720": ["720p.mp4"] * 6}

    def seconds(kind, paths, threads):
        with contextlib.closing(Epochs(paths, lambda own: video_pipeline(own, kind(128, 256), threads, 8))) as epochs:
            began = time.perf_counter()
            assert sum(1 for _ in epochs.run()) == len(paths)
            return time.perf_counter() - began

    for (name, paths), threads in itertools.product(clips.items(), (1, 2)):
        ratios = [seconds(SpdlStages, paths, threads) / seconds(PyAvStages, paths, threads) for _ in range(7)]
        report(f"av / spdl.io, {name}, {threads} threads", median(ratios), (">=", 1))


def memory():
    bench("sample:videos", "--seconds", 120, "--out", "out")
    readings = pd.read_csv("out/system.csv").query("not warmup").memory_mb.dropna()
    early, late = (
        readings.iloc[len(readings) // 4 : len(readings) // 2].median(),
        readings.iloc[-len(readings) // 4 :].median(),
    )
    report("memory in the last quarter of 2 minutes / the second", late / early, ("<=", 1.05), f"{late:.0f} MiB")


if __name__ == "__main__":
    main(__doc__, watching, decoders, memory)
