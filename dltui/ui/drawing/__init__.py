"""Pure functions from figures to lines of styled text."""
