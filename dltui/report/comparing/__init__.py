"""A comparison for people: in words, printed, and as a page."""
