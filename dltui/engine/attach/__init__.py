"""Listing the jobs that already run, and sessions that watch one.

`engine.system.training_jobs` finds a job, and `engine.outside` counts its batches. This package runs py-spy on the
job's processes in turn. It logs both as the counters and stack samples that a probe would send, so everything after the
log works as usual.

To go inside, a session first claims the process by locking `/proc/PID/fd`. It then leaves a file for
`probe/boot/_dltui_hook.py`, which runs `_dltui_entry.py`, and `probe.job.attaching` puts the usual hooks in.
"""
