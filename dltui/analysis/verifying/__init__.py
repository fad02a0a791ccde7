"""Judging an edit by two examinations of a loader: whether its data is the same, and how much faster it is."""
