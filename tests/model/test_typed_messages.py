"""What code reads from an error or a name, it gets whatever their wording."""

import pytest
from support import cli, newest_session, write

from dltui.model.errors import UsageError, message_of, one_line
from dltui.model.loader_names import LoaderName

FROM_A_WORKER = """Caught UsageError in DataLoader worker process 0.
Original Traceback (most recent call last):
  File "rows.py", line 1, in read
dltui.model.errors.UsageError: row 3: no label
"""


@pytest.mark.parametrize("text", ["row 3: no label", "\nrow 3: no label\nmore", FROM_A_WORKER])
def test_a_message_comes_without_its_type(text):
    assert message_of(UsageError(text)) == "row 3: no label"
    assert one_line(UsageError(text)).endswith("UsageError: row 3: no label")


def test_an_error_without_a_message_is_its_type():
    assert (message_of(KeyError()), one_line(KeyError())) == ("", "KeyError")


@pytest.mark.parametrize(
    ("text", "label", "role"),
    [
        ("val (Rows, a (1).py:3)", "val", "val"),
        ("train (Rows, a.py:3) 2", "train", "train"),
        ("test set", "test set", "test"),
    ],
)
def test_a_loaders_name_has_a_label_and_a_role(text, label, role):
    name = LoaderName.parse(text)
    assert (name.label, name.role) == (label, role) and text.startswith(str(name))


@pytest.mark.slow
def test_a_download_is_stated_whole():
    code = """
        from dltui.model.errors import UsageError
        def rows():
            raise UsageError.needs_download("a;b needs 3 GiB", "allow it")
    """
    cli("bench", f"{write('large.py', code)}:rows", status=None)
    [entry] = newest_session().entries()
    assert (entry.trial.download, entry.trial.error) == ("a;b needs 3 GiB", "a;b needs 3 GiB; allow it")
