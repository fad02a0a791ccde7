"""From probes' records and a workload's output to the session log."""
