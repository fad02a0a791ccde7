"""Kinds of work that loaders are known to spend their time on: how each shows on a stack, and what cures it."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, eq=False)
class Activity:
    name: str
    calls: str
    """A pattern for the library functions that are on the stack."""
    code: str = ""
    """One for the line's text, or a stage's name. A call into compiled code shows nowhere else."""
    cure: str = ""
    speed_up: tuple[float, float] = (1, 1)
    """The least and the most by which the cure usually speeds this work up."""
    nature: Literal["needless", "work", "waiting", "training"] = "work"
    """Needless work can be cured for good. Of other work, more workers may be the easier cure."""


ANOTHER_LOADER = Activity("another loader", r"torch\.utils\.data\.dataloader|spdl\.pipeline", nature="waiting")
COLLECTING = Activity("garbage collection", "", r"\bgc\.collect\(", nature="needless")
COLLECTIVE = Activity(
    "other ranks", r"torch\.distributed|Barrier", r"\b(all_reduce|all_gather|barrier|broadcast)\b", nature="waiting"
)
JPEG = Activity(
    "JPEG decode",
    r"PIL\.(Jpeg|Mpo)ImageFile|decode_jpeg",
    r"decode_jpeg|turbojpeg|simplejpeg",
    "Decode JPEGs at reduced size, with image.draft('RGB', size) before anything loads them, or store them smaller.",
    (1.5, 5),
)
IMAGE = Activity(
    "image decode",
    r"PIL\.\w*ImageFile|torchvision\.io\.image|imageio|skimage\.io|tifffile|pydicom|nibabel",
    r"\bim(read|decode)\(",
    "Store the images at the size that training uses, as JPEG or raw uint8. JPEGs can also be decoded at reduced size.",
    (1.5, 6),
)
AUGMENTING = Activity(
    "augmentation",
    r"transforms\S*\.(Rand|\w*Jitter|\w*Blur|\w*Augment|Elastic|AugMix)|albumentations|imgaug|kornia|monai\.transforms"
    r"|audiomentations|PIL\.Image(Enhance|Ops)|PIL\.Image\.(Image\.)?(filter|rotate|transform)\b",
    r"(?i)augment|jitter|^rand|blur|elastic|warpAffine|mixup|cutmix",
    "Augment on the GPU or on smaller images. Both kornia and torchvision.transforms.v2 take whole batches.",
    (2, 20),
)
RESIZING = Activity(
    "resizing",
    r"PIL\.Image\.(Image\.)?(resize|thumbnail|reduce)|transforms\S*\.[Rr]esize|skimage\.transform|\.interpolate",
    r"(?i)\bresize\b",
    "Store the images at the size that training uses, or resize whole batches on the GPU.",
    (2, 10),
)
TO_FLOAT = Activity(
    "conversion to float",
    r"transforms\S*\.(ToTensor|to_tensor|Normalize|normalize|ToDtype|ConvertImageDtype)",
    r"^(ToTensor|Normalize|ToDtype|ConvertImageDtype)$|/ *(np\.float32\()?255\b|\.div_?\(255",
    "Send uint8, and convert and normalise whole batches on the GPU.",
    (3, 10),
)

LEROBOT = Activity(
    "lerobot's reading",
    r"lerobot\.datasets\.(video_utils|dataset_reader\S*\._(query|get_query))",
    "",
    "Start the job with `dltui run --fast-lerobot -- COMMAND`, which gives the same items from a faster reader. "
    "That gains nothing if keyframes are far apart: `dltui check DATASET` says so, and encoding anew is then the cure.",
    (1, 3),
)
LEROBOT_PLACES = r"lerobot/(video_utils\.py|dataset_reader\.py:\d+ in (_query|_get_query|<genexpr>))"
"""Its own lines are the ones at work where a script uses its dataset as it is. Several cameras decode on threads."""
THREADS = Activity(
    "waiting for threads", r"threading\.|concurrent\.futures|queue\.|multiprocessing\.", nature="waiting"
)
_OWN_READERS = ("dltui.datasets.tables", "dltui.datasets.shards", "dltui.datasets.array", "dltui.datasets.records")
# The first that matches is taken, so the more particular ones stand first.
_ACTIVITIES = (
    ANOTHER_LOADER,
    COLLECTING,
    Activity(
        "opening files",
        r"h5py\._hl\.files|zipfile\S*\.__init__|tarfile\S*\.(open|getmembers?|__init__)\b|ParquetFile\.__init__"
        r"|open_dataset|zarr\S*\.open|rasterio\S*\.open|(VideoReader|VideoDecoder)\.__init__|load_from_disk",
        r"h5py\.File\(|ZipFile\(|tarfile\.open\(|lmdb\.open\(|\.connect\(|ParquetFile\(|VideoCapture\(",
        "Open each file once per worker, on first use, and keep it open.",
        (5, 100),
        "needless",
    ),
    Activity(
        "building objects",
        r"from_pretrained|boto3|ssl\.create_default|spacy\.load|torchaudio\S*\.__init__",
        r"from_pretrained\(|\.from_file\(|boto3\.|(Resample|MelSpectrogram)\(",
        "Build it once per worker, or once in __init__, and not for each sample.",
        (5, 100),
        "needless",
    ),
    Activity(
        "reading whole files",
        r"pandas\.io\.|pyarrow\S*\.read_|\bjson\.loads?\b|torch\.serialization\.load|numpy\.lib\S*(npyio|format)|\byaml\.|xml\.",
        r"\b(pickle|json|np|numpy|torch)\.load\(|\.readlines\(|read_(csv|parquet|table)\(",
        "Read only the part that the sample needs: load the file once per worker, or memory-map it "
        "(np.load(..., mmap_mode='r') on an uncompressed .npy).",
        (2, 50),
        "needless",
    ),
    Activity(
        "pandas",
        r"^pandas\.",
        r"\.(iloc|loc|iat)\[",
        "Read the columns into numpy arrays once, in __init__, and index those.",
        (10, 100),
        "needless",
    ),
    JPEG,
    IMAGE,
    LEROBOT,
    Activity(
        "video decode",
        r"torchcodec|decord|torchvision\.io\.video|\bav\.|decode_video|dltui\.datasets\.video",
        r"decode\((video|stream)|(container|demux\w*|packet)\.(decode|seek)\(|\bav\.open\(|CAP_PROP_POS"
        r"|\b(cap|vid)\w*\.(read|set|grab)\(",
        "Seek once to each clip and read on from there, without decoding the video from its start. Or re-encode with "
        "frequent keyframes (-g 2 to 10), at the size that training uses.",
        (1.5, 8),
    ),
    Activity(
        "audio processing",
        r"librosa|soundfile|torchaudio|scipy\.signal|soxr|resampy",
        r"(?i)resample|spectrogram|\bstft\(",
        "Store the audio at the rate that training uses, read only the stretch that is needed, and compute "
        "spectrograms on the GPU.",
        (2, 10),
    ),
    Activity(
        "tokenising",
        r"tokeniz|sentencepiece|tiktoken|nltk|spacy",
        r"(?i)tokeni[sz]e|\btok\w*\.encode",
        "Tokenise the dataset once before training (datasets.map with batched=True), and load the ids.",
        (5, 50),
    ),
    Activity(
        "scipy.ndimage",
        r"scipy\.ndimage",
        "",
        "Use OpenCV (cv2.warpAffine) or a lower order of interpolation, or do it on whole batches on the GPU.",
        (3, 30),
    ),
    Activity(
        "database query",
        r"sqlalchemy|psycopg|pymongo",
        r"\.execute\(|\bSELECT\b",
        "Give the queried column an index, and fetch a whole batch with one query in __getitems__.",
        (2, 100),
        "needless",
    ),
    AUGMENTING,
    RESIZING,
    TO_FLOAT,
    Activity(
        "HDF5 read",
        r"h5py",
        "",
        "Store one sample to a chunk, with lzf or no compression, so that a read unpacks no more than it needs.",
        (2, 30),
    ),
    Activity(
        "Arrow rows",
        r"datasets\.(arrow_dataset|formatting|table)|pyarrow",
        r"\.(as_py|to_pylist|to_pydict)\(",
        "Set with_format('numpy') or 'torch', so that rows do not become Python lists. Index a batch at once, and "
        "the row before the column.",
        (2, 20),
        "needless",
    ),
    Activity("deepcopy", r"^copy\.deepcopy", "", "Copy only the fields that are changed.", (3, 50), "needless"),
    Activity(
        "saving",
        r"torch\.serialization\.save|safetensors\S*save|checkpoint\S*save",
        r"torch\.save\(",
        nature="training",
    ),
    Activity(
        "network",
        r"\b(socket|ssl|http|urllib3?|requests|httpx\d?|botocore|fsspec|s3fs|aiohttp|huggingface_hub)\.",
        nature="waiting",
    ),
    COLLECTIVE,
    THREADS,
    Activity("sleep", "", r"\bsleep\(", nature="waiting"),
    Activity(
        "file read", r"PIL\.Image\.open|pathlib\.|zipfile|tarfile", r"\bopen\(|\.read\(|\bpread\(", nature="waiting"
    ),
    Activity(
        "lists to tensors",
        "",
        r"\b(torch\.(tensor|as_tensor|(Float|Long)?Tensor)|np\.(as)?array)\(",
        "Convert the data to one array once, and index that: building arrays from Python lists is slow.",
        (2, 30),
    ),
)


_SEARCHING = Activity(
    "searching a table",
    "",
    r"\[.*==.*\]|\.(query|isin)\(",
    "Group the rows by that key once, in __init__ (groupby, or a dict of arrays), and look each sample's up there.",
    (10, 200),
    "needless",
)


@functools.lru_cache(4096)
def activity_of(calls: tuple[str, ...], code: str) -> Activity | None:
    """The stack says more than the line's text, since a line may do several things."""
    code = code.partition("  #")[0]
    by_calls = (each for each in _ACTIVITIES if each.calls and any(re.search(each.calls, call) for call in calls))
    by_code = (each for each in _ACTIVITIES if each.code and re.search(each.code, code))
    found = next(by_calls, None) or next(by_code, None)
    if found and found.nature == "needless" and any(call.startswith(_OWN_READERS) for call in calls):
        return None  # its cure is a change of code, and this code is not the user's
    if found and found.name == "pandas" and re.search(_SEARCHING.code, code):
        return _SEARCHING
    return found
