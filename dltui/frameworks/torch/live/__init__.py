"""Changing a running DataLoader. docs/architecture.md tells how the parts fit."""
