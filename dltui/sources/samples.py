"""The bundled sources: small datasets, and a loader with each fault that the findings name."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from dltui.model.errors import UsageError
from dltui.model.resources import bundled
from dltui.session.store import home, make_private_folder

PREFIX = "sample:"
SAMPLE_DATASETS = {
    "images": "512 small JPEGs in 8 classes",
    "robot": "a LeRobot dataset: 24 episodes, 2 cameras",
    "videos": "16 short H.264 clips",
    "shards": "4 WebDataset shards of small JPEGs",
    "table": "parquet rows of text and tokens",
    "audio": "24 tones of mixed rates and lengths",
    "arrays": "a flat file of tokens",
}


def _scripts() -> dict[str, Path]:
    """The script of each cause. Its `loader` has the fault, and an argument that cures it."""
    return {path.stem: path for path in sorted((bundled("samples") / "causes").glob("*.py"))}


def samples() -> dict[str, str]:
    """Each bundled source, with a few words on it. A script's are its first line."""
    found = {PREFIX + name: about for name, about in SAMPLE_DATASETS.items()}
    found["replay"] = "TorchRL's replay buffers"
    for name, script in _scripts().items():
        first_line = script.read_text().partition("\n")[0]
        found[PREFIX + name] = first_line.strip('".')
    return found


def _as_file(name: str, script: str) -> Path:
    """A copy outside the package, where it counts as the user's own code and is left to be read."""
    try:
        make_private_folder(folder := home() / "samples")
        partial = folder / f".{name}.{os.getpid()}"
        partial.write_text(script)
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="dltui-sample-"))
        partial = folder / "partial"
        partial.write_text(script)
    return partial.replace(folder / f"{name}.py")


def locate_sample(text: str) -> str:
    name = text.removeprefix(PREFIX)
    if name in SAMPLE_DATASETS:
        return str(bundled("samples") / name)
    if name not in _scripts():
        raise UsageError.unknown("sample", text, samples())
    return f"{_as_file(name, _scripts()[name].read_text())}:loader"
