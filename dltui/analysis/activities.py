"""Kinds of work that a stack shows by a library's own function. A user's names and source text say nothing here."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, eq=False)
class Activity:
    name: str
    calls: str
    """A pattern for the start of a function's full name."""
    cure: str = ""
    """It must hold wherever that function is seen. One that rests on more is for a cause that observes the rest."""
    nature: Literal["needless", "work", "waiting", "training"] = "work"
    """Needless work can be cured for good. Of other work, more workers may be the easier cure."""


_TRANSFORMS = r"torchvision\.transforms\S*\."
SEND_UINT8 = "Send uint8, and convert and normalise whole batches on the GPU."

ANOTHER_LOADER = Activity("another loader", r"torch\.utils\.data\.dataloader|spdl\.pipeline", nature="waiting")
COLLECTING = Activity("garbage collection", r"gc\.collect", nature="needless")
COLLECTIVE = Activity("other ranks", r"torch\.distributed\.|(threading|multiprocessing)\S*\.Barrier", nature="waiting")
JPEG = Activity("JPEG decode", r"PIL\.(Jpeg|Mpo)ImageFile|torchvision\.io\S*\.decode_jpeg|(turbo|simple)jpeg\.")
IMAGE = Activity(
    "image decode", r"PIL\.\w*ImageFile|torchvision\.io\.image\.|(imageio|skimage\.io|tifffile)\.|cv2\.im(read|decode)"
)
TO_FLOAT = Activity(
    "conversion to float", _TRANSFORMS + r"(ToTensor|to_tensor|[Nn]ormalize|ToDtype|ConvertImageDtype)\b", SEND_UINT8
)
LEROBOT = Activity(
    "lerobot's reading",
    r"lerobot\.datasets\.(video_utils|dataset_reader\S*\._(query|get_query))",
    "Start the job with `dltui run --fast-lerobot -- COMMAND`, which gives the same items from a faster reader. "
    "That gains nothing if keyframes are far apart: `dltui check DATASET` says so, and encoding anew is then the cure.",
)
LEROBOT_PLACES = r"lerobot/(\w+/)?(video_utils\.py|dataset_reader\.py:\d+ in (_query|_get_query|<genexpr>))"
"""Its own lines are the ones at work where a script uses its dataset as it is. Several cameras decode on threads."""
ARROW_AS_LISTS = Activity("Arrow rows as Python lists", r"datasets\.formatting\.formatting\.PythonArrowExtractor")
THREADS = Activity("waiting for threads", r"(threading|concurrent\.futures|queue|multiprocessing)\.", nature="waiting")
_OWN_READERS = "dltui.datasets."
# The first that matches is taken, so the more particular ones stand first.
_ACTIVITIES = (
    ANOTHER_LOADER,
    COLLECTING,
    Activity(
        "searching a table",
        r"pandas\.core\.(ops\.|arraylike\.OpsMixin\.__(eq|ne|[lg][te])__|\S*\.(query|isin)$)",
        "Each sample goes through a whole column. Group the rows once, in __init__, and look each sample's up there.",
        "needless",
    ),
    Activity(
        "pandas indexing",
        r"pandas\.core\.(indexing\.|\S*\.(__getitem__|iterrows|__getattr__)$)",
        "Read the columns into numpy arrays once, in __init__, and index those.",
        "needless",
    ),
    JPEG,
    IMAGE,
    LEROBOT,
    Activity("video decode", r"(torchcodec\S*\.Video|decord\.|torchvision\.io\.video|dltui\.datasets\.video)"),
    Activity(
        "tokenising",
        r"(transformers\S*\.tokenization|tokenizers\.|sentencepiece\.|tiktoken\.)",
        "If the texts are the same in each epoch, tokenise them once before training, and load the ids.",
    ),
    Activity(
        "augmentation",
        _TRANSFORMS + r"(ColorJitter|GaussianBlur|Elastic|\w*Augment|AugMix|Random(Rotation|Affine|Perspective))",
        "Augment smaller images, or move this transform to the GPU with torchvision.transforms.v2.",
    ),
    Activity("resizing", r"PIL\.Image\.(Image\.)?(resize|thumbnail|reduce)|cv2\.resize|" + _TRANSFORMS + "[Rr]esize"),
    TO_FLOAT,
    ARROW_AS_LISTS,
    Activity("deepcopy", r"copy\.deepcopy", "Copy only the fields that are changed.", "needless"),
    Activity(
        "torch.tensor",
        r"torch\.(tensor|(Float|Long)?Tensor)$",
        "torch.tensor copies its input, a list item by item. Keep the data as one array, and use torch.from_numpy.",
        "needless",
    ),
    Activity("saving", r"torch\.serialization\.save|safetensors\S*save", nature="training"),
    Activity(
        "network",
        r"(_?socket|ssl|http|urllib3?|requests|httpx\d?|httpcore\d?|botocore|s3fs|aiohttp)\.",
        nature="waiting",
    ),
    COLLECTIVE,
    THREADS,
    Activity("sleep", r"time\.sleep", nature="waiting"),
    Activity(
        "file read", r"PIL\.Image\.open|pathlib\.\S*\.(open|read)|_?io\.open|(os|posix)\.p?read", nature="waiting"
    ),
)


@functools.lru_cache(4096)
def activity_of(calls: tuple[str, ...]) -> Activity | None:
    found = next((each for each in _ACTIVITIES if any(re.match(each.calls, call) for call in calls)), None)
    if found and found.nature == "needless" and any(call.startswith(_OWN_READERS) for call in calls):
        return None  # Its cure is a change of code, and this code is not the user's.
    return found
