"""Random frames come from a video with one keyframe."""

import tempfile
from pathlib import Path

from torch.utils.data import DataLoader

from dltui.datasets import LeRobotReader
from dltui.datasets.lerobot.encoding import narrow_and_encode
from dltui.datasets.lerobot.opening import open_catalog
from dltui.model.resources import bundled

SCRATCH = tempfile.TemporaryDirectory()


def loader(keyframe_every=250):
    """Cure: keyframe_every=2."""
    catalog = open_catalog(bundled("samples") / "robot", [0])
    narrow_and_encode(catalog, f"h264-g{keyframe_every}-crf10", Path(SCRATCH.name), lambda text: None)
    return DataLoader(LeRobotReader(catalog), batch_size=2, shuffle=True)
