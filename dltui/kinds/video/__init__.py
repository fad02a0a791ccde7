"""Folders of videos, through an SPDL pipeline."""
