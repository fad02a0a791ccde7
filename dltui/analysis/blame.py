"""Which line to name for the time that stack samples show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from dltui.model.stack_samples import StackSample

Counted = tuple[StackSample, float]
_Path = tuple[tuple[str, ...], float]
"""Places, outermost first, and how often they were seen."""

# Entering a function takes about 0.1 microseconds. If that is this much of its time, each call is over in a few.
_ENTERING_SHARE = 0.03
# Python calls these by itself. They are taken for tiny even where no sample has caught one being entered.
_IMPLICIT = ("__len__", "__eq__", "__lt__", "__hash__", "__bool__", "__getattr__")
_HOLDS_ITS_CALLERS_TIME = 1 / 3


def _function(place: str) -> str:
    return place.rpartition(" in ")[2]


def _places(sample: StackSample) -> tuple[str, ...]:
    return tuple(filter(None, (*sample.callers, sample.place)))


def _tiny_calls(counted: list[Counted]) -> set[tuple[str, str]]:
    """Each calling place and function whose time comes from the number of calls."""
    inside, entering = defaultdict[tuple[str, str], float](float), defaultdict[tuple[str, str], float](float)
    for sample, count in counted:
        places = _places(sample)
        for call in set(zip(places, map(_function, places[1:]), strict=False)):
            inside[call] += count
        if sample.entering:
            entering[sample.place, sample.entering] += count
    # A function is judged as a whole, as few samples catch it being entered from any one line.
    of_function, entered = defaultdict[str, float](float), defaultdict[str, float](float)
    for call, count in inside.items():
        of_function[call[1]] += count
        entered[call[1]] += entering[call]
    return {
        (place, function)
        for place, function in inside
        if function in _IMPLICIT or entered[function] >= max(2, _ENTERING_SHARE * of_function[function])
    }


def at_calling_lines(counted: Iterable[Counted]) -> list[Counted]:
    """Moves the samples in a tiny function to the line that calls it so often. Give it all of an area's samples."""
    counted = list(counted)
    tiny = _tiny_calls(counted)
    moved = []
    for sample, count in counted:
        while sample.callers and (sample.callers[-1], sample.function) in tiny:
            sample = sample._replace(place=sample.callers[-1], callers=sample.callers[:-1], calls=(), entering="")
        moved.append((sample, count))
    return moved


def _paths_to_blame(counted: Iterable[Counted]) -> list[_Path]:
    """The user's own, unless they hold little of the time. Then they are the libraries'."""
    placed = [(sample, count) for sample, count in counted if sample.place and count > 0]
    own = sum(count for sample, count in placed if sample.is_users)
    wants_users = own >= _HOLDS_ITS_CALLERS_TIME * sum(count for _, count in placed)
    return [(_places(sample), count) for sample, count in placed if sample.is_users == wants_users]


def line_to_blame(counted: Iterable[Counted]) -> str | None:
    """The deepest line that holds much of the time. Where a function spreads it over many lines, that is its caller."""
    below = _paths_to_blame(counted)
    chosen, least = "", 0.0
    while True:
        own_time = sum(count for places, count in below if not places)
        held = defaultdict[str, float](float)
        for places, count in below:
            for place in dict.fromkeys(places):
                held[place] += count
        place = max(held, key=held.__getitem__, default="")
        if not place or held[place] < max(least, own_time):
            return chosen.rpartition(" in ")[0] or None
        chosen, least = place, _HOLDS_ITS_CALLERS_TIME * held[place]
        below = [(places[places.index(place) + 1 :], count) for places, count in below if place in places]
