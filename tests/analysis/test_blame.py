"""Choosing the line to name."""

from dltui.analysis.blame import at_calling_lines, line_to_blame
from dltui.model.stack_samples import FETCH, LOADING, StackSample


def seen(count, *places, **more):
    *callers, place = (f"data.py:{each}" for each in places)
    sample = StackSample(LOADING, place, (), FETCH, callers=tuple(callers))._replace(**more)
    return StackSample.of_key(sample.key), count


def blamed(*counted):
    return line_to_blame(at_calling_lines(counted))


def test_the_deepest_line_that_holds_the_time_is_named():
    assert blamed(seen(80, "1 in get", "5 in load"), seen(20, "1 in get")) == "data.py:5"


def test_a_line_adds_up_over_its_callers():
    loads = [seen(20, f"{number} in get", "9 in load") for number in range(3)]
    assert blamed(*loads, seen(40, "4 in get")) == "data.py:9"


def test_time_that_is_spread_over_a_function_is_its_callers():
    spread = [seen(14, "1 in get", f"{number} in augment") for number in range(10, 15)]
    assert blamed(*spread, seen(30, "2 in get")) == "data.py:1"


def test_a_tiny_function_is_not_blamed_for_its_callers_loop():
    assert blamed(seen(90, "1 in get", "5 in size"), seen(6, "1 in get", entering="size")) == "data.py:1"
    assert blamed(seen(90, "1 in get", "5 in __len__"), seen(10, "2 in get")) == "data.py:1"
    assert blamed(seen(90, "1 in get", "5 in load"), seen(1, "1 in get", entering="load")) == "data.py:5"


def test_a_library_line_is_named_only_for_want_of_the_users():
    assert blamed(seen(50, "1 in get"), seen(60, "7 in map", is_users=False)) == "data.py:1"
    assert blamed(seen(1, "1 in get"), seen(60, "7 in map", is_users=False)) == "data.py:7"
    assert blamed() is None
