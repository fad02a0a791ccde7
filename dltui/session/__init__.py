"""The log on disk, and its events folded into bounded state."""
