"""A LeRobot dataset through a real DataLoader, by the reader that the knobs name."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

from dltui.datasets.file_words import counted
from dltui.datasets.lerobot.batches import count_frames
from dltui.kinds.lerobot import other_readers
from dltui.kinds.lerobot.options import delta_timestamps, episodes_of
from dltui.kinds.lerobot.spec import PAIMON
from dltui.workloads import Context, Workload, load


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    if source.startswith(PAIMON):
        return ["pypaimon.multimodal.lerobot"]
    own = ["dltui.datasets.lerobot.reader", "dltui.datasets.lerobot.stream", "pandas"]  # pyarrow imports pandas late
    if settings.get("reader") == "lerobot":
        own += other_readers.LEROBOT_MODULES
    return own


def build(context: Context) -> Workload:
    if context.source.startswith(PAIMON):
        dataset, detail = other_readers.paimon(context)
        context.describe(decoded=_cameras(dataset.meta.features))
    else:
        dataset, detail = _from_catalog(context)
    workload = load(dataset, context, detail)
    workload.count = count_frames
    return workload


def _cameras(features: Mapping[str, Any]) -> list[str]:
    """Such as `front, wrist (video)`, for each way of storing them."""
    phrases = []
    for dtype, stored_as in (("video", "video"), ("image", "images")):
        keys = [key for key, feature in features.items() if feature.get("dtype") == dtype]
        if keys:
            phrases.append(f"{', '.join(key.removeprefix('observation.images.') for key in keys)} ({stored_as})")
    return phrases


def _passed_over(catalog: Any, wanted: list[int] | None) -> list[str]:
    from dltui.datasets.lerobot.problems import episodes_in_words

    unread = catalog.lengths.keys() - {episode.number for episode in catalog.episodes} - catalog.absent_episodes
    unchosen = set() if wanted is None else unread - set(wanted)
    episodes = {
        "absent": catalog.absent_episodes,
        "not listed": catalog.undeclared_episodes,
        "not chosen": unchosen,
        "past the stretch for encodings": unread - unchosen,
    }
    phrases = [f"{key} (absent)" for key in catalog.absent_cameras]
    return phrases + [f"{episodes_in_words(numbers)} ({why})" for why, numbers in episodes.items() if numbers]


def _from_catalog(context: Context) -> tuple[Any, str]:
    # Imported here: a peer's environment need only have what that peer needs.
    from dltui.datasets import LeRobotReader, LeRobotStream
    from dltui.datasets.lerobot.encoding import ORIGINAL, Encoding, narrow_and_encode
    from dltui.datasets.lerobot.opening import downloaded, open_catalog
    from dltui.datasets.lerobot.recipes import recipe
    from dltui.datasets.lerobot.unpacked import for_random_access, for_streaming

    knobs = context.knobs
    wanted = episodes_of(context.knobs["episodes"])
    streaming = knobs["mode"] == "streaming"
    catalog: Any = open_catalog(context.source, wanted, skip_missing=wanted is None, prefers_a_copy=not streaming)
    if not streaming:
        downloaded(catalog, knobs["download"], context.progress, ask=False)
    # Once it is set, the original is read in the same stretch, so that a sweep compares like with like.
    if (
        "encoding" in context.given
        and knobs["reader"] == "builtin"
        and (catalog.cameras or knobs["encoding"] != ORIGINAL)
    ):
        folder = (context.cache or context.scratch) / f"encoded-{zlib.crc32(context.source.encode())}"
        how = "" if knobs["encoding"] == ORIGINAL else recipe(catalog, Encoding.parse(knobs["encoding"]))
        narrow_and_encode(catalog, knobs["encoding"], folder, context.progress).tell()
        if how:
            context.warn(f"For {knobs['encoding']}: {how}")
    options = {
        "image_transforms": other_readers.augmentation(context),
        "delta_timestamps": delta_timestamps(knobs, catalog.features, catalog.fps),
        "return_uint8": knobs["uint8"],
    }
    frames = sum(episode.length for episode in catalog.episodes)
    detail = f"{counted(len(catalog.episodes), 'episode')}, {frames:,} frames"
    context.describe(decoded=_cameras(catalog.features), passed_over=_passed_over(catalog, wanted))
    if knobs["reader"] == "lerobot":
        return other_readers.lerobot(context, catalog, options | {"episodes": wanted}), detail
    options["threads"] = knobs["threads"] or None
    unpack = for_streaming if streaming else for_random_access
    unpack(catalog, context.progress)  # The classes would do this too, but could not show its progress.
    if streaming:
        return LeRobotStream(
            catalog, buffer_size=knobs["buffer_size"], seed=knobs["seed"], rank=0, world_size=1, **options
        ), detail
    return LeRobotReader(catalog, window_read=knobs["window_read"], **options), detail
