"""Timing a DataLoader's workers, fetches and buffer, in a job and in a trial."""
