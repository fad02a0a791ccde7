"""Audio files of any rates and lengths."""

from dltui.datasets.folders import AUDIO_SUFFIXES
from dltui.kinds.media_knobs import AUDIO_KNOBS, FILE_KNOBS, TEXT_ENCODING, TOGETHER
from dltui.workloads import Format, Kind, loader_knobs

KIND = Kind(
    name="audio",
    body="dltui.kinds.audio.body",
    formats=(Format("audio", AUDIO_SUFFIXES),),
    knobs=(
        *loader_knobs(batch_size=16),
        *AUDIO_KNOBS,
        *FILE_KNOBS,
        TOGETHER,
        TEXT_ENCODING,
    ),
)
