"""All that is particular to torch's DataLoader."""
