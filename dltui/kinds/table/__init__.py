"""Tables: parquet, Arrow, JSON, CSV and plain text."""
