"""Figures as text, tables and files."""
