"""Audio files through a real DataLoader, each batch padded to its longest."""

from __future__ import annotations

from collections.abc import Mapping

from torch.utils.data import Dataset

from dltui.datasets.audio import AudioDecoder
from dltui.datasets.columns import Sample
from dltui.datasets.libraries import library
from dltui.datasets.listing import PathList
from dltui.datasets.records import Collator
from dltui.kinds.files import files_of
from dltui.kinds.records import load_samples
from dltui.workloads import Context, Workload, note_failure

_LIBRARIES = ["soundfile", "soxr"]


class AudioFiles(Dataset):
    def __init__(self, paths: PathList, decoder: AudioDecoder) -> None:
        self.paths, self._decoder = paths, decoder

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Sample | None:
        try:
            sound = self._decoder.decode(self.paths[index])
        except (RuntimeError, OSError, ValueError) as error:
            note_failure("decode", error, index, self.paths[index])
            return None
        return {"audio": sound, "length": len(sound)}


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return _LIBRARIES


def build(context: Context) -> Workload:
    for name in _LIBRARIES:
        library(name, "audio")
    chosen, decoder = (
        files_of(context, "audio"),
        AudioDecoder(context.knobs["sample_rate"], context.knobs["max_seconds"]),
    )
    context.describe(decoded=["sound"])
    detail = f"{len(chosen.names):,} file{'s' * (len(chosen.names) != 1)}"
    return load_samples(AudioFiles(PathList(chosen.root, chosen.names), decoder), Collator(), context, detail)
