"""Far more is read, decoded, opened or called for a sample than it needs."""

from __future__ import annotations

import math
from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Harm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.openings import MANY_FILES, connections, files, listings, processes
from dltui.analysis.findings.steps import Observation, chart_of, rule_of
from dltui.analysis.traced import MANY_TURNS, Step, traced_loading
from dltui.model.units import number, plural, size

_TOO_MANY_TIMES = 5
_LEAST_BYTES = 48 << 10  # Buffers and headers make small reads look large.
_LEAST_SHRINK = 2
_MANY_CALLS = 1000

_IN_GENERAL = "Read only the part that is used, or store that part on its own beforehand."
_SMALLER_CHUNKS = "Store the array in chunks of the size that one sample reads."
_INDEX_THE_FILE = "This line asks for all of that. Index the array in the file for only the part that is used."
_FEWER_PIXELS = (
    "Store only what is used: crop or resize the files once beforehand, as the loading does now. "
    "If whole images go unused, leave them unread."
)
_BY_WHAT_READS = (
    (
        ("av.", "cv2.VideoCapture", "decord.", "torchcodec."),
        "Seek once, to the keyframe before the clip, and read its frames in order. "
        "If it does that already, store the videos smaller, or with closer keyframes.",
    ),
    (("h5py.", "zarr."), _SMALLER_CHUNKS),
    (
        ("gzip", "bz2", "lzma", "zipfile", "numpy.lib._npyio_impl.NpzFile", "numpy.lib.npyio.NpzFile"),
        "Unpack the files once beforehand, and read or memory-map only the part used.",
    ),
    (
        ("numpy.lib._npyio_impl.load()", "numpy.lib.npyio.load()"),
        'Memory-map it, with mmap_mode="r", to read only the part used.',
    ),
)
"""By the modules and functions that were seen at work, and the classes of the objects that the line handles."""


def _handles_all_pixels(step: Step) -> bool:
    """PIL's decoding or resizing, or its method that sets the decoding off."""
    return step.seen.decodes_image or ("PIL.Image" in step.seen.classes and any(map(_handles_all_pixels, step.inner)))


def _shrunk_images(whole: Step) -> Iterator[Observation]:
    image = whole.unit.image
    if not (image and image.shrink and image.shrink >= _LEAST_SHRINK):
        return
    steps = whole.outermost(_handles_all_pixels)
    used = math.ceil(image.width / image.shrink), math.ceil(image.height / image.shrink)
    evidence = (
        f"Images are decoded at {image.width}x{image.height} and then shrunk, where {used[0]}x{used[1]} would do: "
        f"{number(image.shrink**2)} pixels for each that is used. That is {{share}} of the loading."
    )
    advice = "Resize the files once beforehand, to about the size that is used."
    if image.can_draft and image.opener == "user":
        advice = f'Call image.draft("RGB", {used}) right after Image.open. Or resize the files once beforehand.'
    elif image.can_draft and image.opener == "torchvision.datasets.folder":
        advice += f' Or give the dataset a loader that calls image.draft("RGB", {used}) before it converts.'
    if steps:
        advice += " Scale any labels that are in pixels to match."
        yield Observation("decoding", steps, evidence, advice, line=steps[0].line)


def _bytes_of(step: Step) -> float:
    return max(max(each.seen.read, each.seen.decoded) for each in step.walk())


def _readers(step: Step) -> list[Step]:
    """The innermost steps that take in most of its bytes. None is below the user's lines, if there are any."""
    inner = [each for each in step.inner if _bytes_of(each) >= _bytes_of(step) / 20]
    has_lines = any(each.seen.is_line for below in inner for each in below.walk())
    if sum(map(_bytes_of, inner)) < _bytes_of(step) / 2 or (step.seen.is_line and not has_lines):
        return step.loop
    return [each for below in inner for each in _readers(below)]


