"""Folders of videos."""

from __future__ import annotations

from dltui.datasets.folders import VIDEO_SUFFIXES
from dltui.kinds.knob_steps import COUNT_STEPS, IMAGE_SIZES
from dltui.kinds.media_knobs import FILE_KNOBS, TEXT_ENCODING
from dltui.workloads import Format, Kind, Knob

KIND = Kind(
    name="video",
    body="dltui.kinds.video.body",
    formats=(Format("video", VIDEO_SUFFIXES),),
    knobs=(
        Knob("threads", 2, "Threads that demux and decode.", low=1, high=256, steps=COUNT_STEPS),
        Knob("buffer_size", 8, "Finished clips that the sink holds.", low=1, high=4096),
        Knob("image_size", 128, "Height and width after rescaling.", low=2, high=4096, steps=IMAGE_SIZES),
        Knob("max_frames", 256, "Frames read from the start of each video, which bounds memory.", low=1, high=100_000),
        Knob("decoder", "pyav", "Decode with av, or with spdl.io.", choices=("pyav", "spdl")),
        *FILE_KNOBS,
        TEXT_ENCODING,
    ),
)
