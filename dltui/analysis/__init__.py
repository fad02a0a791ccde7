"""Pure functions that judge measurements."""
