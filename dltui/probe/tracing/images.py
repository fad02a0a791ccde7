"""What PIL decodes during a trace, and how far it then shrinks it."""

from __future__ import annotations

from itertools import islice
from types import FrameType, FunctionType
from typing import Any

from dltui.probe.safety.frames import is_users, outward
from dltui.probe.safety.inspecting import attributes, if_imported, is_exactly
from dltui.protocol.traces import DecodedImage

OPEN = ("PIL.Image", "open")
LOAD = ("PIL.ImageFile", "load")
RESIZE = ("PIL.Image", "resize")
_CALLS_ABOVE_A_RESIZE = 10
_PROPORTIONAL_CROPS = (
    ("torchvision.transforms.transforms", "RandomResizedCrop"),
    ("torchvision.transforms.v2._geometry", "RandomResizedCrop"),
    ("timm.data.transforms", "RandomResizedCropAndInterpolation"),
)


def _pair(size: Any) -> tuple[int, int] | None:
    if is_exactly(size, tuple, list) and len(size) == 2 and all(type(each) is int and each > 0 for each in size):
        return size[0], size[1]
    return None


def _crops_by_proportion(frame: FrameType) -> bool:
    """Any other crop may be given in pixels, and would show something else of a smaller image."""
    kinds = (if_imported(module, name) for module, name in _PROPORTIONAL_CROPS)
    methods = (each for kind in kinds if kind is not None for each in vars(kind).values())
    codes = {id(each.__code__) for each in methods if type(each) is FunctionType}
    return any(id(each.f_code) in codes for each in islice(outward(frame), _CALLS_ABOVE_A_RESIZE))


class Images:
    def __init__(self) -> None:
        self.largest: DecodedImage | None = None
        self._opener = ""

    def note_opening(self, frame: FrameType) -> None:
        caller = frame.f_back or frame
        self._opener = "user" if is_users(caller.f_code.co_filename) else str(caller.f_globals.get("__name__"))

    def note_loading(self, image: Any) -> bool:
        """Whether this call decodes it."""
        held = attributes(image)
        size = _pair(held.get("_size"))
        if not (size and held.get("tile")):
            return False
        if self.largest is None or size[0] * size[1] > self.largest["width"] * self.largest["height"]:
            self.largest = {
                "width": size[0],
                "height": size[1],
                "can_draft": type(image).__name__ == "JpegImageFile" and not held.get("decoderconfig"),
                "opener": self._opener,
                "shrink": None,
            }
        return True

    def note_resizing(self, frame: FrameType) -> None:
        """Call it as the resizing ends, since that may be what decodes the image."""
        arguments = frame.f_locals
        source, target = _pair(attributes(arguments.get("self")).get("_size")), _pair(arguments.get("size"))
        if not (self.largest and source and target):
            return
        width, height = source
        box = arguments.get("box")
        if type(box) is tuple and len(box) == 4 and all(is_exactly(each, int, float) for each in box):
            width, height = box[2] - box[0], box[3] - box[1]
        is_whole = sorted((width, height)) == sorted((self.largest["width"], self.largest["height"]))
        if self.largest["shrink"] is None and (is_whole or _crops_by_proportion(frame)):
            self.largest["shrink"] = min(width / target[0], height / target[1])
