"""Draws the bundled sample datasets. Run it from the repository's root: python samples/generate.py"""

import colorsys
import io
import json
import math
import random
import tarfile
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
from PIL import Image, ImageDraw, ImageFilter

SAMPLES = Path(__file__).parent
SHAPES = {
    "triangle": 3,
    "square": 4,
    "pentagon": 5,
    "hexagon": 6,
    "heptagon": 7,
    "octagon": 8,
    "nonagon": 9,
    "disc": 48,
}


def colour(hue, saturation, value):
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))


def polygon(draw, x, y, radius, sides, turn, fill):
    angles = (turn + 2 * math.pi * corner / sides for corner in range(sides))
    draw.polygon([(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles], fill=fill)


def images():
    chance = random.Random(0)
    for name, sides in SHAPES.items():
        folder = SAMPLES / "images" / name
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(64):
            width, height = chance.choice([(400, 304), (304, 400), (448, 304), (352, 352)])
            hue = chance.random()
            image = Image.new("RGB", (width, height), colour(hue, 0.3, 0.9))
            draw = ImageDraw.Draw(image)
            for _ in range(4):
                place = chance.uniform(0, width), chance.uniform(0, height), chance.uniform(40, 110)
                polygon(draw, *place, sides, chance.random() * 6, colour(hue + chance.uniform(0.2, 0.8), 0.6, 0.8))
            image.filter(ImageFilter.GaussianBlur(1.2)).save(folder / f"{number:02}.jpg", quality=55, optimize=True)


def write_video(path, frames, fps, codec, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options.pop("container", {})) as container:
        stream = container.add_stream(codec, rate=fps, options={name: str(value) for name, value in options.items()})
        for number, image in enumerate(frames):
            if not number:
                stream.width, stream.height = image.size
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def robot_view(size, episode, frame, index, camera):
    """An arm that swings, under a bar code of the frame's global index."""
    width, height = size
    image = Image.new("RGB", size, colour(episode * 0.13 + camera * 0.5, 0.35, 0.7))
    draw, angle = ImageDraw.Draw(image), frame / 25 + episode
    hand = width * (0.5 + 0.3 * math.cos(angle)), height * (0.55 + 0.25 * math.sin(angle))
    draw.line([(width / 2, height), hand], fill="white", width=width // 24)
    polygon(draw, *hand, width / 14, 4, angle, "black")
    for bit in range(12):
        cell = [bit * width // 12, 0, (bit + 1) * width // 12, height // 8]
        draw.rectangle(cell, fill="white" if index >> (11 - bit) & 1 else "black")
    return image


def statistics(values):
    return {name: getattr(values.astype(float), name)(0).round(5).tolist() for name in ("mean", "std", "min", "max")}


def write_robot(root, lengths, cameras=("front", "wrist"), size=(96, 64), codec="libx264", fps=30, **options):
    """A LeRobot v3.0 dataset with one data file, and one video a camera."""
    episode = np.repeat(np.arange(len(lengths)), lengths)
    frame = np.concatenate([np.arange(length) for length in lengths])
    starts, total = np.cumsum([0, *lengths]), len(frame)
    state = np.sin(frame[:, None] / 25 + episode[:, None] + np.arange(6)).astype(np.float32).round(2)
    rows = {
        "observation.state": pa.FixedSizeListArray.from_arrays(state.ravel(), 6),
        "action": pa.FixedSizeListArray.from_arrays(-state.ravel(), 6),
        "timestamp": (frame / fps).astype(np.float32),
        "frame_index": frame,
        "episode_index": episode,
        "index": np.arange(total),
        "task_index": episode % 2,
    }
    features = {
        name: {"dtype": str(getattr(column, "dtype", "float32")), "shape": [1], "names": None}
        for name, column in rows.items()
    }
    features["observation.state"]["shape"] = features["action"]["shape"] = [6]
    tasks, zeros = ["Swing left", "Swing right"], [0] * len(lengths)
    episodes = {
        "episode_index": range(len(lengths)),
        "length": lengths,
        "dataset_from_index": starts[:-1],
        "dataset_to_index": starts[1:],
    }
    episodes["tasks"] = [[tasks[number % 2]] for number in range(len(lengths))]
    places, camera_stats = ["data", "meta/episodes"], {}
    for number, camera in enumerate(cameras):
        key = f"observation.images.{camera}"
        views = (robot_view(size, *row, index, number) for index, row in enumerate(zip(episode, frame, strict=True)))
        write_video(root / f"videos/{key}/chunk-000/file-000.mp4", views, fps, codec, **options)
        features[key] = {"dtype": "video", "shape": [size[1], size[0], 3], "names": ["height", "width", "channels"]}
        episodes |= {f"videos/{key}/from_timestamp": starts[:-1] / fps, f"videos/{key}/to_timestamp": starts[1:] / fps}
        places.append(f"videos/{key}")
        firsts = [robot_view(size, each, 0, starts[each], number) for each in range(min(len(lengths), 8))]
        camera_stats[key] = statistics(np.reshape(firsts, (-1, 3, 1, 1)) / 255)
    episodes |= {f"{place}/{part}_index": zeros for place in places for part in ("chunk", "file")}
    for folder, columns in (("data", rows), ("meta/episodes", episodes)):
        (root / folder / "chunk-000").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), root / folder / "chunk-000/file-000.parquet")
    pd.DataFrame({"task_index": [0, 1]}, pd.Index(tasks, name="task")).to_parquet(root / "meta/tasks.parquet")
    info = {
        "codebase_version": "v3.0",
        "robot_type": "drawn",
        "fps": fps,
        "total_episodes": len(lengths),
        "total_frames": total,
        "total_tasks": len(tasks),
        "chunks_size": 1000,
        "splits": {"train": f"0:{len(lengths)}"},
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        "features": features,
    }
    (root / "meta/info.json").write_text(json.dumps(info, indent=2) + "\n")
    stats = {"observation.state": statistics(state), "action": statistics(-state)} | camera_stats
    (root / "meta/stats.json").write_text(json.dumps(stats) + "\n")
    return root


def videos():
    for number in range(16):
        views = (robot_view((320, 240), number, frame, frame, 0) for frame in range(48))
        write_video(SAMPLES / f"videos/clip-{number:02}.mp4", views, 24, "libx264", crf=28)


def shards():
    (SAMPLES / "shards").mkdir(exist_ok=True)
    pictures = sorted((SAMPLES / "images").glob("*/0[0-7].jpg"), key=lambda path: (path.name, path.parent))
    for number in range(4):
        with tarfile.open(SAMPLES / f"shards/shapes-{number:03}.tar", "w", format=tarfile.USTAR_FORMAT) as shard:
            for path in pictures[number::4]:
                label = str(list(SHAPES).index(path.parent.name)).encode()
                for suffix, data in (("jpg", path.read_bytes()), ("cls", label)):
                    member = tarfile.TarInfo(f"{path.parent.name}-{path.stem}.{suffix}")
                    member.size = len(data)
                    shard.addfile(member, io.BytesIO(data))


def table_and_tokens():
    chance, words = random.Random(0), [shape + ending for shape in SHAPES for ending in ("", "s", "al", "ish", "ed")]
    rows = [chance.choices(range(len(words)), k=16 + int(chance.expovariate(1 / 60))) for _ in range(1024)]
    columns = {
        "text": [" ".join(words[word] for word in row) for row in rows],
        "input_ids": [[word + 1 for word in row] for row in rows],
    }
    for folder in ("table", "arrays"):
        (SAMPLES / folder).mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), SAMPLES / "table/train.parquet", row_group_size=128, compression="zstd")
    np.concatenate(columns["input_ids"]).astype(np.uint16).tofile(SAMPLES / "arrays/train.bin")


def audio():
    (SAMPLES / "audio").mkdir(exist_ok=True)
    for number in range(24):
        rate, suffix = [(8000, "wav"), (16_000, "flac"), (22_050, "mp3"), (44_100, "ogg")][number % 4]
        times = np.arange(int(rate * (0.3 + number % 7 * 0.2))) / rate
        tone = 0.3 * np.sin(2 * np.pi * 220 * 2 ** (number / 12) * times) * np.exp(-2 * times)
        soundfile.write(SAMPLES / f"audio/tone-{number:02}.{suffix}", tone, rate)


if __name__ == "__main__":
    images()
    shards()
    table_and_tokens()
    audio()
    videos()
    write_robot(
        SAMPLES / "robot",
        [70 + number * 7 % 40 for number in range(24)],
        size=(192, 144),
        codec="libsvtav1",
        g=2,
        crf=45,
    )
