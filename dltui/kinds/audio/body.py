"""Audio files through a real DataLoader, each batch padded to its longest."""

from __future__ import annotations

import functools
import random
from collections.abc import Mapping

from torch.utils.data import Dataset

from dltui.datasets.audio import AudioDecoder, are_stems
from dltui.datasets.columns import Sample
from dltui.datasets.file_words import counted, in_words
from dltui.datasets.libraries import library
from dltui.datasets.lining_up import roles_to_join, samples_of
from dltui.datasets.listing import PathList
from dltui.datasets.records import Collator
from dltui.kinds.audio.spec import KIND
from dltui.kinds.files import files_of
from dltui.kinds.records import load_samples
from dltui.workloads import Context, Workload, note_failure

_LIBRARIES = ["soundfile", "soxr"]


class AudioFiles(Dataset):
    """A sample has one file of each list, and the same stretch of them all."""

    def __init__(self, files: dict[str, PathList], decoder: AudioDecoder) -> None:
        self._files = files
        self._decoder = decoder
        self.paths = next(iter(files.values()))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Sample | None:
        sample, position = {}, random.random()
        for role, paths in self._files.items():
            try:
                sample[role] = self._decoder.decode(paths[index], position)
            except (RuntimeError, OSError, ValueError) as error:
                note_failure("decode", error, index, paths[index])
                return None
        return {**sample, "length": max(map(len, sample.values()))}


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return _LIBRARIES


def build(context: Context) -> Workload:
    for name in _LIBRARIES:
        library(name, "audio")
    knobs, chosen = context.knobs, files_of(context, KIND)
    roles, remarks = roles_to_join(chosen.names, knobs["together"], functools.partial(are_stems, chosen.root))
    context.describe(read=remarks, decoded=["sound"])
    detail = counted(len(chosen.names), "file")
    if roles:
        detail = f"{counted(len(samples_of(roles)), 'sample')} of {', '.join(roles)}"
        read = {name for names in roles.values() for name in names}
        if left := [name for name in chosen.names if name not in read]:
            context.describe(passed_over=[in_words(left, list(read))])
    files = {role: PathList(chosen.root, names) for role, names in (roles or {"audio": chosen.names}).items()}
    dataset = AudioFiles(files, AudioDecoder(knobs["sample_rate"], knobs["max_seconds"]))
    return load_samples(dataset, Collator(), context, detail)
