"""Whether a source's text files are the sides of parallel text."""

from __future__ import annotations

import os

from dltui.datasets.choosing import Chosen, bytes_of
from dltui.datasets.detection import SIDES
from dltui.datasets.folders import first_few
from dltui.datasets.lining_up import Roles, line_ups, samples_of
from dltui.datasets.tables.parallel import ParallelText
from dltui.kinds.files import encoding_of, kept
from dltui.workloads import Context, UsageError

_SMALL_BYTES = 16 << 20
"""Files that are not named as sides are compared only for a remark, which is not worth a longer wait."""


def _are_sides(roles: Roles) -> bool:
    return SIDES.issuperset(map(str.lower, roles))


def _joined(chosen: Chosen, roles: Roles, context: Context) -> list[ParallelText] | None:
    """None if their numbers of lines differ."""
    pieces = []
    for names in samples_of(roles):
        paths = [os.path.join(chosen.root, name) for name in names]
        pieces.append(ParallelText(paths[0], encoding_of(context.knobs), dict(zip(roles, paths, strict=True))))
    context.progress(f"Comparing the lines of {first_few(list(roles))}; together=no spares that")
    try:
        line_up = kept(context, chosen.paths, pieces, lambda: all(each.lines_up() for each in pieces))
    except OSError:  # The file is named when its rows are read.
        return None
    if not line_up:
        return None
    return pieces


def parallel_pieces(chosen: Chosen, context: Context) -> list[ParallelText] | None:
    """None where the files are read one after another. `pos.txt` and `neg.txt` may have as many lines each, too."""
    wanted = context.knobs["together"]
    if wanted == "no":
        return None
    whole = [roles for roles in line_ups(chosen.names) if sum(map(len, roles.values())) == len(chosen.names)]
    roles = max(whole, key=lambda roles: (_are_sides(roles), -len(roles)), default={})
    named = first_few(list(roles))
    if wanted == "yes" or (roles and _are_sides(roles)):
        if roles and (pieces := _joined(chosen, roles, context)):
            context.describe(read=[f"{named} side by side"])
            return pieces
        if wanted == "yes":
            raise UsageError(f"together=yes needs files with as many lines each, unlike {first_few(chosen.names)}")
        context.describe(read=[f"{named} as separate samples, since their numbers of lines differ"])
    elif roles and bytes_of(chosen.root, chosen.names) <= _SMALL_BYTES and _joined(chosen, roles, context):
        context.describe(read=[f"{named} as separate samples"])
    return None
