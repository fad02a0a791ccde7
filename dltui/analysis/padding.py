"""How much of a batch's padding could be saved."""

from __future__ import annotations

from typing import NamedTuple

from dltui.model.units import percent

LEAST_BATCHES = 3
_PAST_THE_LONGEST = 0.3
_MOSTLY_PADDING = 0.65


class NeedlessPadding(NamedTuple):
    evidence: str
    advice: str
    share: float
    """Of all the slots."""


def needless_padding(real: float, needed: float, slots: float) -> NeedlessPadding | None:
    """`needed` are the slots that there would be if each batch were padded only to its longest row."""
    padded, past_longest = 1 - real / slots, 1 - needed / slots
    evidence = f"{percent(padded)} of the tokens in a batch are padding"
    if past_longest >= _PAST_THE_LONGEST:
        evidence += f", and {percent(past_longest)} lie beyond its longest row."
        return NeedlessPadding(evidence, "Pad each batch only to its longest row, as it is collated.", past_longest)
    if padded >= _MOSTLY_PADDING:
        evidence += ": a few long rows set each batch's width."
        return NeedlessPadding(evidence, "Batch rows of like length together, or pack them.", padded)
    return None
