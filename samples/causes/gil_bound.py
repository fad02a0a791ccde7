"""Threads run pure Python, so only one works at a time."""

import hashlib
import itertools

from dltui.datasets.video.spdl_support import import_spdl_pipeline

PipelineBuilder = import_spdl_pipeline().PipelineBuilder
DATA = bytes(1 << 22)


def in_python(index):
    return sum(DATA[:1_000_000])


def in_a_library(index):
    return hashlib.sha512(DATA).digest()  # releases the GIL


def loader(release_gil=False, threads=4):
    """Cure: release_gil=true. More threads change nothing."""
    builder = PipelineBuilder().add_source(itertools.count())
    builder = builder.pipe(in_a_library if release_gil else in_python, concurrency=threads, name="checksum")
    return builder.add_sink(4).build(num_threads=threads)
