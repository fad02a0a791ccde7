"""A folder of videos through a real SPDL pipeline."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from dltui.datasets.file_words import counted
from dltui.datasets.video.spdl_support import import_spdl_pipeline
from dltui.kinds.files import files_of
from dltui.kinds.video.decoders import PyAvStages, SpdlStages
from dltui.kinds.video.epochs import Epochs
from dltui.kinds.video.spec import KIND
from dltui.workloads import Context, Workload

_SPDL = import_spdl_pipeline()


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    if settings.get("decoder") != "spdl":
        return []
    return ["spdl.io"]


def video_pipeline(paths: Iterable[str], stages: Any, threads: int, buffer_size: int) -> Any:
    builder = _SPDL.PipelineBuilder().add_source(paths, continuous=True)
    builder = builder.pipe(stages.demux, concurrency=threads, name="demux")
    builder = builder.pipe(stages.decode, concurrency=threads, name="decode")
    # SPDL's own statistics are off: dltui keeps the same ones, for less.
    return builder.add_sink(buffer_size).build(
        num_threads=threads, queue_class=_SPDL.AsyncQueue, task_hook_factory=lambda _: []
    )


def build(context: Context) -> Workload:
    knobs = context.knobs
    stages_class = SpdlStages if knobs["decoder"] == "spdl" else PyAvStages
    stages = stages_class(knobs["image_size"], knobs["max_frames"])
    paths = files_of(context, KIND).paths
    context.describe(decoded=[f"up to {knobs['max_frames']:,} frames of each"])
    logging.getLogger("spdl").setLevel(logging.CRITICAL)  # dltui names each failure once; SPDL would at every epoch
    epochs = Epochs(paths, lambda source: video_pipeline(source, stages, knobs["threads"], knobs["buffer_size"]))
    return Workload(
        epochs.run(),
        counted(len(paths), "video"),
        renew=epochs.run,
        count=lambda clip: 1,
        close=epochs.close,
    )
