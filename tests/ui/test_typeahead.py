"""Keys that arrive together, or before the session has been read, as they do over a slow link."""

import contextlib
import threading
from unittest import mock

from driving import asynchronous, viewing
from support import PATIENCE_S, TESTS
from textual.events import Key

from dltui.ui.session_reader import SessionReader

RECORDINGS = TESTS / "data/recordings"


def type_at_once(user, *keys):
    for key in keys:
        user.app.post_message(Key(key, key if len(key) == 1 else None))


@contextlib.asynccontextmanager
async def unread(name, size=(80, 24)):
    """The dashboard gets no snapshot until the event is set."""
    may_read, snapshot = threading.Event(), SessionReader.snapshot
    with mock.patch.object(SessionReader, "snapshot", lambda reader: may_read.wait(PATIENCE_S) and snapshot(reader)):
        try:
            async with viewing(RECORDINGS / name, size=size) as user:
                yield user, may_read
        finally:
            may_read.set()


@asynchronous
async def test_keys_wait_for_the_session_and_answer_no_question_that_was_not_yet_asked():
    async with unread("images") as (user, may_read):
        type_at_once(user, "4", "up", "enter", "y")
        await user.expect("No trial has begun yet")
        may_read.set()
        await user.expect("Start a new session", "│ 1?")
        await user.until(lambda: user.app.typeahead.is_idle)
        assert user.app.return_value is None and len(user.app.screen_stack) == 2


@asynchronous
async def test_quitting_does_not_wait_behind_them():
    async with unread("images") as (user, _):
        type_at_once(user, "4", "up", "q")
        await user.until(lambda: user.app.left_by_choice)
        assert not user.app.snapshot.trials


@asynchronous
async def test_a_q_that_is_meant_for_a_field_does_not_quit():
    async with unread("slowed") as (user, may_read):
        type_at_once(user, "4", "g", *"squad")
        await user.expect("No trial has begun yet")
        may_read.set()
        await user.expect("Go to", "squad")


@asynchronous
async def test_a_key_waits_for_the_data_of_its_tab():
    async with unread("tuned", (140, 40)) as (user, may_read):
        may_read.set()
        await user.expect("samples/s")
        may_read.clear()
        type_at_once(user, "2", "right", "right")
        await user.until(lambda: user.app.current_tab.TITLE == "Stages")
        await user.pilot.pause()
        may_read.set()
        await user.expect("pandas.core")


@asynchronous
async def test_keys_go_into_the_dialog_that_an_earlier_one_opens_and_out_of_it_again():
    async with viewing(RECORDINGS / "slowed") as user:
        type_at_once(user, *"g20", "enter", "6")
        await user.expect("0:20 of 1:07", "╭ Log")
