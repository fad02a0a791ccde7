"""The dashboard. It draws snapshots and sends commands, and never measures."""
