"""Telling the probe which frames of a stack are the DataLoader's."""

from dltui.frameworks.torch.spec import FETCHERS, TORCH_MODULE, Torch
from dltui.probe.measure import stack_marks


def mark_frames() -> None:
    stack_marks.fetchers[FETCHERS] = Torch.collates_with
    stack_marks.background_loaders.add(TORCH_MODULE)
