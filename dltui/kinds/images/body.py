"""A folder of images through a real DataLoader."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from dltui.datasets import transforms
from dltui.datasets.image_pairs import ImagePairs, collate_pairs
from dltui.datasets.images import ImageFiles, collate_loaded
from dltui.datasets.masks import TARGET_WORD
from dltui.datasets.splits import shared_folder
from dltui.kinds.files import files_of
from dltui.kinds.image_recipes import compose, mask_framing
from dltui.workloads import Context, UsageError, Workload, load


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return ["torchvision"] if settings.get("backend") == "torchvision" else []


def _backend(name: str) -> tuple[Any, Any]:
    if name == "builtin":
        return ImageFiles, transforms
    try:
        import torchvision.transforms

        from dltui.kinds.images.torchvision_folder import TorchvisionFolder
    except (ImportError, RuntimeError) as error:
        raise UsageError(f"backend=torchvision needs torchvision (pip install torchvision): {error}") from None
    return TorchvisionFolder, torchvision.transforms


def build(context: Context) -> Workload:
    knobs = context.knobs
    folder, library = _backend(knobs["backend"])
    chosen = files_of(context, "images")
    transform = compose(library, knobs["transforms"], knobs["image_size"])
    if chosen.masks:
        framing = mask_framing(library, knobs["transforms"], knobs["image_size"])
        pairs = ImagePairs(chosen.root, chosen.masks, transform, framing)
        partner = "target" if TARGET_WORD.search(chosen.mask_pattern) else "mask"
        context.describe(read=[f"{partner}s {chosen.mask_pattern}"], decoded=[f"images and {partner}s"])
        detail = f"{len(pairs):,} {'pair' if len(pairs) == 1 else 'pairs'} of image and {partner}"
        workload = load(pairs, context, detail, collate_fn=collate_pairs)
    else:
        # The classes are the folders below the one that all the files share.
        shared = shared_folder(chosen.names)
        names = [name[len(shared) :] for name in chosen.names]
        dataset = folder(os.path.join(chosen.root, shared), names, transform)
        context.describe(decoded=["images"])
        workload = load(dataset, context, f"{len(names):,} file{'s' * (len(names) != 1)}", collate_fn=collate_loaded)
    workload.count = lambda batch: len(batch[1])
    return workload
