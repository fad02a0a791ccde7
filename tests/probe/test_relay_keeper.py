"""A job's last look at the process that reads its output."""

import os

import pytest

from dltui.probe.job.relay_keeper import RelayKeeper


@pytest.mark.parametrize(("unread", "expected"), [(b"last words", 1), (b"", 0)])
def test_a_relay_that_is_still_dying_is_replaced_if_output_would_be_lost(unread, expected):
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb", buffering=0) as pipe:
        pipe.write(unread)
        keeper, started = RelayKeeper(reading, "", {}, []), []
        holders_of_the_lock = iter([os.getpid(), os.getpid(), None])
        keeper._has_looked = True
        keeper._relay_pid = lambda: next(holders_of_the_lock)
        keeper.start_relay = lambda: started.append(True)
        keeper.look_a_last_time()
    assert len(started) == expected
