"""Telling a label that the code writes out from a number that it only computes with."""

import pytest

from dltui.trial.checking.placeholders import writes_out

WRITTEN = ["return x, 0", "return 0, f(x)", "return {'y': 0, 'x': x}", "y = 0; return x, y", "return x, f.tensor(0)"]
USED = ["return x[0], f", "return x[f, 0], f", "return x[0, f]", "return f(x, 0), x", "y = 0; y += f; return x, y"]


@pytest.mark.parametrize("body", WRITTEN + USED)
def test_only_a_value_that_is_handed_on_is_written_out(body):
    names = {}
    exec(f"def load(x, f): {body}", names)
    assert writes_out(names["load"].__code__, 0) is (body in WRITTEN)
