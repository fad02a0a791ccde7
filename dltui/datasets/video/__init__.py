"""Exact frames from video files, by their number."""
