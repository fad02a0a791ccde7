"""What dltui knows of DALI."""
