"""From what the user typed to a kind of workload and a place."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder

from dltui.datasets.detection import FORMATS, contents_of
from dltui.datasets.lerobot_names import hub_name
from dltui.datasets.places import expanded, snapshot_in
from dltui.kinds.arrays.spec import KIND as ARRAYS
from dltui.kinds.audio.spec import KIND as AUDIO
from dltui.kinds.custom.spec import KIND as CUSTOM
from dltui.kinds.images.spec import KIND as IMAGES
from dltui.kinds.lerobot.spec import KIND as LEROBOT
from dltui.kinds.lerobot.spec import PAIMON
from dltui.kinds.replay.spec import KIND as REPLAY
from dltui.kinds.shards.spec import KIND as SHARDS
from dltui.kinds.table.spec import KIND as TABLE
from dltui.kinds.video.spec import KIND as VIDEO
from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.knobs import Knob, parse_settings
from dltui.protocol.commands import SourceSpec
from dltui.sources.command import KIND as COMMAND
from dltui.sources.samples import PREFIX, locate_sample
from dltui.workloads.contract import COMMON_KNOBS, Kind

ENTRY_POINT_GROUP = "dltui.workloads"
DEFAULT_SOURCE = "sample:images"
_STARTER = """\
To measure your own way of reading it, put this into loaders.py and run `dltui loaders.py:Files`:

    from pathlib import Path

    class Files:
        def __init__(self, root={path!r}):
            self.files = sorted(each for each in (Path(root), *Path(root).rglob("*")) if each.is_file())
        def __len__(self):
            return len(self.files)
        def __getitem__(self, index):
            return self.files[index].read_bytes()  # decode it here"""
BUILT_IN = (REPLAY, COMMAND, LEROBOT, CUSTOM, VIDEO, IMAGES, SHARDS, TABLE, AUDIO, ARRAYS)


@dataclass(frozen=True)
class Source:
    text: str
    """As the user gave it."""
    location: str
    """What the body opens: paths are absolute, and samples are found."""
    kind: Kind

    @property
    def knobs(self) -> tuple[Knob, ...]:
        own = {knob.name for knob in self.kind.knobs}
        return (*self.kind.knobs, *(knob for knob in COMMON_KNOBS if knob.name not in own))

    @property
    def portable(self) -> str:
        """Names the same source from any working directory."""
        return self.text if self.text.startswith(PREFIX) else self.location

    @property
    def is_users_code(self) -> bool:
        """It then runs under the guard. The bundled samples are dltui's own."""
        return self.kind in (COMMAND, CUSTOM) and not self.text.startswith(PREFIX)

    def pack(self) -> SourceSpec:
        return {"text": self.text, "location": self.location, "kind": self.kind.name}

    @classmethod
    def unpack(cls, spec: SourceSpec) -> Source:
        return cls(spec["text"], spec["location"], kind_named(spec["kind"]))

    def check(self, settings: Mapping[str, object]) -> None:
        """Refuse what can be refused without building the source."""
        if self.kind.declares_later:
            settings = {knob.name: settings[knob.name] for knob in self.knobs if knob.name in settings}
        parse_settings(self.knobs, settings)


def _plugins() -> tuple[list[Kind], str]:
    """The kinds that load, and a note on those that do not. A broken plug-in must not stop other sources."""
    # Reading entry points takes longer than the first paint, so built-in kinds are asked first.
    from importlib.metadata import entry_points

    kinds, note = [], ""
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            if not isinstance(kind := entry.load(), Kind):
                raise TypeError(f"{entry.value} is not a Kind")
            kinds.append(kind)
        except Exception as error:
            note += f"; the workload plug-in '{entry.name}' does not load: {error}"
    return kinds, note


def _names_a_module(location: str) -> bool:
    package = location.partition(":")[0].partition(".")[0]
    return package in sys.modules or PathFinder.find_spec(package, [os.getcwd(), *sys.path]) is not None


def kind_named(name: str) -> Kind:
    kinds = {kind.name: kind for kind in BUILT_IN}
    if name not in kinds:
        plugins, note = _plugins()
        kinds |= {kind.name: kind for kind in plugins}
        if name not in kinds:
            raise UsageError(f"{UsageError.unknown('kind', name, kinds)}{note}")
    return kinds[name]


def locate(text: str) -> str:
    if text.startswith(PREFIX):
        return locate_sample(text)
    if text.startswith(PAIMON) and "://" not in text:
        return PAIMON + os.path.abspath(os.path.expanduser(text.removeprefix(PAIMON)))
    path = os.path.expanduser(text)
    on_disk = os.path.exists(path) or path.rpartition(":")[0].endswith(".py") or expanded(path)
    with os_errors_as_usage(f"cannot read {text}"):
        return snapshot_in(os.path.abspath(path)) if on_disk else text


def resolve(text: str, kind: str | None = None) -> Source:
    location = locate(text)
    contents_of.cache_clear()
    if kind is None and hub_name(text) and not text.startswith("hf://") and os.path.isdir(text.partition("/")[0]):
        # A slip in a path is likelier than an owner who is named like a folder here.
        raise UsageError(f"no such file or folder: {text}; for a dataset on the Hub, write hf://{text}")
    try:
        if kind is not None:
            named = kind_named(kind)
            if named not in BUILT_IN or os.path.exists(location) or expanded(location) or named.claims(location):
                return Source(text, location, named)
        else:
            claimed = next((each for each in BUILT_IN if each.claims(location)), None)
            # `scheme:name` may be a plug-in's as well as a module's.
            # So may a file that one of the later built-in kinds reads too.
            if claimed in (None, SHARDS, TABLE, AUDIO, ARRAYS) or (claimed is CUSTOM and not os.path.isabs(location)):
                plugins, note = _plugins()
                claimed = next((each for each in plugins if each.claims(location)), claimed)
                if claimed is CUSTOM and note and not _names_a_module(location):
                    raise UsageError(f"no module or plug-in gives {text}{note}")
            if claimed in BUILT_IN and claimed.name in FORMATS:
                _refuse_if_unclear(text, location)
            if claimed is not None:
                return Source(text, location, claimed)
    except OSError as error:
        raise UsageError(f"cannot read {text}: {error.strerror}") from None
    refusal = UsageError(_why_unclaimed(text, location) + _plugins()[1])
    if os.path.exists(location) and not text.endswith(".py") and contents_of(location).files:
        refusal.help = _STARTER.format(path=text)
    raise refusal


def _refuse_if_unclear(text: str, location: str) -> None:
    contents = contents_of(location)
    if len(kinds := contents.likeliest_kinds()) > 1:
        options = " or ".join(f"--kind {kind}" for kind in kinds)
        raise UsageError(f"{text} holds as much of one kind as of another: {contents.listed()}; choose with {options}")


def _why_unclaimed(text: str, location: str) -> str:
    cause = ""
    if os.path.exists(location) and "other json" in contents_of(location).files:
        cause = "; a .json table is an array of objects, or has one object on each line, and this is neither"
    if os.path.isdir(location):
        if found := contents_of(location).listed():
            return f"no kind reads most of what {text} holds: {found}{cause}"
        return f"no images, videos or other files in {text}"
    if os.path.isfile(location):
        if text.endswith(".py"):
            return f"say which Dataset, DataLoader, iterable or factory to load: {text}:NAME"
        return f"no kind reads {text}: {contents_of(location).listed() or 'it is no plain file'}{cause}"
    file, _, name = text.rpartition(":")
    if file.endswith(".py"):
        return f"'{name}' is not a Python name" if os.path.isfile(file) else f"no such file: {file}"
    return f"no such file or folder: {text}"
