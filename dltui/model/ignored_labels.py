"""What counts as an empty label. A finding and the check that confirms its cure must agree on it."""

IGNORED_LABEL = -100
"""torch's losses ignore it unless they are told otherwise."""
IGNORED_TOKEN = -1
"""By custom, in rows of tokens."""
IGNORED_PIXEL = 255
"""By custom, in maps of classes."""
LARGE_SHARE = 0.15
"""So many empty rows are worth telling."""
