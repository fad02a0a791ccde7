"""What dltui knows of torchdata.nodes."""
