"""The real lerobot and Paimon readers. Nothing stands in for one that is not installed."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from dltui.kinds.lerobot.options import delta_timestamps, episodes_of
from dltui.kinds.lerobot.spec import PAIMON
from dltui.workloads import Context, Knob, UsageError

LEROBOT_MODULES = ("lerobot.datasets.lerobot_dataset", "lerobot.datasets.streaming_dataset")


def _module(name: str, install: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        remedy = f"pip install '{install}', or pass --python with an environment that has it"
        raise UsageError(f"{sys.executable} cannot import {name} ({error}): {remedy}") from None


def _warn_of_ignored(context: Context, reader: str, *names: str) -> None:
    for name in names:
        if context.knobs[name] != context.declared[name].default:
            context.warn(f"{name} has no effect on {reader}'s reader.")


def augmentation(context: Context) -> Any:
    """What `--dataset.image_transforms.enable=true` gives lerobot-train."""
    if context.knobs["transforms"] == "none":
        return None
    module = _module("lerobot.transforms", "lerobot[dataset]")
    return module.ImageTransforms(module.ImageTransformsConfig(enable=True))


def lerobot(context: Context, catalog: Any, options: dict[str, Any]) -> Any:
    knobs, store = context.knobs, catalog.store
    indexed, streaming = (_module(name, "lerobot[dataset]") for name in LEROBOT_MODULES)
    _warn_of_ignored(context, "lerobot", "threads", "window_read", "encoding")
    if store.remote:
        place = {"repo_id": store.repo_id, "revision": store.revision}
    else:
        # lerobot would fetch whatever it misses from a repository of this name.
        vars(importlib.import_module("huggingface_hub.constants"))["HF_HUB_OFFLINE"] = True
        place = {"repo_id": f"local/{os.path.basename(store.name)}", "root": store.name}
    if knobs["mode"] == "streaming":
        return streaming.StreamingLeRobotDataset(
            **place, **options, buffer_size=knobs["buffer_size"], seed=knobs["seed"]
        )
    return indexed.LeRobotDataset(**place, **options)


def paimon(context: Context) -> tuple[Any, str]:
    knobs = context.knobs
    context.declared["reader"] = Knob("reader", "paimon", "A Paimon table is read by Paimon.", choices=("paimon",))
    knobs["reader"] = "paimon"
    if knobs["mode"] != "indexed":
        raise UsageError("a Paimon table is read in indexed mode only")
    warehouse, _, name = context.source.removeprefix(PAIMON).rstrip("/").rpartition("/")
    if not (warehouse and name) or not ("://" in warehouse or os.path.isdir(warehouse)):
        raise UsageError(f"expected paimon:WAREHOUSE/TABLE with a warehouse that exists, not {context.source}")
    multimodal, module = (
        _module(f"pypaimon.{each}", "pypaimon[lerobot,video]") for each in ("multimodal", "multimodal.lerobot")
    )
    _warn_of_ignored(context, "Paimon", "threads", "window_read", "encoding")
    try:
        table = multimodal.connect(options={"warehouse": warehouse}).get_table(name)
    except Exception as error:
        raise UsageError(f"cannot open the Paimon table {name} in {warehouse}: {error}") from None
    options = {"episodes": episodes_of(knobs["episodes"]), "return_uint8": knobs["uint8"]}
    if transforms := augmentation(context):
        options["image_transforms"] = transforms
    dataset = module.PaimonLeRobotDataset(table, **options)
    if windows := delta_timestamps(knobs, dataset.meta.features, dataset.meta.fps):
        dataset = module.PaimonLeRobotDataset(table, delta_timestamps=windows, **options)
    return dataset, f"{len(dataset):,} frames"
