"""Folders of images."""

from __future__ import annotations

from dltui.datasets.folders import IMAGE_SUFFIXES, holds_any
from dltui.kinds.knob_steps import IMAGE_SIZES
from dltui.workloads import Kind, Knob, loader_knobs

KIND = Kind(
    name="images",
    body="dltui.kinds.images.body",
    claims=lambda source: holds_any(source, IMAGE_SUFFIXES),
    knobs=(
        *loader_knobs(),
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
