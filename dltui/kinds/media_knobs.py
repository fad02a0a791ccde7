"""The knobs for images, sound and tokens, which several built-in kinds have."""

from dltui.kinds.knob_steps import BUFFER_STEPS, IMAGE_SIZES
from dltui.workloads import Knob

FILE_KNOBS = (
    Knob("split", "auto", "Which split to read: train, validation, test, another that the data has, none or all."),
    Knob("config", "auto", "Which of the configurations in a dataset's card to read."),
    Knob("files", "auto", "Which files of a folder to read: names, folders or globs, joined by +."),
)
TEXT_ENCODING = Knob("text_encoding", "utf-8", "The encoding of text files, such as cp1252, utf-16 or cp932.")
TOGETHER = Knob(
    "together", "auto", "Whether files that line up one to one make one sample.", choices=("auto", "yes", "no")
)
IMAGE_KNOBS = (
    Knob("image_size", 224, "Height and width after the transforms.", low=1, high=8192, steps=IMAGE_SIZES),
    Knob(
        "transforms",
        "train",
        "train: random crop and flip. eval: centre crop. none: decode only.",
        choices=("train", "eval", "none"),
    ),
)
AUDIO_KNOBS = (
    Knob(
        "sample_rate",
        16_000,
        "Sound is resampled to this rate.",
        low=1000,
        high=384_000,
        steps=(8000, 16_000, 22_050, 24_000, 44_100, 48_000),
    ),
    Knob("max_seconds", 30.0, "Of longer sound, a random stretch of this length is read.", low=0.01, high=3600),
)
COLUMNS = Knob("columns", "all", "Which columns to load, such as image+label.")
MAX_LENGTH = Knob("max_length", 512, "The most tokens in a row of a batch.", low=1, high=2**20)
RECORD_KNOBS = (
    Knob(
        "buffer_size",
        1000,
        "Samples in each stream's shuffle buffer; 1 keeps the order.",
        low=1,
        high=10**6,
        steps=BUFFER_STEPS,
    ),
    COLUMNS,
    TEXT_ENCODING,
    Knob("tokenizer", "none", "For the text: bytes, a tokenizer.json, its folder, or a name on the Hub."),
    Knob(
        "padding",
        "longest",
        "Pad tokens to a batch's longest row or to max_length, or pack them.",
        choices=("longest", "max_length", "packed"),
    ),
    MAX_LENGTH,
    *IMAGE_KNOBS,
    *AUDIO_KNOBS,
    Knob("max_frames", 16, "Frames decoded from the start of each video.", low=1, high=100_000),
    *FILE_KNOBS,
)
