"""Comparing workers' checksums: the same samples twice, or the same random numbers."""

from __future__ import annotations

from dltui.protocol.events import Hazard
from dltui.protocol.records import Fingerprints, Generators

_SHARED = 0.2
_MOST_REMEMBERED = 100_000


def _repeated(workers: list[int], generator: str) -> Hazard:
    return {"type": "hazard", "cause": "repeated_randomness", "facts": {"workers": workers, "generator": generator}}


class DuplicateFinder:
    def __init__(self) -> None:
        self._fields: dict[int, dict[str, tuple[bool, set[int]]]] = {}
        self._generation = 0
        self._streams: dict[tuple[str, int], tuple[int, int]] = {}

    def take(self, record: Fingerprints | Generators) -> Hazard | None:
        if record["type"] == "fingerprints":
            return self._samples(record)
        return self._generators(record)

    def _samples(self, record: Fingerprints) -> Hazard | None:
        worker = record["worker"]
        if record["generation"] < self._generation:
            return None
        if record["generation"] > self._generation:
            self._generation, self._fields = record["generation"], {}
        own = self._fields[worker] = {name: (is_id, set(sums)) for name, (is_id, sums) in record["fields"].items()}
        for other, theirs in self._fields.items():
            shared = {
                name: len(sums & theirs[name][1]) / min(len(sums), len(theirs[name][1]))
                for name, (_, sums) in own.items()
                if name in theirs and other != worker
            }
            ids = [share for name, share in shared.items() if own[name][0]]
            workers = sorted((other, worker))
            # If samples have identifiers, only those are compared: augmentation may have changed the other fields.
            if shared and min(ids or shared.values()) >= _SHARED:
                return Hazard(
                    type="hazard",
                    cause="duplicate_samples",
                    facts={"workers": workers, "share": min(ids or shared.values())},
                )
            if noise := next((name for name, share in shared.items() if share > 0.9 and not own[name][0]), None):
                return _repeated(workers, f"the source of sample{noise}")
        return None

    def _generators(self, record: Generators) -> Hazard | None:
        for name, states in record["states"].items():
            for state in states:
                pid, worker = self._streams.get((name, state), (record["pid"], record["worker"]))
                if pid != record["pid"] and (worker != record["worker"] or name not in record["global_ones"]):
                    return _repeated(sorted((worker, record["worker"])), name)
                if len(self._streams) < _MOST_REMEMBERED:
                    self._streams[name, state] = pid, worker
        return None
