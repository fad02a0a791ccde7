"""What one stack is doing, by the libraries that it is in."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dltui.analysis.loops.source import COMPILED_STEP, Script
from dltui.frameworks.contract import is_at
from dltui.model.training_libraries import TRAINING_LIBRARIES
from dltui.probe.measure.stack_reading import Frame
from dltui.protocol.loop_lines import Doing

_TRAINS_IN = tuple(place for library in TRAINING_LIBRARIES for place in library.trains_in)
_MEETS_DEVICE_IN = tuple(place for library in TRAINING_LIBRARIES for place in library.meets_device_in)
_TRANSFORMS = ("torchvision.transforms", "torchaudio.transforms", "albumentations")
# Each pattern is for the start of the full name of the function by which the user's code enters a library.
_ENTRIES: dict[Doing, str] = {
    "reading": r"numpy\.(\S*(memmap|npyio)|(load|fromfile|loadtxt)$)|(h5py|zarr|pyarrow|lmdb|datasets|webdataset)\."
    r"|(fsspec|s3fs|botocore|boto3|urllib|tarfile|zipfile|gzip|lzma|bz2|pathlib|safetensors)\.|pandas\.io\."
    r"|requests\.\S*get$|torch\.(serialization\.)?load$|os\.p?read$|open$|\.read(into|lines?|_bytes|_text)?$",
    "decoding": r"(PIL|cv2|imageio|skimage|tifffile|av|decord|torchcodec|soundfile|librosa|tokenizers|tiktoken)\."
    r"|(sentencepiece|torchvision\.(io|datasets)|transformers\S*\.tokenization\w*)\.|(json|pickle)\.loads?$",
    "indexing": r"numpy\.(\S*\.)?([hv]?stack|concatenate|take|pad)$|torch\.(stack|from_numpy)$|pandas\.core\.indexing"
    r"|torch\.utils\.data\.|torch\.nn\.utils\.rnn\.",
    "waiting": r"time\.sleep$|(queue|threading|concurrent\.futures|multiprocessing)\.",
}
_WRITES = re.compile(r"save|write|dump|upload|put|^to_")
_MEETS_DEVICE = re.compile(r"\.(item|cpu|cuda|to|tolist|numpy|block_until_ready)$|float$|jax\.|torch\.cuda\.")
_QUICK = re.compile(r"(len|range|int|list|zip|enumerate|min|max)$|numpy\.|os\.path\.|\.(astype|reshape|copy|append)$")


def _of_entry(name: str) -> Doing:
    if _WRITES.search(name.rpartition(".")[2]):
        return "unknown"
    return next((doing for doing, pattern in _ENTRIES.items() if re.match(pattern, name)), "unknown")


def _is_in(places: tuple[str, ...], frames: Sequence[Frame]) -> bool:
    return any(not each.is_users and is_at(places, each.module, each.function) for each in frames)


def is_in_model(frames: Sequence[Frame]) -> bool:
    """Transforms are modules too."""
    return _is_in(_TRAINS_IN, frames) and not _is_in(_TRANSFORMS, frames)


def _of_compiled_calls(script: Script, number: int) -> Doing:
    """The stack ends at this line. Any of its calls may be the one that runs, so one that is unknown leaves it so."""
    calls = script.calls(number)
    if COMPILED_STEP in calls:
        return "training"
    if any(map(_MEETS_DEVICE.match, calls)):
        return "device"
    doings = {_of_entry(name) for name in calls if _of_entry(name) != "unknown" or not _QUICK.match(name)}
    if "unknown" in doings:
        return "unknown"
    if script.indexes(number):
        doings.add("indexing")
    return next((doing for doing in _ENTRIES if doing in doings), "unknown")


def doing_of(called: Sequence[Frame], script: Script, number: int) -> Doing:
    """`called` are the frames below the user's innermost, which is at that line of the script."""
    if not called:
        return _of_compiled_calls(script, number)
    if _is_in(_TRANSFORMS, called):
        return "decoding"
    if COMPILED_STEP in script.calls(number) and called[0].module.startswith("jax"):
        return "training"
    if _is_in(_MEETS_DEVICE_IN, called):
        return "device"
    return _of_entry(f"{called[0].module}.{called[0].function}")
