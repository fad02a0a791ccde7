"""How many workers a loader should have. It takes plain figures, so it also serves where few of them are known."""

from __future__ import annotations

import math

MOST_WORKERS = 128
MOST_GROWTH = 4  # Workers that wait for storage are advised to grow by at most this factor at once.
HELPS = 0.04  # A smaller gain cannot be told from none.
WORTH_A_SETTING = 0.15  # A setting that gains this much is advised ahead of a change of code.
WORTH_A_CEILING = 0.25  # A ceiling is seldom half reached, so a lower one is not worth the user's attention.
# Batches vary, so workers that would only just keep up would still leave some waits.
_SPARE = 1.1
# Workers that are on a core for less of their time mostly wait for storage.
_MOSTLY_COMPUTING = 0.5
# A smaller part of a worker is noise in the CPU times, and is not rounded up.
_ROUNDING_SLACK = 0.1


def advised_workers(workers: int, lost: float, most: float = MOST_WORKERS, most_growth: float = MOST_WORKERS) -> int:
    """The number of workers that would keep up with the training: at most `most`, but more than there are now.

    `lost` is the share of its time that the job loses to waiting for data.
    """
    wanted = min(workers_to_keep_up(workers, lost, most_growth), most, MOST_WORKERS)
    return max(workers + 1, math.ceil(wanted))


def workers_to_keep_up(workers: int, lost: float, most_growth: float = MOST_WORKERS) -> float:
    """The number of workers that would keep up at their present pace, if there were cores for all of them.

    The number has no bound as `lost` nears 1, so it aims at a speed-up of at most `most_growth`.
    """
    training = max(1 - lost, 1 / most_growth)
    if workers:
        return _SPARE * workers / training
    # Without workers, the loading takes just the time that is lost.
    return _SPARE * lost / training


def most_useful_workers(workers: int, computing: float, cores: float, most_growth: float) -> int:
    """The number of workers that fit on `cores`, if each is on a core for the share `computing` of its time.

    Storage may not serve more readers, so workers that mostly wait for it grow by at most `most_growth` times.
    """
    most = min(cores / max(computing, 1e-3), MOST_WORKERS)
    if computing < _MOSTLY_COMPUTING:
        most = min(most, max(workers, 2) * most_growth)
    return math.ceil(most - _ROUNDING_SLACK)
