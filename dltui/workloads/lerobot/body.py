"""A LeRobot dataset through a real DataLoader, by the reader that the knobs name."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from dltui.model import units
from dltui.probe.batches import count_collated, some_indices
from dltui.probe.stages import count
from dltui.workloads.contract import Context, Workload
from dltui.workloads.lerobot import peers
from dltui.workloads.lerobot.options import delta_timestamps, episodes_of
from dltui.workloads.lerobot.spec import PAIMON
from dltui.workloads.loaders import load


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    if source.startswith(PAIMON):
        return ["pypaimon.multimodal.lerobot"]
    own = ["dltui.datasets.lerobot.reader", "dltui.datasets.lerobot.stream", "pandas"]  # pyarrow imports pandas late
    return own + list(peers.LEROBOT_MODULES) * (settings.get("reader") == "lerobot")


def build(context: Context) -> Workload:
    if context.source.startswith(PAIMON):
        dataset, detail = peers.paimon(context)
    else:
        dataset, detail = _from_catalog(context)
    workload = load(dataset, context, detail)
    workload.count = _count
    return workload


def _from_catalog(context: Context) -> tuple[Any, str]:
    # Imported here: a peer's environment need only have what that peer needs.
    from dltui.datasets import LeRobotReader, LeRobotStream
    from dltui.datasets.lerobot.catalog import Catalog
    from dltui.datasets.lerobot.opening import downloaded, open_store

    knobs, wanted = context.knobs, episodes_of(context.knobs["episodes"])
    streaming = knobs["mode"] == "streaming"
    catalog: Any = Catalog(open_store(context.source), wanted, skip_missing=wanted is None)
    if not streaming:
        downloaded(catalog, knobs["download"], context.progress, ask=False)
    options = {
        "delta_timestamps": delta_timestamps(knobs, catalog.features, catalog.fps),
        "return_uint8": knobs["uint8"],
    }
    frames = sum(episode.length for episode in catalog.episodes)
    detail = f"{units.plural(len(catalog.episodes), 'episode')}, {frames:,} frames"
    if knobs["reader"] == "lerobot":
        return peers.lerobot(context, catalog, options | {"episodes": wanted}), detail
    options["threads"] = knobs["threads"] or None
    if streaming:
        return LeRobotStream(
            catalog, buffer_size=knobs["buffer_size"], seed=knobs["seed"], rank=0, world_size=1, **options
        ), detail
    return LeRobotReader(catalog, window_read=knobs["window_read"], **options), detail


def _count(batch: Any) -> int:
    episodes = some_indices(batch.get("episode_index"), most=sys.maxsize)
    if not episodes:
        return count_collated(batch)
    count("episodes", len(set(episodes)))
    count("batches")
    return len(episodes)
