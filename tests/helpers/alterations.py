"""Small random LeRobot datasets, and the ways in which such datasets get altered."""

import copy
import io
import json
import shutil
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

CAMERA, STATE = "observation.images.top", "observation.state"
TASKS = ["Wave", "Lift", "Push"]
HEIGHT, WIDTH, TICKS = 32, 48, 90_000
FROM, TO = (f"videos/{CAMERA}/{end}_timestamp" for end in ("from", "to"))
VIDEO_FILE = f"videos/{CAMERA}/file_index"
VIDEO = f"videos/{CAMERA}/chunk-000/file-00{{}}.mp4"
DATA, EPISODES = "data/chunk-000/file-00{}.parquet", "meta/episodes/chunk-000/file-00{}.parquet"


def picture(index, size=(WIDTH, HEIGHT)):
    """Its left half tells the index, and its right half is white."""
    image = Image.new("RGB", size, "white")
    image.paste((10 * index,) * 3, (0, 0, size[0] // 2, size[1]))
    return image


def png(image):
    image.save(buffer := io.BytesIO(), "PNG")
    return {"bytes": buffer.getvalue(), "path": None}


def statistics(values):
    values = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1).astype(float)
    return {name: getattr(values, name)(0).tolist() for name in ("mean", "std", "min", "max")} | {
        "count": [len(values)]
    }


class Draft:
    """A v3.0 dataset in memory: four episodes, two to each file. `random` also serves its alterations."""

    def __init__(self, random, camera="video"):
        self.random, self.camera, self.fps = random, camera, int(random.choice([10, 15, 30, 50]))
        lengths = random.integers(3, 6, 4)
        starts, episode = np.cumsum([0, *lengths]), np.repeat(range(4), lengths)
        index = np.arange(total := int(starts[-1]))
        frame = index - starts[episode]
        columns = {
            "action": random.normal(random.uniform(-50, 50, 3), 30, (total, 3)).astype("f4"),
            STATE: random.normal(random.uniform(-50, 50, 2), 30, (total, 2)).astype("f4"),
            "observation.pose": random.normal(0, 1, (total, 2, 4)).astype("f4"),
            "observation.grip": random.normal(0, 1, total).astype("f4"),
            "progress": random.random(total).astype("f4"),
            "timestamp": (frame / self.fps).astype("f4"),
            "frame_index": frame,
            "episode_index": episode,
            "index": index,
            "task_index": episode % 3,
        }
        self.features = {
            key: {"dtype": str(each.dtype), "shape": list(each.shape[1:]) or [1], "names": None}
            for key, each in columns.items()
        }
        self.stats = {key: statistics(each) for key, each in columns.items()}
        self.rows = [{key: each[at].tolist() for key, each in columns.items()} | {"note": "fine"} for at in index]
        self.features["note"] = {"dtype": "string", "shape": [1], "names": None}
        self.types = {"timestamp": pa.float32(), "action": pa.list_(pa.float32()), STATE: pa.list_(pa.float32(), 2)}
        self.data_files = [self.rows[: starts[2]], self.rows[starts[2] :]]
        self.episodes = [
            {"episode_index": n, "tasks": [TASKS[n % 3]], "length": int(lengths[n])}
            | {"dataset_from_index": int(starts[n]), "dataset_to_index": int(starts[n + 1])}
            | {"data/chunk_index": 0, "data/file_index": n // 2}
            for n in range(4)
        ]
        self.tasks = pd.DataFrame({"task_index": range(3)}, pd.Index(TASKS, name="task"))
        self.info = {
            "codebase_version": "v3.0",
            "fps": self.fps,
            "total_episodes": 4,
            "total_frames": total,
            "total_tasks": 3,
            "features": self.features,
        }
        self.videos, self.encoding, self.afterwards = [], {"g": "2", "qp": "1"}, []
        if camera:
            self._add_camera(starts)

    def _add_camera(self, starts):
        names = ["height", "width", "channels"]
        self.features[CAMERA] = {"dtype": self.camera, "shape": [HEIGHT, WIDTH, 3], "names": names}
        self.stats[CAMERA] = {name: [[[value]]] * 3 for name, value in {"mean": 0.6, "std": 0.3}.items()}
        if self.camera == "image":
            for row in self.rows:
                row[CAMERA] = png(picture(row["index"]))
            return
        for rows in self.data_files:
            self.videos.append([[at / self.fps, picture(row["index"])] for at, row in enumerate(rows)])
        for n, episode in enumerate(self.episodes):
            first, end = (starts[n : n + 2] - starts[n // 2 * 2]) / self.fps
            episode |= {f"videos/{CAMERA}/chunk_index": 0, VIDEO_FILE: n // 2, FROM: first, TO: end}

    def copy(self, random):
        other = copy.deepcopy(self)
        other.random = random
        return other

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def rows_of(self, episode):
        return self.rows[episode["dataset_from_index"] : episode["dataset_to_index"]]

    def write(self, root):
        def place(path):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            return root / path

        place("meta/info.json").write_text(json.dumps(self.info, indent=1))
        place("meta/stats.json").write_text(json.dumps(self.stats))
        self.tasks.to_parquet(place("meta/tasks.parquet"))
        for number, episodes in enumerate([self.episodes[:2], self.episodes[2:]]):
            pq.write_table(pa.Table.from_pylist(episodes), place(EPISODES.format(number)))
        for number, rows in enumerate(self.data_files):
            columns = {key: pa.array([row[key] for row in rows], self.types.get(key)) for key in rows[0]}
            pq.write_table(pa.table(columns), place(DATA.format(number)), row_group_size=self.pick([2, 100]))
        for number, frames in enumerate(self.videos):
            self._write_video(place(VIDEO.format(number)), frames)
        for change in self.afterwards:
            change(root)
        return root

    def _write_video(self, path, frames):
        with av.open(str(path), "w") as file:
            stream = file.add_stream("libx264", self.fps, options=self.encoding | {"threads": "1", "bf": "0"})
            stream.width, stream.height = frames[0][1].size
            stream.time_base = stream.codec_context.time_base = Fraction(1, TICKS)
            packets = []
            for seconds, image in frames:
                frame = av.VideoFrame.from_image(image)
                frame.pts, frame.time_base = round(seconds * TICKS), Fraction(1, TICKS)
                packets += stream.encode(frame)
            for packet in packets + stream.encode():
                packet.duration = TICKS // self.fps
                file.mux(packet)


def change_all(records, key, change):
    for record in records:
        record[key] = change(record[key])


def drop(records, key):
    for record in records:
        record.pop(key, None)


def one(draft, records, key, change):
    change_all([draft.pick(records)], key, change)


def on_file(path, change):
    return lambda draft: draft.afterwards.append(lambda root: change(root / path.format(draft.pick([0, 1]))))


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def resave(encoding, newline="\n"):
    return lambda path: path.write_bytes(path.read_text().replace("\n", newline).encode(encoding))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def info(**changes):
    return lambda draft: draft.info.update(changes)


def feature(key, **changes):
    return lambda draft: draft.features[key].update(changes)


def statistic(key, name, change):
    """Changes one of its numbers."""

    def apply(draft):
        values = draft.stats[key][name]
        at = draft.random.integers(len(values))
        values[at] = np.vectorize(change, otypes=[object])(values[at]).tolist()

    return apply


def tasks(change):
    return lambda draft: setattr(draft, "tasks", change(draft.tasks))


def retime(first_frame, frames_later):
    def apply(draft):
        for frame in draft.pick(draft.videos)[first_frame:]:
            frame[0] += frames_later / draft.fps

    return apply


def gap_between_episodes(draft, frames):
    """The table of episodes tells of it truly."""
    gap = frames / draft.fps
    for frame in draft.videos[0][draft.episodes[0]["length"] :]:
        frame[0] += gap
    for key in (FROM, TO):
        draft.episodes[1][key] += gap


def recut(choose):
    def apply(draft):
        frames = draft.pick(draft.videos)
        frames[:] = [[at / draft.fps, image] for at, image in enumerate(choose([image for _, image in frames]))]

    return apply


def lose_row_and_frame(draft):
    draft.data_files[0].pop(1)
    frames = draft.videos[0]
    frames[:] = [[at / draft.fps, image] for at, (_, image) in enumerate(frames[:-2] + frames[-1:])]


def swap_first_two(records):
    records[:2] = records[1::-1]


def restart_index(draft):
    for row in draft.rows:
        row["index"] = row["frame_index"]


def count_from_100(draft):
    change_all(draft.rows, "index", lambda index: index + 100)
    for key in ("dataset_from_index", "dataset_to_index"):
        change_all(draft.episodes, key, lambda index: index + 100)


def without(key, declared=False, stored=False):
    def apply(draft):
        if not declared:
            del draft.features[key]
        if not stored:
            drop(draft.rows, key)

    return apply


def in_one_file(draft):
    draft.data_files = [draft.rows]
    change_all(draft.episodes, "data/file_index", lambda _: 0)


def in_radians(draft):
    draft.stats["action"] = statistics(np.radians([row["action"] for row in draft.rows]))


def by_element(draft):
    values = np.array([row["observation.pose"] for row in draft.rows])
    draft.stats["observation.pose"] = {
        name: getattr(values, name)(0).tolist() for name in ("mean", "std", "min", "max")
    }


def flat_folder(path):
    path.rename(path.parents[1] / path.name)


NAN = float("nan")
SOUND = {
    "info with CRLF": on_file("meta/info.json", resave("utf-8", "\r\n")),
    "fps with a point": lambda d: d.info.update(fps=float(d.fps)),
    "version without v": info(codebase_version="3.0"),
    "an unknown field": info(operator="Zoë"),
    "declared as float64": feature("action", dtype="float64"),
    "declared as int32": feature("index", dtype="int32"),
    "stored as float64": lambda d: d.types.pop("action"),
    "bounds as floats": lambda d: [change_all(d.episodes, f"dataset_{end}_index", float) for end in ("from", "to")],
    "one data file": in_one_file,
    "an unnamed index of tasks": tasks(lambda table: table.rename_axis(None)),
    "another name for that index": tasks(lambda table: table.rename_axis("instruction")),
    "no statistics of other columns": lambda d: [d.stats.pop(key) for key in ("progress", "index", "timestamp")],
    "no counts": lambda d: drop(d.stats.values(), "count"),
    "statistics by element": by_element,
    "rounded statistics": statistic("action", "mean", lambda value: round(value, 2)),
    "camera: channels first": feature(CAMERA, shape=[3, HEIGHT, WIDTH], names=["channels", "height", "width"]),
    "video: only keyframes": lambda d: d.encoding.update(g="1"),
    "video: timestamps within tolerance": lambda d: one(d, d.rows, "timestamp", lambda time: time + 5e-5),
    "image: odd timestamps": lambda d: change_all(d.rows, "timestamp", lambda time: 3 * time),
}
"""These leave a dataset as good as it was. A name's prefix tells what the dataset must have."""

FAULTY = {
    "info with a BOM": on_file("meta/info.json", resave("utf-8-sig")),
    "statistics with a BOM": on_file("meta/stats.json", resave("utf-8-sig")),
    "info in UTF-16": on_file("meta/info.json", resave("utf-16")),
    "more episodes counted": info(total_episodes=5),
    "fewer episodes counted": info(total_episodes=3),
    "episodes counted with a point": info(total_episodes=4.0),
    "a total is absent": lambda d: d.info.pop(d.pick(["total_episodes", "total_frames", "total_tasks"])),
    "other frames counted": lambda d: d.info.update(total_frames=d.pick([7, 700])),
    "other tasks counted": lambda d: d.info.update(total_tasks=d.pick([1, 9])),
    "a size of 0": lambda d: d.info.update({d.pick(["chunks_size", "data_files_size_in_mb"]): 0}),
    "another data_path": info(data_path="data/chunk-{chunk_index:03d}/part-{file_index:03d}.parquet"),
    "a mistyped dtype": feature("action", dtype="flaot32"),
    "a narrower dtype": lambda d: d.features[STATE].update(dtype=d.pick(["float16", "int64", "bool", "string"])),
    "text declared as numbers": feature("note", dtype="float32"),
    "another shape": lambda d: d.features["action"].update(shape=d.pick([[2], [4], [1], [3, 1], []])),
    "a shape with a point": feature("action", shape=[3.0]),
    "a number declared as a vector": feature("observation.grip", shape=[2]),
    "a list for a number": lambda d: change_all(d.rows, "progress", lambda value: [value]),
    "an undeclared column": without("progress", stored=True),
    "an absent column": lambda d: without(d.pick(["progress", "note", "frame_index"]), declared=True)(d),
    "no frame_index": without("frame_index"),
    "a needed column is gone": lambda d: without(d.pick(["index", "task_index", "episode_index"]))(d),
    "index restarts": restart_index,
    "index counts from 100": count_from_100,
    "frame_index counts from 1": lambda d: change_all(d.rows, "frame_index", lambda index: index + 1),
    "rows out of order": lambda d: swap_first_two(d.pick(d.data_files)),
    "a lost row": lambda d: d.pick(d.data_files).pop(1),
    "NaN in an action": lambda d: one(d, d.rows, "action", lambda row: [NAN, *row[1:]]),
    "NaN in another column": lambda d: one(d, d.rows, "progress", lambda _: NAN),
    "an empty value": lambda d: one(d, d.rows, d.pick(["action", "progress", "index", "timestamp"]), lambda _: None),
    "empty text": lambda d: one(d, d.rows, "note", lambda _: None),
    "a short row": lambda d: one(d, d.rows, "action", lambda row: row[1:]),
    "an unknown task": lambda d: one(d, d.rows, "task_index", lambda _: 7),
    "another episode's task": lambda d: one(d, d.rows, "task_index", lambda number: (number + 1) % 3),
    "tasks without an index": tasks(lambda table: table.reset_index()),
    "tasks out of order": tasks(lambda table: table.iloc[::-1]),
    "an episode words its task otherwise": lambda d: one(d, d.episodes, "tasks", lambda _: ["wave it"]),
    "an early end": lambda d: one(d, d.episodes, "dataset_to_index", lambda end: end - 1),
    "a late end": lambda d: one(d, d.episodes, "dataset_to_index", lambda end: end + 1),
    "a late start": lambda d: one(d, d.episodes, "dataset_from_index", lambda start: start + 1),
    "no ends": lambda d: drop(d.episodes, "dataset_to_index"),
    "another length": lambda d: one(d, d.episodes, "length", lambda length: length + d.pick([-1, 2])),
    "data pointers lead nowhere": lambda d: change_all(d.episodes, "data/file_index", lambda number: number + 3),
    "episodes out of order": lambda d: swap_first_two(d.episodes),
    "an episode twice": lambda d: d.episodes.insert(1, d.episodes[0]),
    "a data file is absent": on_file(DATA, remove),
    "a data file is cut off": on_file(DATA, cut),
    "a data file lies too high": on_file(DATA, flat_folder),
    "a second download": on_file(DATA.format(0), lambda path: shutil.copy(path, path.with_stem("file-000 (1)"))),
    "a spare data file at the end": on_file(DATA, lambda path: shutil.copy(path, path.with_stem("old"))),
    "a file that macOS left": on_file(DATA, lambda path: path.with_stem("._" + path.stem).write_bytes(bytes(99))),
    "a table of episodes is absent": on_file(EPISODES, remove),
    "a table of episodes lies too high": on_file(EPISODES, flat_folder),
    "the tasks are absent": on_file("meta/tasks.parquet", remove),
    "the statistics are absent": on_file("meta/stats.json", remove),
    "no statistics of a feature": lambda d: d.stats.pop(d.pick(["action", STATE])),
    "a statistic is absent": lambda d: d.stats["action"].pop(d.pick(["mean", "std", "min", "max"])),
    "statistics of another shape": lambda d: d.stats.update(action=d.stats[STATE]),
    "statistics in other units": in_radians,
    "a std of 0": statistic(STATE, "std", lambda _: 0),
    "a huge std": statistic("action", "std", lambda value: 50 * value),
    "a far mean": statistic("action", "mean", lambda value: value + 900),
    "a far max": statistic("action", "max", lambda value: value + 9000),
    "a slightly stale mean": statistic("action", "mean", lambda value: value + 6),
    "NaN in a mean": statistic("action", "mean", lambda _: NAN),
    "NaN in other statistics": statistic("progress", "mean", lambda _: NAN),
    "null in other statistics": statistic("progress", "mean", lambda _: None),
    "camera: a tiny std": lambda d: d.stats[CAMERA].update(std=[[[0.006]]] * 3),
    "camera: NaN in its std": statistic(CAMERA, "std", lambda _: NAN),
    "camera: a mistyped dtype": lambda d: d.features[CAMERA].update(dtype=d.pick(["Video", "vidoe", "uint8"])),
    "camera: no names": feature(CAMERA, names=None),
    "camera: other names": feature(CAMERA, names=["height", "width", "rgb"]),
    "camera: height and width swapped": feature(CAMERA, shape=[WIDTH, HEIGHT, 3]),
    "image: one is absent": lambda d: one(d, d.rows, CAMERA, lambda _: None),
    "image: one is smaller": lambda d: one(d, d.rows, CAMERA, lambda _: png(picture(0, (16, 16)))),
    "image: all have alpha": lambda d: change_all(d.rows, CAMERA, lambda _: png(picture(0).convert("RGBA"))),
    "image: declared as video": feature(CAMERA, dtype="video"),
    "video: declared as image": feature(CAMERA, dtype="image"),
    "video: no video_path": info(video_path=None),
    "video: another fps": lambda d: d.info.update(fps=2 * d.fps),
    "video: one is absent": on_file(VIDEO, remove),
    "video: all are absent": on_file("videos", remove),
    "video: one is cut off": on_file(VIDEO, cut),
    "video: one is spare": on_file(VIDEO, lambda path: shutil.copy(path, path.parents[2] / "old.mp4")),
    "video: one is smaller": recut(lambda images: [image.resize((16, 16)) for image in images]),
    "video: a lost frame": recut(lambda images: images[:1] + images[2:]),
    "video: a lost row and a lost frame": lose_row_and_frame,
    "video: a frame twice": recut(lambda images: images[:2] + images[1:]),
    "video: a stall": retime(2, 3),
    "video: a hiccup": retime(2, 0.2),
    "video: a gap between episodes": lambda d: gap_between_episodes(d, d.pick([-0.3, 0.3, 1])),
    "video: a late start": retime(0, 2),
    "video: few keyframes": lambda d: d.encoding.update(g="250", sc_threshold="0"),
    "video: a timestamp jitters": lambda d: one(d, d.rows, "timestamp", lambda time: time + 0.002),
    "video: timestamps drift": lambda d: change_all(d.rows, "timestamp", lambda time: 1.4 * time),
    "video: an offset is rounded": lambda d: one(d, d.episodes, FROM, lambda time: time + 0.001),
    "video: an offset is a frame late": lambda d: one(d, d.episodes, FROM, lambda time: time + 1 / d.fps),
    "video: an offset is NaN": lambda d: one(d, d.episodes, FROM, lambda _: NAN),
    "video: an end is wrong": lambda d: one(d, d.episodes, TO, lambda time: time + 2 / d.fps),
    "video: pointers to the last file": lambda d: change_all(d.episodes, VIDEO_FILE, lambda _: 1),
    "video: pointers as floats": lambda d: change_all(d.episodes, VIDEO_FILE, float),
}
"""Whether each of these harms training is for lerobot to show."""

ALWAYS_ERRORS = {
    "camera: no statistics": lambda d: d.stats.pop(CAMERA),  # It stops lerobot 0.6, and not 0.7.
    "video: a spare last frame": recut(lambda images: images + images[-1:]),  # Its index is that of a frame twice.
}
"""These may be harmless, but the files cannot show it."""


def cameras_for(name):
    """The kinds of camera of the datasets that this alteration can be made to."""
    needs = {"video": ["video"], "image": ["image"], "camera": ["video", "image"]}
    return needs.get(name.partition(":")[0], ["video", "image", None])


def alter(draft, name):
    """A fault comes on top of a random sound alteration, of those that remove nothing that it may need."""
    if name not in SOUND:
        removing = ("one data file", "no statistics of other columns")
        fitting = [other for other in SOUND if other not in removing and draft.camera in cameras_for(other)]
        SOUND[draft.pick(fitting)](draft)
    (SOUND | FAULTY | ALWAYS_ERRORS)[name](draft)
