"""From what the user typed to a kind of workload and a place."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder

from dltui.datasets.detection import Detection, contents_of
from dltui.datasets.lerobot_names import hub_name
from dltui.datasets.places import expanded, snapshot_in
from dltui.kinds.custom.spec import KIND as CUSTOM
from dltui.kinds.images.spec import KIND as IMAGES
from dltui.kinds.lerobot.spec import KIND as LEROBOT
from dltui.kinds.lerobot.spec import PAIMON
from dltui.kinds.replay.spec import KIND as REPLAY
from dltui.kinds.video.spec import KIND as VIDEO
from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.knobs import Knob, parse_settings
from dltui.protocol.commands import SourceSpec
from dltui.sources.built_in import BUILT_IN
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
_BEFORE_PLUGINS = (REPLAY, COMMAND, LEROBOT, IMAGES, VIDEO)
"""Plug-ins are not asked about a source of these kinds, which spares the commonest ones the time that takes."""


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
        if self.text.startswith(PREFIX):
            return self.text
        return self.location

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
        if on_disk:
            return snapshot_in(os.path.abspath(path))
        return text


def _named_kind(name: str, location: str) -> Kind | None:
    """None if a built-in kind would find nothing to read there."""
    kind = kind_named(name)
    if kind not in BUILT_IN or os.path.exists(location) or expanded(location) or kind.claims(location):
        return kind
    return None


def _detection(location: str, kinds: Sequence[Kind]) -> Detection:
    return Detection(contents_of(location), {kind.name: kind.formats for kind in kinds if kind.formats})


def _best_of(kinds: Sequence[Kind], location: str, rivals: Sequence[Kind] = ()) -> Kind | None:
    """The first that claims the source, or else the one that reads most of it, unless a rival reads more."""
    for kind in kinds:
        if kind.claims(location):
            return kind
    with_formats = {kind.name: kind for kind in kinds if kind.formats}
    if with_formats and (name := _detection(location, [*kinds, *rivals]).kind()):
        return with_formats.get(name)
    return None


def _detected_kind(text: str, location: str) -> Kind | None:
    built_in = _best_of(BUILT_IN, location)
    # `MODULE:NAME` may be a plug-in's `scheme:name` as well, and `FILE.py:NAME` may not.
    is_python_file = built_in is CUSTOM and os.path.isabs(location)
    if built_in not in _BEFORE_PLUGINS and not is_python_file:
        plugins, note = _plugins()
        if plugin := _best_of(plugins, location, rivals=BUILT_IN):
            return plugin
        if built_in is CUSTOM and note and not _names_a_module(location):
            raise UsageError(f"no module or plug-in gives {text}{note}")
    if built_in is not None and built_in.formats:
        _refuse_if_unclear(text, location)
    return built_in


def resolve(text: str, kind: str | None = None) -> Source:
    location = locate(text)
    contents_of.cache_clear()
    if kind is None and hub_name(text) and not text.startswith("hf://") and os.path.isdir(text.partition("/")[0]):
        # A slip in a path is likelier than an owner who is named like a folder here.
        raise UsageError(f"no such file or folder: {text}; for a dataset on the Hub, write hf://{text}")
    try:
        found = _detected_kind(text, location) if kind is None else _named_kind(kind, location)
    except OSError as error:
        raise UsageError(f"cannot read {text}: {error.strerror}") from None
    if found is not None:
        return Source(text, location, found)
    refusal = UsageError(_why_unclaimed(text, location) + _plugins()[1])
    if os.path.exists(location) and not text.endswith(".py") and contents_of(location).files:
        refusal.help = _STARTER.format(path=text)
    raise refusal


def _refuse_if_unclear(text: str, location: str) -> None:
    contents = contents_of(location)
    if len(kinds := _detection(location, BUILT_IN).likeliest_kinds()) > 1:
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
        if os.path.isfile(file):
            return f"'{name}' is not a Python name"
        return f"no such file: {file}"
    return f"no such file or folder: {text}"
