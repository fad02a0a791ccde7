"""Rows of parquet, Arrow, JSON, CSV and plain text files."""
