"""A job's source files are decoded as Python decodes them."""

import math
import os
from pathlib import Path

import pytest

from dltui.engine.recording.source_files import SourceFile


@pytest.mark.parametrize(
    ("source", "last_line"),
    [
        (b"# coding: latin-1\nname = 'caf\xe9'", "name = 'café'"),
        (b"\xef\xbb\xbfname = 'caf\xc3\xa9'", "name = 'café'"),
        (b"a = 1\rb = 2", "b = 2"),
        (b"a = 1  # caf\xe9", "a = 1  # caf\ufffd"),
        (b"# coding: unheard-of\na = 1", "a = 1"),
    ],
)
@pytest.mark.slow
def test_a_file_is_read_in_its_own_encoding(source, last_line):
    Path("train.py").write_bytes(source)
    view = {"mounts": "", "pid": os.getpid(), "folder": os.getcwd(), "loaded_by": math.inf}
    file = SourceFile()
    file.read(view, os.path.abspath("train.py"))
    assert file.lines(view)[-1] == last_line
