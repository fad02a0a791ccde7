"""The command that gives a whole dataset an encoding that was tried on a stretch of it."""

from __future__ import annotations

import os
import shlex

from dltui.datasets.lerobot.catalog import Catalog
from dltui.datasets.lerobot.depth import is_depth
from dltui.datasets.lerobot.encoding import ENCODERS, Encoding
from dltui.datasets.lerobot.footage import Footage


def _by_lerobot(catalog: Catalog, encoding: Encoding) -> str:
    root = catalog.store.name.rstrip("/")
    local = ["--repo_id", f"local/{os.path.basename(root)}", "--root", root, "--new_root", f"{root}_{encoding.codec}"]
    codec = "libsvtav1" if encoding.codec == "av1" else encoding.codec
    preset = ENCODERS[encoding.codec][1]
    settings = {"vcodec": codec, "g": encoding.keyframes, "crf": encoding.quality, "preset": preset}
    flags = [word for name, value in settings.items() for word in (f"--operation.rgb_encoder.{name}", str(value))]
    source = ["--repo_id", catalog.repo_id] if catalog.repo_id else local
    return shlex.join(["lerobot-edit-dataset", *source, "--operation.type", "reencode_videos", *flags])


def _by_ffmpeg(encoding: Encoding, resizes: bool) -> str:
    encoder, preset = ENCODERS[encoding.codec]
    scale = ""
    if resizes:
        scale = f" -vf scale=-2:{encoding.height}:flags=area"
    settings = f"-c:v {encoder} -g {encoding.keyframes} -crf {encoding.quality} -preset {preset}"
    return f"ffmpeg -i IN.mp4{scale} {settings} -pix_fmt yuv420p -fps_mode passthrough OUT.mp4"


def recipe(catalog: Catalog, encoding: Encoding) -> str:
    """lerobot's own tool where that would do it, and otherwise ffmpeg. `catalog` must be the original's."""
    cameras = [key for key in catalog.cameras if not is_depth(catalog.features[key])]
    if not cameras:
        return ""
    video = Footage(catalog).video(catalog.episodes[0].videos[cameras[0]][0])
    infos = [catalog.features[key].get("info") or {} for key in cameras]
    stated = {(each.get("video.codec", "av1"), each.get("video.g") or 2, each.get("video.crf") or 30) for each in infos}
    resizes = encoding.height is not None and encoding.height < video.codec[3]
    obstacles = {
        "cannot resize": resizes,
        "reads only format v3.0": not catalog.packed,
        "keeps the keyframes that are there": len(video) / max(1, video.keys.sum()) < 0.75 * encoding.keyframes,
        "skips videos that meta/info.json already describes so": (encoding.codec, encoding.keyframes, encoding.quality)
        in stated,
    }
    if obstacle := next((words for words, holds in obstacles.items() if holds), None):
        what = "the camera's shape and info" if resizes else "the camera's info"
        return (
            f"lerobot-edit-dataset {obstacle}. In a copy of the dataset, run `{_by_ffmpeg(encoding, resizes)}` "
            f"on each colour video, and correct {what} in meta/info.json."
        )
    return f"`{_by_lerobot(catalog, encoding)}` makes a copy in this encoding."
