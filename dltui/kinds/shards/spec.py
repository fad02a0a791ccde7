"""WebDataset tar shards."""

from dltui.kinds.media_knobs import RECORD_KNOBS
from dltui.workloads import Format, Kind, Knob, loader_knobs

KIND = Kind(
    name="shards",
    body="dltui.kinds.shards.body",
    formats=(Format("tar", ("tar", "tar.gz", "tgz")),),
    knobs=(
        *(knob for knob in loader_knobs() if knob.name != "shuffle"),
        *RECORD_KNOBS,
        Knob("backend", "builtin", "Whose code reads the shards.", choices=("builtin", "webdataset")),
    ),
)
