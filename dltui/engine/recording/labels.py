"""Adding up what all the processes of a loader have seen of its labels."""

from __future__ import annotations

from collections import Counter

from dltui.protocol.events import Hazard, HazardFacts
from dltui.protocol.records import LabelLook, Targets

_GROWTH = 1.25  # The log gets the sums ever more rarely.


class LabelTally:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._looks = self._looks_without_ignored = self._logged_at = 0
        self._first_empty: Targets | None = None

    def take(self, look: LabelLook) -> Hazard | None:
        """Each hazard replaces the last, since the first batches need not be like the later ones."""
        self._looks += 1
        if targets := look["targets"]:
            self._counts.update(targets["counts"])
            if targets["counts"]["empty"]:
                self._first_empty = self._first_empty or targets
        else:
            self._looks_without_ignored += 1
        if self._first_empty is None or self._looks < _GROWTH * self._logged_at:
            return None
        self._logged_at = self._looks
        return {"type": "hazard", "cause": "empty_labels", "facts": self._facts(self._first_empty)}

    def _facts(self, first: Targets) -> HazardFacts:
        counts = dict(self._counts)
        # A batch without an ignored value stands for as many samples as are read of any other.
        in_a_look = (counts["empty"] + counts["labelled"]) / (self._looks - self._looks_without_ignored)
        counts["wholly_labelled"] = round(in_a_look * self._looks_without_ignored)
        counts["batches"] = self._looks
        facts: HazardFacts = {
            "workers": [],
            "name": first["name"],
            "value": str(first["ignored"]),
            "are_sequences": first["are_sequences"],
            "counts": counts,
        }
        if first["index"] is not None:
            facts["index"] = first["index"]
        return facts
