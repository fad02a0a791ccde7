"""Audio files of any rates and lengths."""

from dltui.datasets.detection import holds
from dltui.kinds.media_knobs import AUDIO_KNOBS, FILE_KNOBS, TEXT_ENCODING, TOGETHER
from dltui.workloads import Kind, loader_knobs

KIND = Kind(
    name="audio",
    body="dltui.kinds.audio.body",
    claims=lambda source: holds(source, "audio"),
    knobs=(
        *loader_knobs(batch_size=16),
        *AUDIO_KNOBS,
        *FILE_KNOBS,
        TOGETHER,
        TEXT_ENCODING,
    ),
)
