"""What it means when the fixed indices could not be loaded on both sides."""

from __future__ import annotations

from dltui.analysis.verifying.fields import names_that_differ, of_the_loader
from dltui.analysis.verifying.verdict import Verdict
from dltui.protocol.baselines import Examination, FailedVisits, Visits

_ONLY_STARTS = "Only the start of each epoch was compared"


def _has_whole_epochs(examined: Examination) -> bool:
    return all(epoch["is_whole"] for epoch in examined["epochs"])


def why_unvisited(examined: Examination) -> str | None:
    """A note on fixed indices that raised, unless whole epochs were read."""
    failed = examined["failed_visits"]
    if failed is None or _has_whole_epochs(examined):
        return None
    where = "" if failed["is_certain"] else " outside a worker"
    return f"{_ONLY_STARTS}, as loading other indices{where} raised {failed['error']}."


def _are_same_in_workers(visits: Visits, failed: FailedVisits) -> bool:
    """Workers take no seed for each batch, so random fields are left to the epochs."""
    if failed["in_workers"] is None:
        return False
    random_fields = names_that_differ(visits["first"], visits["reseeded"])
    return names_that_differ(visits["first"], failed["in_workers"]) <= random_fields


def judge_without_visits(verdict: Verdict, before: Examination, after: Examination, has_same_indices: bool) -> None:
    """Adds what the gap means. Indices that now stand for something else may well raise, which shows nothing."""
    visits, failed = before["visits"], after["failed_visits"] if has_same_indices else None
    # The baseline's indices are loaded again only if it could load them itself.
    if failed and failed["is_certain"]:
        verdict.add(of_the_loader("loading", "error", f"indices that the baseline loaded now raise {failed['error']}"))
    elif _has_whole_epochs(before) and _has_whole_epochs(after):
        return
    elif visits and failed and not _are_same_in_workers(visits, failed):
        verdict.doubts.append(
            f"Outside a worker, loading now raises {failed['error']}, "
            "and the baseline's fixed indices were not seen to give the same batches."
        )
    elif visits and failed:
        verdict.notes.append("The dataset now needs a worker, so random fields were compared only as epochs start.")
    elif visits:
        verdict.notes.append(f"{_ONLY_STARTS}, as the loader no longer takes the baseline's indices.")
    elif note := why_unvisited(before):
        verdict.notes.append(note)
