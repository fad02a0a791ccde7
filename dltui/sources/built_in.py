"""The kinds that come with dltui. Their specs import nothing heavy, so a source resolves without torch or numpy."""

from dltui.datasets.formats import suffixes_of
from dltui.kinds.arrays.spec import KIND as ARRAYS
from dltui.kinds.audio.spec import KIND as AUDIO
from dltui.kinds.custom.spec import KIND as CUSTOM
from dltui.kinds.images.spec import KIND as IMAGES
from dltui.kinds.lerobot.spec import KIND as LEROBOT
from dltui.kinds.replay.spec import KIND as REPLAY
from dltui.kinds.shards.spec import KIND as SHARDS
from dltui.kinds.table.spec import KIND as TABLE
from dltui.kinds.video.spec import KIND as VIDEO
from dltui.sources.command import KIND as COMMAND

BUILT_IN = (REPLAY, COMMAND, LEROBOT, CUSTOM, IMAGES, VIDEO, AUDIO, SHARDS, TABLE, ARRAYS)
SUFFIXES = {kind.name: suffixes_of(kind.formats) for kind in BUILT_IN if kind.formats}
"""Those of the files that each kind reads, by the kind's name."""
