"""What is particular to SPDL's pipelines."""
