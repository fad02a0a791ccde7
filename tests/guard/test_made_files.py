"""What the guard remembers of the files that guarded code has made."""

from dltui.guard.made_files import MadeFiles


def test_bytecode_gives_a_stuck_trial_no_more_time_to_stop():
    made = MadeFiles()
    for path in ("/code/__pycache__", "/code/__pycache__/data.cpython-311.pyc.1234"):
        made.note(path, writer=1)
    assert not made.has_written
    made.note("/code/cache.npy", writer=1)
    assert made.has_written
