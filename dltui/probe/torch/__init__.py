"""What is particular to torch's DataLoader: its workers, its fetches, and changing its settings."""
