"""A folder of images through a real DataLoader."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dltui.datasets import transforms
from dltui.datasets.folders import IMAGE_SUFFIXES
from dltui.datasets.images import ImageFiles, collate_loaded
from dltui.datasets.listing import list_files
from dltui.workloads import Context, UsageError, Workload, load

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return ["torchvision"] if settings.get("backend") == "torchvision" else []


def compose(library: Any, recipe: str, size: int) -> Any:
    if recipe == "none":
        return library.Compose([library.PILToTensor()])
    if recipe == "train":
        framing = [library.RandomResizedCrop(size), library.RandomHorizontalFlip()]
    else:
        framing = [library.Resize(round(size * 256 / 224)), library.CenterCrop(size)]
    return library.Compose([*framing, library.ToTensor(), library.Normalize(_IMAGENET_MEAN, _IMAGENET_STD)])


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
    names = list_files(context.source, IMAGE_SUFFIXES, context.cache, context.progress)
    if not names:
        raise UsageError(f"no images in {context.source}")
    dataset = folder(context.source, names, compose(library, knobs["transforms"], knobs["image_size"]))
    workload = load(dataset, context, f"{len(names):,} file{'s' * (len(names) != 1)}", collate_fn=collate_loaded)
    workload.count = lambda batch: len(batch[1])
    return workload
