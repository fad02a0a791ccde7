"""What this process is to its job."""

is_worker = False
"""Loaders that a worker makes for itself are part of its work, not loaders of their own."""
