"""Measuring any loader, whichever library it comes from."""
