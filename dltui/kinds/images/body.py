"""A folder of images through a real DataLoader."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from dltui.datasets import transforms
from dltui.datasets.choosing import Chosen
from dltui.datasets.file_words import counted
from dltui.datasets.image_pairs import ImagePairs, collate_pairs
from dltui.datasets.images import ImageFiles, collate_loaded
from dltui.datasets.masks import TARGET_WORD
from dltui.datasets.splits import shared_folder
from dltui.kinds.files import files_of
from dltui.kinds.image_recipes import compose, mask_framing
from dltui.kinds.images.spec import KIND
from dltui.workloads import Context, UsageError, Workload, load


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    if settings.get("backend") != "torchvision":
        return []
    return ["torchvision"]


def _backend(name: str) -> tuple[Any, Any]:
    if name == "builtin":
        return ImageFiles, transforms
    try:
        import torchvision.transforms

        from dltui.kinds.images.torchvision_folder import TorchvisionFolder
    except (ImportError, RuntimeError) as error:
        raise UsageError(f"backend=torchvision needs torchvision (pip install torchvision): {error}") from None
    return TorchvisionFolder, torchvision.transforms


def _describe_pairs(chosen: Chosen, context: Context) -> str:
    """Returns the workload's detail."""
    parts, decoded = list(chosen.roles) or ["image"], "images"
    if chosen.masks:
        partner = "target" if TARGET_WORD.search(chosen.mask_pattern) else "mask"
        context.describe(read=[f"{partner}s {chosen.mask_pattern}"])
        parts.append(partner)
        decoded = f"images and {partner}s"
    context.describe(decoded=[decoded])
    noun = "pair" if len(parts) == 2 else "sample"
    return f"{counted(len(chosen.names), noun)} of {', '.join(parts[:-1])} and {parts[-1]}"


def build(context: Context) -> Workload:
    knobs = context.knobs
    folder, library = _backend(knobs["backend"])
    chosen = files_of(context, KIND)
    transform = compose(library, knobs["transforms"], knobs["image_size"])
    if chosen.masks or chosen.roles:
        framing = mask_framing(library, knobs["transforms"], knobs["image_size"])
        images = list(chosen.roles.values()) or [chosen.names]
        pairs = ImagePairs(chosen.root, images, list(chosen.masks.values()), transform, framing)
        workload = load(pairs, context, _describe_pairs(chosen, context), collate_fn=collate_pairs)
    else:
        # The classes are the folders below the one that all the files share.
        shared = shared_folder(chosen.names)
        names = [name[len(shared) :] for name in chosen.names]
        dataset = folder(os.path.join(chosen.root, shared), names, transform)
        context.describe(decoded=["images"])
        workload = load(dataset, context, counted(len(names), "file"), collate_fn=collate_loaded)
    workload.count = lambda batch: len(batch[1])
    return workload
