"""Reading an iterator's count from its process's memory. It needs no library, so any Python can run it."""

import os

import pytest

from dltui.engine.attach.remote_fields import RemoteField, memory_of


def iterator(fields_before):
    class Iterator:
        def __init__(self):
            for number in range(fields_before):
                setattr(self, f"field_{number}", 1000 + number)
            self._num_yielded_before, self._num_yielded, self.after = 5, 0, 7

    return Iterator()


def field_of(held, name="_num_yielded"):
    return RemoteField(memory_of(os.getpid()), id(held), name)


@pytest.mark.parametrize("fields_before", [0, 18, 45])
@pytest.mark.parametrize("has_dictionary", [False, True])
def test_the_count_is_followed(fields_before, has_dictionary):
    held = iterator(fields_before)
    field = field_of(held)
    if has_dictionary:
        vars(held)
    for count in (0, 1, 300, 10**8):
        held._num_yielded = count
        assert field.value() == count


@pytest.mark.parametrize("value", [None, "3", 2.0, True, -4, 2**40])
def test_anything_else_gives_no_number(value):
    held = iterator(3)
    held._num_yielded = value
    assert field_of(held).value() is None and field_of(held, "absent").value() is None


def test_a_freed_object_or_a_wrong_address_gives_no_number():
    held = iterator(3)
    field = field_of(held)
    del held
    assert field.value() is None
    for address in (0, 8, 2**64 - 8, id("text")):
        assert RemoteField(memory_of(os.getpid()), address, "_num_yielded").value() is None
