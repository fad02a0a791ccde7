"""Folders of videos."""

from __future__ import annotations

import itertools
import os

from dltui.datasets.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, suffix_of, walk_files
from dltui.kinds.knob_steps import COUNT_STEPS, IMAGE_SIZES
from dltui.workloads import Kind, Knob

_FILES_LOOKED_AT = 300


def claims(source: str) -> bool:
    """Videos often come with a thumbnail each, and image folders with a stray clip."""
    names = walk_files(source, IMAGE_SUFFIXES | VIDEO_SUFFIXES) if os.path.isdir(source) else ()
    are_videos = [suffix_of(name) in VIDEO_SUFFIXES for name in itertools.islice(names, _FILES_LOOKED_AT)]
    return 3 * sum(are_videos) > len(are_videos)


KIND = Kind(
    name="video",
    body="dltui.kinds.video.body",
    claims=claims,
    knobs=(
        Knob("threads", 2, "Threads that demux and decode.", low=1, high=256, steps=COUNT_STEPS),
        Knob("buffer_size", 8, "Finished clips that the sink holds.", low=1, high=4096),
        Knob("image_size", 128, "Height and width after rescaling.", low=2, high=4096, steps=IMAGE_SIZES),
        Knob("max_frames", 256, "Frames read from the start of each video, which bounds memory.", low=1, high=100_000),
        Knob("decoder", "pyav", "Decode with av, or with spdl.io.", choices=("pyav", "spdl")),
    ),
)
