"""Folders of images."""

from __future__ import annotations

from dltui.datasets.folders import IMAGE_SUFFIXES, holds_any
from dltui.workloads.contract import Kind, Knob
from dltui.workloads.loader_knobs import LOADER_KNOBS

IMAGE_SIZES = (32, 64, 96, 128, 160, 224, 256, 320, 384, 448, 512, 768, 1024)

KIND = Kind(
    name="images",
    body="dltui.workloads.images.body",
    claims=lambda source: holds_any(source, IMAGE_SUFFIXES),
    knobs=(
        *LOADER_KNOBS,
        Knob("image_size", 224, "Height and width after the transforms.", low=1, high=8192, steps=IMAGE_SIZES),
        Knob(
            "transforms",
            "train",
            "train: random crop and flip. eval: centre crop. none: decode only.",
            choices=("train", "eval", "none"),
        ),
        Knob("backend", "builtin", "Whose dataset and transform classes run.", choices=("builtin", "torchvision")),
    ),
)
