"""A lane of the timeline as text, which is part of the session format.

Each tenth of a second is a cell of two digits. The first is how many eighths of it a worker spent fetching, or the
consumer waiting. The second is how many of those the worker was blocked: neither on a core nor waiting for one.
"""

CELL_S, EIGHTHS = 0.1, 8
UNSEEN = "--"
"""A cell in which the process did not exist, or its loader was not in use."""
