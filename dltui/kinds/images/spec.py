"""Folders of images."""

from __future__ import annotations

from dltui.datasets.folders import IMAGE_SUFFIXES
from dltui.kinds.media_knobs import FILE_KNOBS, IMAGE_KNOBS, TEXT_ENCODING, TOGETHER
from dltui.workloads import Format, Kind, Knob, loader_knobs

KIND = Kind(
    name="images",
    body="dltui.kinds.images.body",
    formats=(Format("image", IMAGE_SUFFIXES),),
    knobs=(
        *loader_knobs(),
        *IMAGE_KNOBS,
        Knob("backend", "builtin", "Whose dataset and transform classes run.", choices=("builtin", "torchvision")),
        *FILE_KNOBS,
        TOGETHER,
        TEXT_ENCODING,
        Knob("masks", "auto", "Which masks go with the images: a pattern of their names, or none."),
    ),
)
