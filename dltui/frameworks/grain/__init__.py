"""What dltui knows of Grain."""
