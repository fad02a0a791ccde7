"""Stopping a command at its DataLoader, and reading that loader as the script would."""
