"""In a command that is held at its loader: running an examiner there, and reading the batches."""
