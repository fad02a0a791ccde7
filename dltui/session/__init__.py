"""The log on disk, and its events folded into bounded state.

Beside the files that docs/sessions.md lists, a session's folder holds these, where NNN numbers the machine:

- `recent-*-NNN.log`: the last minutes of a long session in full, while it runs. Each may have a `.checkpoint`.
- `checkpoints-NNN/*/`: in a job of many ranks, the machine's newest states, as `latest.py` describes them.
- `job-NNN.json`, `attached-NNN.json`: the host, pid and start time of a job that dltui started, or attached to.
- `engine-NNN.json`, `engine-NNN.txt`: the engine's address while it runs, and its own errors.
- `baseline-NNN.json`: the digests of `dltui verify`, as protocol/baselines.py describes them.
- `change-*.json`: a change of settings, for the other machines to pick up.
- `reserve-NNN.bin`: half a MiB of room for the last totals. `disk-full-NNN.txt` marks that they did not fit.

Each machine writes only its own files, so a shared file system is safe. The checkpoints of a read-only or another
user's session go to `checkpoints`, beside the reader's own sessions folder.
"""