def _needless_bytes(whole: Step) -> Iterator[Observation]:
    delivered = whole.unit.delivered
    most = _bytes_of(whole)
    if not delivered or most < max(_LEAST_BYTES, _TOO_MANY_TIMES * delivered):
        return

    steps = list(dict.fromkeys(_readers(whole)))
    costliest = max(steps, key=lambda step: step.share)
    verb = "reads" if whole.seen.read >= most else "decodes"
    evidence = f"Each sample {verb} {size(most)} to deliver {size(delivered)}, {number(most / delivered)} times as much"
    if whole.seen.opens >= 2:
        evidence += f", from {plural(round(whole.seen.opens), 'file')}"

    def handles_it_all(step: Step) -> bool:
        is_innermost_line = step.seen.is_line and not any(each.seen.is_line for each in list(step.walk())[1:])
        return _handles_all_pixels(step) or (is_innermost_line and step.seen.result_bytes > _TOO_MANY_TIMES * delivered)

    # Reading less also shortens the later steps that work on all that was read.
    with_later = whole.outermost(lambda step: step in steps or handles_it_all(step))
    if len(with_later) > len(steps):
        evidence += ". That and the work on all of it are {share} of the loading."
    else:
        evidence += ". That is {share} of the loading."
    inside = [each.seen for step in steps for each in step.walk()]
    at_work = [f"{name}.{seen.name}()" for seen in inside for name in seen.classes]
    known = (advice for starts, advice in _BY_WHAT_READS if any(name.startswith(starts) for name in at_work))
    advice = next(known, _IN_GENERAL)
    if advice == _SMALLER_CHUNKS and any(each.seen.result_bytes >= most / 2 for each in costliest.walk()):
        advice = _INDEX_THE_FILE
    if whole.seen.opens >= MANY_FILES:
        advice = "Open only the files that are used, and store the small fields together beforehand."
    if whole.unit.image:
        advice = _FEWER_PIXELS
    yield Observation("reading", with_later, evidence, advice, line=costliest.line)


def _chunks(whole: Step) -> Iterator[Observation]:
    steps = whole.outermost(
        lambda step: step.seen.chunk_bytes > _TOO_MANY_TIMES * step.seen.result_bytes * step.seen.visits
    )
    unpacked, delivered = sum(step.seen.chunk_bytes for step in steps), whole.unit.delivered
    if not delivered or unpacked < max(_LEAST_BYTES, _TOO_MANY_TIMES * delivered):
        return
    evidence = (
        f"Each sample unpacks whole chunks of {size(unpacked)} to deliver {size(delivered)}, "
        f"{number(unpacked / delivered)} times as much. That is {{share}} of the loading."
    )
    yield Observation("unpacking", steps, evidence, _SMALLER_CHUNKS)


def _calls(whole: Step) -> Iterator[Observation]:
    for step in whole.walk():
        name, count = step.seen.busiest or ("", 0)
        if count >= _MANY_CALLS and not whole.is_collating:
            evidence = f"Each sample calls `{name}` at least {number(count)} times, in {{share}} of the loading."
            advice = "Do once beforehand what these calls share, or do them as one array operation."
            steps = step.loop if step.seen.visits >= MANY_TURNS else [step]
            yield Observation(name, steps, evidence, advice, is_waste=False)


def observe(facts: Evidence) -> Iterator[Observation]:
    for whole in traced_loading(facts):
        if not facts.lacks_bandwidth:  # Reads would then only queue for longer on a connection that is kept.
            yield from connections(whole)
        for look in (listings, processes, _chunks, _shrunk_images, _needless_bytes, files, _calls):
            yield from look(whole)


# Where the same work is repeated too, keeping its result ends all of it.
CAUSE = Cause(
    "read_amplification", Harm.WAIT_FOR_ONE_STAGE, rule_of(observe, 0.8), (Figure.WAIT, Figure.CALLS), chart_of(observe)
)
