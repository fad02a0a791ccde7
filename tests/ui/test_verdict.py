"""Cutting a finding down to the room below the tabs."""

import pytest

from dltui.ui.verdict import _main_clause


@pytest.mark.parametrize(
    ("sentence", "clause"),
    [
        ('Call image.draft("RGB", (64, 48)) first (in load).', 'Call image.draft("RGB", (64, 48)) first.'),
        ("Store it as (64, 48) or (3,) (see f(x)), or cache it.", "Store it as (64, 48) or (3,)…"),
        ("Decoding (61%) is slow (2 of 3); resize less.", "Decoding is slow…"),
    ],
)
def test_a_shortened_sentence_keeps_its_code_whole(sentence, clause):
    assert _main_clause(sentence, "…") == clause
