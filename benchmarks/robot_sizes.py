"""Shuffled reading of LeRobot datasets with 1 million frames and with many more, beside the real lerobot.

Times are CPU times of the reading process, so that other work on the machine counts for little.
"""

import io
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.harness import HERE, main, report

FPS, LENGTH = 30, 400
FILE_FRAMES, VIDEO_FRAMES = 1_000_000, 50_000
CAMERA = "observation.images.front"
NUMBERS = {"timestamp": "float32"} | dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")


def rows(first, count):
    index = np.arange(first, first + count)
    state = pa.FixedSizeListArray.from_arrays(np.sin(np.arange(count * 6, dtype="float32")).round(2), 6)
    frame = index % LENGTH
    columns = (frame / FPS).astype("float32"), frame, index // LENGTH, index, index * 0
    return dict(zip(NUMBERS, columns, strict=True)) | {"observation.state": state, "action": state}


def write(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path)


def write_info(root, version, frames, camera=None, **more):
    features = {name: {"dtype": dtype, "shape": [1], "names": None} for name, dtype in NUMBERS.items()}
    features |= {name: {"dtype": "float32", "shape": [6], "names": None} for name in ("observation.state", "action")}
    if camera:
        features[CAMERA] = {"dtype": camera, "shape": [64, 64, 3], "names": ["height", "width", "channels"]}
    totals = {"total_episodes": frames // LENGTH, "total_frames": frames, "total_tasks": 1, "chunks_size": 1000}
    info = {"codebase_version": version, "fps": FPS, "features": features, **totals, **more}
    (root / "meta/info.json").write_text(json.dumps(info))


def write_video(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, options={"g": "2", "preset": "ultrafast"})
        stream.width = stream.height = 64
        frame = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8)).reformat(format="yuv420p")
        for number in range(VIDEO_FRAMES):
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_packed(root, frames, camera=None, file_frames=FILE_FRAMES):
    """v3.0 with one row group in each data file. Its videos are hard links to one, and its images are all alike."""
    picture = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(picture, "png")
    for first in range(0, frames, file_frames):
        table = rows(first, file_frames)
        if camera == "image":
            table[CAMERA] = [{"bytes": picture.getvalue(), "path": "frame.png"}] * file_frames
        write(table, root / f"data/chunk-000/file-{first // file_frames:03}.parquet")
    starts = np.arange(0, frames, LENGTH)
    zeros = np.zeros_like(starts)
    episodes = {"episode_index": starts // LENGTH, "length": zeros + LENGTH, "tasks": [["swing"]] * len(starts)}
    episodes |= {"dataset_from_index": starts, "dataset_to_index": starts + LENGTH}
    episodes |= {"data/chunk_index": zeros, "data/file_index": starts // file_frames}
    episodes |= {"meta/episodes/chunk_index": zeros, "meta/episodes/file_index": zeros}
    if camera == "video":
        if not os.path.exists("template.mp4"):
            write_video("template.mp4")
        (root / f"videos/{CAMERA}/chunk-000").mkdir(parents=True)
        for number in range(frames // VIDEO_FRAMES):
            os.link("template.mp4", root / f"videos/{CAMERA}/chunk-000/file-{number:03}.mp4")
        places = {"chunk_index": zeros, "file_index": starts // VIDEO_FRAMES}
        places |= {
            "from_timestamp": starts % VIDEO_FRAMES / FPS,
            "to_timestamp": (starts % VIDEO_FRAMES + LENGTH) / FPS,
        }
        episodes |= {f"videos/{CAMERA}/{name}": column for name, column in places.items()}
    write(episodes, root / "meta/episodes/chunk-000/file-000.parquet")
    pd.DataFrame({"task_index": [0]}, pd.Index(["swing"], name="task")).to_parquet(root / "meta/tasks.parquet")
    data_path = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video_path = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    write_info(root, "v3.0", frames, camera, data_path=data_path, video_path=video_path)
    return root


def write_single(root, frames):
    """v2.1, with a file for each episode. Those of a chunk are hard links to one."""
    for number in range(frames // LENGTH):
        path = root / f"data/chunk-{number // 1000:03}/episode_{number:06}.parquet"
        if number % 1000:
            os.link(path.with_name(f"episode_{number - 1:06}.parquet"), path)
        else:
            write(rows(0, LENGTH), path)
    (root / "meta").mkdir()
    (root / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "swing"}\n')
    lines = (f'{{"episode_index": {number}, "length": {LENGTH}}}\n' for number in range(frames // LENGTH))
    (root / "meta/episodes.jsonl").write_text("".join(lines))
    write_info(root, "v2.1", frames)
    return root


def run(python, *arguments):
    command = [python, HERE / "robot_sizes_runner.py", *map(str, arguments)]
    environment = os.environ | {"HF_HOME": os.path.abspath("hf")}
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True).stdout)


def compare(name, small, large, lerobot=None):
    """`small` and `large` take turns in one process, so that both meet the same machine."""
    own = run(sys.executable, "times", "dltui", small, large)
    peer = run(lerobot, "times", "lerobot", large) if lerobot else None
    for way in ("plain", "windows"):
        at_small, at_large = (median(own[str(root)][way]) for root in (small, large))
        note = f"{at_small * 1e6:.0f} and {at_large * 1e6:.0f} µs"
        report(f"{name}, {way}: time a sample, large / small", at_large / at_small, ("<=", 2), note)
        if peer:
            theirs = median(peer[str(large)][way])
            report("  lerobot's time / ours, large", theirs / at_large, (">=", 1), f"lerobot {theirs * 1e6:.0f} µs")
    report("  pages that had left memory, and came from the disk", own["disk_reads"])
    first, again = own[str(large)]["opening"]
    note = f"{again:.1f} s after that; load {os.getloadavg()[0]:.1f}"
    if peer:
        note += "; lerobot {:.1f} and {:.1f} s".format(*peer[str(large)]["opening"])
    report(f"{name}: first opening, large, s", first, None, note)


def packed(arguments):
    large = write_packed(Path("large"), arguments.millions * 10**6)
    compare("v3.0", write_packed(Path("small"), 10**6), large, arguments.lerobot)
    for start in ("fork", "spawn"):
        memory = run(sys.executable, "memory", "dltui", large, start, 4)
        note = "{taken:.0f} of {file:.0f} MiB, though they map {mapped:.0f}; each owns {own:.0f}".format(**memory)
        report(f"4 workers by {start}: copies of the rows", memory["taken"] / memory["file"], ("<=", 1), note)


def single(arguments):
    compare("v2.1", write_single(Path("small"), 10**6), write_single(Path("large"), arguments.millions * 10**6))


def video(arguments):
    large = write_packed(Path("large"), arguments.millions * 10**6, "video")
    compare("a camera", write_packed(Path("small"), 10**6, "video"), large, arguments.lerobot)


def images(arguments):
    """12 KiB each. The small dataset has 10,000 and fits in memory, and the large one has 4,000 for each million."""
    large = write_packed(Path("large"), arguments.millions * 4000, "image", 2000)
    compare("embedded images", write_packed(Path("small"), 10_000, "image", 2000), large, arguments.lerobot)


def configure(parser):
    parser.add_argument("--lerobot", type=os.path.abspath, help="a Python that has lerobot")
    parser.add_argument("--millions", type=int, default=50, help="how many million frames the large dataset has")


if __name__ == "__main__":
    main(__doc__, packed, single, video, images, configure=configure)
